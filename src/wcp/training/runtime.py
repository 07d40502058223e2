"""Where and how precisely a model runs, and where its randomness comes from."""

import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

import torch
from torch import nn

from wcp.common.errors import InputError
from wcp.perturb.kernels import cpu_has_bfloat16

# Compiling takes about a minute, which a GPU earns back within this many steps.
_STEPS_WORTH_COMPILING = 10_000


@dataclass(frozen=True)
class Runtime:
    """The hardware that a fit runs on.

    Parameters
    ----------
    device : torch.device
        Where the networks run.
    bfloat16 : bool
        Whether their passes are computed in bfloat16.
    compile : bool or None, default=None
        Whether the training step is compiled. By default it is only where that pays.
    """

    device: torch.device
    bfloat16: bool
    compile: bool | None = None

    @classmethod
    def pick(cls, device: str | None = None, compile: bool | None = None) -> "Runtime":
        """Choose the fastest device unless one is named, in bfloat16 if its hardware has that."""
        best = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        try:
            chosen = best if device is None else torch.device(device)
        except RuntimeError as error:
            raise InputError(f"{device!r} is not a device. Use cpu, cuda or mps.") from error
        if chosen.type not in ("cpu", best.type):
            raise InputError(f"This machine has no {chosen.type} device.")
        if chosen.type == "cpu":
            return cls(chosen, bfloat16=cpu_has_bfloat16(), compile=compile)
        count = torch.get_device_module(chosen).device_count()
        if (chosen.index or 0) >= count:
            raise InputError(f"There is no {chosen}: this machine has {count}, counted from 0.")
        with _current(chosen):
            native = chosen.type == "cuda" and torch.cuda.is_bf16_supported(
                including_emulation=False
            )
        return cls(chosen, bfloat16=native, compile=compile)

    def autocast(self) -> torch.autocast:
        """Give the context in which passes run in this precision."""
        # Each cast weight is used once a step, so a cache would only hold memory.
        return torch.autocast(
            self.device.type, dtype=torch.bfloat16, enabled=self.bfloat16, cache_enabled=False
        )

    def compiles(self, steps: int) -> bool:
        """Tell whether a training of so many steps is compiled."""
        if self.compile is not None:
            return self.compile
        return self.device.type == "cuda" and steps >= _STEPS_WORTH_COMPILING

    def reseed(self, *key: object) -> None:
        """Seed the generators of the CPU and the device by `key`."""
        seed = seed_of(*key)
        torch.default_generator.manual_seed(seed)
        if self.device.type != "cpu":
            with _current(self.device):
                torch.get_device_module(self.device).manual_seed(seed)

    @contextmanager
    def seeded(self, *key: object) -> Iterator[None]:
        """Make the draws inside depend on `key` alone, and spare the caller's generators."""
        devices = [] if self.device.type == "cpu" else [self.device]
        with torch.random.fork_rng(devices, device_type=self.device.type):
            self.reseed(*key)
            yield

    def wait(self) -> None:
        """Block until the device has done all that it was asked to."""
        if self.device.type != "cpu":
            torch.accelerator.synchronize(self.device)


def _current(device: torch.device) -> AbstractContextManager:
    """Make `device` its backend's current one, on which the backend's functions act."""
    choose = getattr(torch.get_device_module(device), "device", None)
    return choose(device) if choose else nullcontext()


def image_layout(device: torch.device) -> torch.memory_format:
    """Choose channels-last, except on MPS, where it breaks BatchNorm's backward pass."""
    return torch.channels_last if device.type in ("cpu", "cuda") else torch.contiguous_format


def moved_to[Module: nn.Module](device: torch.device, model: Module) -> Module:
    """Move `model` to `device`, in a memory layout that works there."""
    if image_layout(device) != torch.channels_last:
        for tensor in (*model.parameters(), *model.buffers()):
            tensor.data = tensor.data.clone(memory_format=torch.contiguous_format)
    return model.to(device)


def seed_of(*key: object) -> int:
    """Derive a seed from `key` that is the same in every process."""
    return zlib.crc32(repr(key).encode())

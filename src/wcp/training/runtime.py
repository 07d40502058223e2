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
    device: torch.device
    bfloat16: bool
    compile: bool | None = None  # None: only where it pays

    @classmethod
    def pick(cls, device: str | None = None, compile: bool | None = None) -> "Runtime":
        """The fastest device unless one is named, in bfloat16 if its hardware has that."""
        best = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        try:
            chosen = best if device is None else torch.device(device)
        except RuntimeError as error:
            raise InputError(f"{device!r} is not a device. Use cpu, cuda or mps.") from error
        if chosen.type not in ("cpu", best.type):
            raise InputError(f"This machine has no {chosen.type} device.")
        if chosen.type == "cpu":
            return cls(chosen, cpu_has_bfloat16(), compile)
        if (chosen.index or 0) >= (count := torch.get_device_module(chosen).device_count()):
            raise InputError(f"There is no {chosen}: this machine has {count}, counted from 0.")
        with _current(chosen):
            native = chosen.type == "cuda" and torch.cuda.is_bf16_supported(False)
        return cls(chosen, native, compile)

    def autocast(self) -> torch.autocast:
        # Each cast weight is used once a step, so a cache would only hold memory.
        return torch.autocast(self.device.type, torch.bfloat16, self.bfloat16, cache_enabled=False)

    def compiles(self, steps: int) -> bool:
        if self.compile is not None:
            return self.compile
        return self.device.type == "cuda" and steps >= _STEPS_WORTH_COMPILING

    def reseed(self, *key: object) -> None:
        seed = seed_of(*key)
        torch.default_generator.manual_seed(seed)
        if self.device.type != "cpu":
            with _current(self.device):
                torch.get_device_module(self.device).manual_seed(seed)

    @contextmanager
    def seeded(self, *key: object) -> Iterator[None]:
        """Random draws that depend on `key` alone and leave the caller's generators alone."""
        devices = [] if self.device.type == "cpu" else [self.device]
        with torch.random.fork_rng(devices, device_type=self.device.type):
            self.reseed(*key)
            yield

    def wait(self) -> None:
        if self.device.type != "cpu":
            torch.accelerator.synchronize(self.device)


def _current(device: torch.device) -> AbstractContextManager:
    """A backend's functions act on its current device, which is the first unless one is chosen."""
    choose = getattr(torch.get_device_module(device), "device", None)
    return choose(device) if choose else nullcontext()


def image_layout(device: torch.device) -> torch.memory_format:
    """Channels-last is fastest, but on MPS it makes BatchNorm's backward pass wrong or crash."""
    return torch.channels_last if device.type in ("cpu", "cuda") else torch.contiguous_format


def moved_to[Module: nn.Module](device: torch.device, model: Module) -> Module:
    if image_layout(device) != torch.channels_last:
        for tensor in (*model.parameters(), *model.buffers()):
            tensor.data = tensor.data.clone(memory_format=torch.contiguous_format)
    return model.to(device)


def seed_of(*key: object) -> int:
    return zlib.crc32(repr(key).encode())

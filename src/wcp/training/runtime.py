"""Where and how precisely a model runs, and where its randomness comes from."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from wcp.common.errors import InputError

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
        if chosen.type == "cuda":
            return cls(chosen, torch.cuda.is_bf16_supported(including_emulation=False), compile)
        return cls(chosen, chosen.type == "cpu" and torch.cpu._is_avx512_bf16_supported(), compile)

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


def seed_of(*key: object) -> int:
    return zlib.crc32(repr(key).encode())

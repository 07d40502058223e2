"""Torch's global settings and generators, changed for the length of one pass."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


class RandomState:
    """A snapshot of the random generators of the CPU and of `device`."""

    def __init__(self, device: torch.device) -> None:
        self._accelerators = [] if device.type == "cpu" else [device]
        self._device_type = device.type
        self._backend = torch.get_device_module(device)
        self._cpu_state = torch.get_rng_state()
        self._states = [self._backend.get_rng_state(device) for device in self._accelerators]

    @contextmanager
    def replayed(self) -> Iterator[None]:
        """Repeat the draws that followed the snapshot, and then put the generators back."""
        with torch.random.fork_rng(self._accelerators, device_type=self._device_type):
            torch.set_rng_state(self._cpu_state)
            for device, state in zip(self._accelerators, self._states, strict=True):
                self._backend.set_rng_state(state, device)
            yield


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Switch off autocast and TensorFloat-32."""
    # CUDA's TensorFloat-32 has the ten bits of float16, and convolutions use it by default.
    cudnn: Any = torch.backends.cudnn
    backends = [cudnn.conv, cudnn.rnn, torch.backends.cuda.matmul] if device.type == "cuda" else []
    original_precisions = [backend.fp32_precision for backend in backends]
    try:
        for backend in backends:
            backend.fp32_precision = "ieee"
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        for backend, precision in zip(backends, original_precisions, strict=True):
            backend.fp32_precision = precision


@contextmanager
def without_cudnn() -> Iterator[None]:
    """Switch off cuDNN, whose LSTM and GRU have no backward pass in eval mode."""
    was_enabled = torch.backends.cudnn.enabled
    torch.backends.cudnn.enabled = False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = was_enabled

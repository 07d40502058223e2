"""Modules that are fitted in one go, and whose tensors take their shapes from the data."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn


class Fitted(nn.Module):
    """Its buffers are the class's annotated names. Built empty, it takes any shape it loads."""

    def __init__(self, **tensors: Tensor) -> None:
        super().__init__()
        for name in inspect.get_annotations(type(self)):
            self.register_buffer(name, tensors.get(name, torch.empty(0)))

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        for name in self._buffers:
            if prefix + name in state:
                self._buffers[name] = torch.empty_like(state[prefix + name])
        super()._load_from_state_dict(state, prefix, *rest)

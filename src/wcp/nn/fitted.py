"""Fitted modules. Their tensors take their shapes from the data, and they live on the CPU."""

import copy
import inspect
from typing import Any

import torch
from torch import Tensor, nn

from wcp.training.runtime import moved_to


class Fitted(nn.Module):
    """A module whose buffers are the names that its class annotates.

    A run stores those buffers. Built without arguments, the module takes any shapes that it loads.

    Parameters
    ----------
    **tensors : Tensor
        The buffers, by name. One that is left out is empty.

    Examples
    --------
    >>> import torch
    >>> from wcp.learners import Fitted
    >>> class Centres(Fitted):
    ...     centres: torch.Tensor
    ...
    ...     def forward(self, rows):
    ...         return -torch.cdist(rows, self.centres)
    >>> stored = Centres(centres=torch.eye(3)).state_dict()
    >>> loaded = Centres()
    >>> loaded.load_state_dict(stored)
    <All keys matched successfully>
    >>> loaded(torch.zeros(5, 3)).shape
    torch.Size([5, 3])
    """

    def __init__(self, **tensors: Tensor) -> None:
        super().__init__()
        for base in type(self).__mro__:
            if issubclass(base, Fitted):
                for name in inspect.get_annotations(base):
                    self.register_buffer(name, tensors.get(name, torch.empty(0)))

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        for name in self._buffers:
            if prefix + name in state:
                self._buffers[name] = torch.empty_like(state[prefix + name])
        super()._load_from_state_dict(state, prefix, *rest)


def copy_on[Module: nn.Module](device: torch.device, module: Module) -> Module:
    """Give `module` itself for the CPU, and a copy elsewhere, so what is shared never moves."""
    return module if device.type == "cpu" else moved_to(device, copy.deepcopy(module))

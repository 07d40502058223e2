"""Fitted modules: their tensors take their shapes from the data, and they live on the CPU."""

import copy
import inspect
import threading
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from wcp.perturb.spaces import at_least_float32
from wcp.training.runtime import moved_to

FLOOR = 0.002  # of a class's probability; runs of format 1 have it for any number of classes


class Fitted(nn.Module):
    """Its buffers are the class's annotated names. Built empty, it takes any shape it loads."""

    def __init__(self, **tensors: Tensor) -> None:
        super().__init__()
        kinds = (kind for kind in type(self).__mro__ if issubclass(kind, Fitted))
        for name in (name for kind in kinds for name in inspect.get_annotations(kind)):
            self.register_buffer(name, tensors.get(name, torch.empty(0)))

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        for name in self._buffers:
            if prefix + name in state:
                self._buffers[name] = torch.empty_like(state[prefix + name])
        super()._load_from_state_dict(state, prefix, *rest)


def copy_on[Module: nn.Module](device: torch.device, module: Module) -> Module:
    """`module` itself for the CPU, and a copy elsewhere: what is shared never moves."""
    return module if device.type == "cpu" else moved_to(device, copy.deepcopy(module))


class Network(nn.Module):
    """`prepare` maps rows to the space in which the `body` was perturbed."""

    def __init__(
        self,
        body: nn.Module,
        to_scores: Callable[[Tensor], Tensor],
        prepare: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.body = body
        self.to_scores = to_scores
        self.prepare = prepare or nn.Identity()

    def forward(self, rows: Tensor) -> Tensor:
        return self.to_scores(at_least_float32(self.body(self.prepare(rows))))

    def features(self, rows: Tensor) -> Tensor:
        return self.watching(self, rows)[1]

    def watching(self, whole: nn.Module, rows: Tensor) -> tuple[Tensor, Tensor]:
        """What a `whole` that runs this network gives, and what its last linear layer was given.

        A committee has no one such layer, and its rows are features already.
        """
        heads = [layer for layer in self.body.modules() if isinstance(layer, nn.Linear)]
        seen, thread = [rows], threading.get_ident()

        def see(_: nn.Module, given: tuple[Tensor, ...]) -> None:
            if threading.get_ident() == thread and len(given[0]) == len(rows):
                seen.append(given[0])

        with heads[-1].register_forward_pre_hook(see) if heads else nullcontext():
            return whole(rows), seen[-1].flatten(1).float()

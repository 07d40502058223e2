"""The user's own network, built and checked."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from wcp.common import InputError
from wcp.common.plugins import look_up

# It is a module, a function of (one input's shape, classes) that makes one, or "module:function".
OwnModel = nn.Module | Callable[[tuple[int, ...], int], nn.Module] | str


def build_own_network(own: OwnModel, shape: tuple[int, ...], classes: int) -> nn.Module:
    """Copy or make the user's network, and check that it maps inputs of `shape` to logits."""
    source: Any = look_up("model", own, {}) if isinstance(own, str) else own
    model = copy.deepcopy(source) if isinstance(source, nn.Module) else source(shape, classes)
    try:
        with torch.no_grad():  # This pass also gives lazy layers their sizes.
            output = model.eval()(torch.zeros(2, *shape))
    except RuntimeError as error:
        raise InputError(f"Your model cannot take inputs of shape {shape}: {error}") from error
    if not isinstance(output, Tensor) or output.shape != (2, classes):
        raise InputError(f"Your model must return a tensor of {classes} logits per example.")
    model.register_forward_pre_hook(_make_contiguous)
    return model


def _make_contiguous(module: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    """Undo the images' channels-last layout, on which a model's `x.view(len(x), -1)` would fail."""
    return inputs[0].clone(memory_format=torch.contiguous_format)

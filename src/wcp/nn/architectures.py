"""Networks from a plain description, so that a stored run can be rebuilt without running code."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn

from wcp.common import InputError
from wcp.common.plugins import look_up
from wcp.encoders.hub import EncoderName
from wcp.encoders.loading import load_encoder
from wcp.nn.convnet import convnet, whitened_convnet

# A module, a function of (one input's shape, classes) that makes one, or "module:function".
OwnModel = nn.Module | Callable[[tuple[int, ...], int], nn.Module] | str


def build_network(design: Mapping[str, Any], own: OwnModel | None = None) -> nn.Module:
    """A network to train. `design` has its `kind`, its `classes` and one input's `shape`."""
    kind, shape, classes = design["kind"], tuple(design["shape"]), design["classes"]
    if kind == "whitened_convnet":
        return whitened_convnet(
            channels=shape[0],
            side=max(shape[1:]),
            classes=classes,
            width=design["width"],
            mirrors=design["mirrors"],
        )
    if kind == "convnet":
        return convnet(shape[0], max(shape[1:]), classes, design["width"])
    if kind == "finetuned":
        encoder = copy.deepcopy(load_encoder(EncoderName(**design["encoder"])))
        return nn.Sequential(encoder, nn.Linear(design["width"], classes))
    if own is None:
        remedy = "Name the model again: wcp.load(run, model=...), or --model."
        raise InputError(f"This run holds the weights of your own model, but never code. {remedy}")
    maker: Any = look_up("model", own, {}) if isinstance(own, str) else own
    model = copy.deepcopy(maker) if isinstance(maker, nn.Module) else maker(shape, classes)
    try:
        with torch.no_grad():  # which also gives lazy layers their sizes
            output = model.eval()(torch.zeros(2, *shape))
    except RuntimeError as error:
        raise InputError(f"Your model cannot take inputs of shape {shape}: {error}") from error
    if not isinstance(output, torch.Tensor) or output.shape != (2, classes):
        raise InputError(f"Your model must return a tensor of {classes} logits per example.")
    model.register_forward_pre_hook(_in_plain_layout)
    return model


def _in_plain_layout(_: nn.Module, inputs: tuple[torch.Tensor]) -> torch.Tensor:
    """Images come channels-last, on which a model's `x.view(len(x), -1)` would fail."""
    return inputs[0].clone(memory_format=torch.contiguous_format)

"""A frozen encoder, rearranged to run as fast as its device allows."""

import copy
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from wcp.encoders.base import Encoder
from wcp.encoders.hub import EncoderName
from wcp.encoders.loading import load_encoder
from wcp.training.runtime import Runtime, moved_to

# An encoder with fewer weights than this spends its time in Python.
_FEWEST_WEIGHTS_TO_OPTIMISE = 2_000_000
# Others, such as T5, lose too much in half precision, or read their layers' weights themselves.
_OPTIMISED_MODEL_TYPES = {
    "bert",
    "distilbert",
    "roberta",
    "xlm-roberta",
    "mpnet",
    "dinov2",
    "vit",
    "swin",
    "clip_vision_model",
}
# This is the number of rows for which oneDNN lays the weights out.
_EXPECTED_ROWS = 1024


@lru_cache(maxsize=2)
def inference_encoder(name: EncoderName, runtime: Runtime) -> Encoder:
    """Give the encoder on the runtime's device, for predicting only."""
    encoder = load_encoder(name)
    optimises = name.as_published and _is_worth_optimising(encoder.body)
    if not optimises and runtime.device.type == "cpu":
        return encoder
    # The copy shares the tokenizer.
    encoder = copy.deepcopy(encoder, memo={id(encoder.tokenizer): encoder.tokenizer})
    encoder.requires_grad_(False)
    if optimises:
        _optimise(encoder.body, runtime)
    return moved_to(runtime.device, encoder)


def _is_worth_optimising(body: Any) -> bool:
    weights = sum(weight.numel() for weight in body.parameters())
    is_large = weights > _FEWEST_WEIGHTS_TO_OPTIMISE
    return is_large and body.config.model_type in _OPTIMISED_MODEL_TYPES


def _optimise(body: Any, runtime: Runtime) -> None:
    if runtime.bfloat16:
        body.bfloat16()
    if runtime.device.type != "cpu":
        return
    if hasattr(body, "set_attn_implementation"):  # A part of a model may lack it.
        body.set_attn_implementation("eager")  # At these lengths the fused kernel is slower.
    if torch.backends.mkldnn.is_available():
        _pack_linear_layers(body)


def _pack_linear_layers(body: nn.Module) -> None:
    for parent in list(body.modules()):
        for name, layer in parent.named_children():
            if type(layer) is nn.Linear:
                setattr(parent, name, _PackedLinear(layer))


class _PackedLinear(nn.Module):
    """A linear layer on oneDNN, which uses all of any x86 CPU, with its weights laid out once."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.bias = layer.bias
        self.weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight, _EXPECTED_ROWS)

    def forward(self, rows: Tensor) -> Tensor:
        # The last three arguments say that no activation follows.
        return torch.ops.mkldnn._linear_pointwise(rows, self.weight, self.bias, "none", [], "")

"""A frozen encoder, rearranged to run as fast as its device allows."""

import copy
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from wcp.encoders.hub import EncoderName
from wcp.encoders.image import ImageEncoder
from wcp.encoders.loading import load_encoder
from wcp.encoders.text import TextEncoder
from wcp.training.runtime import Runtime, moved_to

_WORTH_TUNING = 2_000_000  # weights; a smaller encoder spends its time in Python
# Others, such as T5, lose too much in half precision, or read their layers' weights themselves.
_TUNED = {"bert", "distilbert", "roberta", "xlm-roberta", "mpnet", "dinov2", "vit", "swin"}
_TUNED |= {"clip_vision_model"}


@lru_cache(maxsize=2)
def inference_encoder(name: EncoderName, runtime: Runtime) -> TextEncoder | ImageEncoder:
    encoder = load_encoder(name)
    body: Any = encoder.body
    tuned = name.as_published and body.config.model_type in _TUNED
    tuned &= sum(weight.numel() for weight in body.parameters()) > _WORTH_TUNING
    if not tuned and runtime.device.type == "cpu":
        return encoder
    shared = {id(t): t for t in [getattr(encoder, "tokenizer", None)]}
    encoder = copy.deepcopy(encoder, shared).requires_grad_(False)
    body = encoder.body
    if tuned and runtime.bfloat16:
        body.bfloat16()
    if tuned and runtime.device.type == "cpu":
        if hasattr(body, "set_attn_implementation"):  # a part of a model may lack it
            body.set_attn_implementation("eager")  # at these lengths the fused kernel is slower
        if torch.backends.mkldnn.is_available():
            _pack_layers(body)
    return moved_to(runtime.device, encoder)


def _pack_layers(body: nn.Module) -> None:
    for parent in list(body.modules()):
        for name, layer in parent.named_children():
            if type(layer) is nn.Linear:
                setattr(parent, name, _Packed(layer))


class _Packed(nn.Module):
    """A linear layer on oneDNN, which uses all of any x86 CPU, with its weights laid out once."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.bias = layer.bias
        self.weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight, 1024)

    def forward(self, rows: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(rows, self.weight, self.bias, "none", [], "")

"""The text side of an encoder that has two sides, as CLIP has."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wcp.encoders.base import load_model, load_tokenizer
from wcp.encoders.hub import EncoderName, read_settings


def reads_captions(name: EncoderName) -> bool:
    """Tell whether an encoder has a second side, for captions."""
    return "text_config" in read_settings(name.folder / "config.json")


@torch.no_grad()
def caption_vectors(name: EncoderName, captions: list[str]) -> Tensor:
    """Encode `captions` as unit vectors that are comparable with those of the other side."""
    folder = name.folder
    model = load_model(folder).eval()
    tokenizer = load_tokenizer(folder)
    tokens = tokenizer(
        captions,
        padding="max_length",
        truncation=True,
        max_length=model.config.text_config.max_position_embeddings,
        return_token_type_ids=False,
        return_tensors="pt",
    )
    pooled = model.text_model(**tokens).pooler_output
    projection = getattr(model, "text_projection", nn.Identity())
    return F.normalize(projection(pooled))

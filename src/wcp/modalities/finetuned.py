"""Texts and photos for an encoder that is itself trained."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, Self, cast

import pandas as pd
import torch

from wcp.data.images.decoding import Framing
from wcp.encoders import ImageEncoder, TextEncoder, load_encoder
from wcp.modalities import defaults
from wcp.modalities.base import Inputs, Modality, Port, Request
from wcp.modalities.embedding import texts_of
from wcp.modalities.pixels import Pixels
from wcp.training.batches import View
from wcp.training.recipe import Recipe

_TOKEN_BUCKETS = 1021


class _FineTuned(Modality):
    """Its `kind` is that of its one column."""

    @classmethod
    def fit(cls, request: Request) -> Self | None:
        name = request.first(*defaults.ENCODERS) if request.finetune else None
        if name is None or request.kinds[name] != cls.kind:
            return None
        encoder = load_encoder(request.encoders[cls.kind])
        shape = encoder.shape if isinstance(encoder, ImageEncoder) else ()
        return cls.of(request, request.alone(name, request.encoders[cls.kind]), shape)

    def network(self, on_gpu: bool, seconds: float | None) -> dict[str, Any]:
        assert self.columns[0].encoder is not None
        return {"kind": "finetuned", "encoder": asdict(self.columns[0].encoder)}

    def recipe(self, rows: int, on_gpu: bool, own_model: bool) -> Recipe:
        return defaults.FINETUNE


class Photos(_FineTuned, Pixels):
    kind = "image"

    @property
    def framing(self) -> Framing:
        return cast(ImageEncoder, load_encoder(self.columns[0].encoder)).framing


class Texts(_FineTuned):
    kind = "text"

    def read(self, table: pd.DataFrame, device: torch.device) -> Inputs:
        encoder = cast(TextEncoder, load_encoder(self.columns[0].encoder))
        return encoder.tokenize(texts_of(table[self.columns[0].name]), encoder.window), {}

    def ports(self) -> Iterator[Port]:
        encoder = cast(TextEncoder, load_encoder(self.columns[0].encoder))
        yield Port.of_encoder(self.columns[0], encoder.window)

    def points(self, inputs: torch.Tensor) -> torch.Tensor:
        """Which tokens a text has: running the encoder for this would cost too much."""
        found = torch.zeros(len(inputs), _TOKEN_BUCKETS)
        return torch.nn.functional.normalize(found.scatter_(1, inputs.long() % _TOKEN_BUCKETS, 1))

    def view(self, flip: bool = False) -> View:
        return cast(TextEncoder, load_encoder(self.columns[0].encoder)).view

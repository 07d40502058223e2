"""Texts and photos for an encoder that is itself trained."""

from collections.abc import Iterator
from typing import ClassVar, Self, cast

import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.data.images.decoding import Framing
from wcp.encoders import EncoderName, ImageEncoder, TextEncoder, load_encoder
from wcp.modalities import defaults
from wcp.modalities.base import Inputs, Modality
from wcp.modalities.columns import EmbeddedColumn, ImageColumn, TextColumn
from wcp.modalities.pixels import Pixels
from wcp.modalities.port import Port
from wcp.modalities.request import Request
from wcp.nn.designs import FineTunedDesign, NetworkDesign, NetworkNeeds
from wcp.training.batches import View
from wcp.training.recipe import Recipe

# A bag of tokens has this many features. It is a prime, so that ids spread evenly over them.
_TOKEN_BUCKETS = 1021


class _FineTuned(Modality):
    """The first column that has an encoder, if it is of the class `column_type`."""

    column_type: ClassVar[type[EmbeddedColumn]]

    @classmethod
    def fit(cls, request: Request) -> Self | None:
        if not request.finetune:
            return None
        name = request.first_column(EmbeddedColumn)  # type: ignore[type-abstract]
        if name is None or not issubclass(request.kinds[name], cls.column_type):
            return None
        encoder_name = request.encoders[request.kinds[name]]
        shape = load_encoder(encoder_name).shape
        return cls.from_columns(request, [request.fit_only_column(name, encoder_name)], shape)

    def network(self, needs: NetworkNeeds) -> NetworkDesign:
        return FineTunedDesign.meeting(needs, encoder=self._encoder_name, width=needs.encoder_width)

    def recipe(self, rows: int, on_gpu: bool, own_model: bool) -> Recipe:
        return defaults.FINETUNE

    @property
    def _encoder_name(self) -> EncoderName:
        return cast(EmbeddedColumn, self.columns[0]).encoder_name


class Photos(_FineTuned, Pixels):
    """One column of images, stored as bytes of the shape that its encoder takes."""

    kind = "image"
    column_type = ImageColumn

    @property
    def framing(self) -> Framing:
        return cast(ImageEncoder, load_encoder(self._encoder_name)).framing


class Texts(_FineTuned):
    """One column of texts, each stored as the tokens that fit in one window of its encoder."""

    kind = "text"
    column_type = TextColumn

    def read(self, table: pd.DataFrame, device: torch.device) -> Inputs:
        texts = self._column.items(table[self._column.name])
        tokens = self._encoder.tokenize(texts, max_tokens=self._encoder.window)
        return Inputs(tokens, failures={})

    def ports(self) -> Iterator[Port]:
        description = self._column.describe_tokens(self._encoder, max_tokens=self._encoder.window)
        yield Port.from_description(description)

    def points(self, inputs: Tensor) -> Tensor:
        """Give each text's bag of tokens, since running the encoder would cost too much."""
        bags = torch.zeros(len(inputs), _TOKEN_BUCKETS)
        bags.scatter_(dim=1, index=inputs.long() % _TOKEN_BUCKETS, value=1)
        return F.normalize(bags)

    def view(self, flip: bool = False) -> View:
        return self._encoder.view

    @property
    def _column(self) -> TextColumn:
        return cast(TextColumn, self.columns[0])

    @property
    def _encoder(self) -> TextEncoder:
        return cast(TextEncoder, load_encoder(self._encoder_name))

"""Images that are learnt from scratch."""

from collections.abc import Iterator
from typing import Any, Self

import pandas as pd
import torch

from wcp.data.images.decoding import CENTRED, Framing, common_shape, decode_all
from wcp.modalities import defaults
from wcp.modalities.augment import ImageViews
from wcp.modalities.base import FROM_SCRATCH, Inputs, Modality, Port, Request
from wcp.training.batches import View
from wcp.training.recipe import Recipe


class Pixels(Modality):
    kind = "pixels"

    @classmethod
    def fit(cls, request: Request) -> Self | None:
        if (name := request.first("image")) is None:
            return None
        shape, side = common_shape(request.table[name]), defaults.THUMBNAIL_SIDE
        small, unasked = (
            max(shape) <= side,
            not (request.encoder or request.finetune or request.frozen),
        )
        if request.encoder == FROM_SCRATCH or (unasked and (small or request.own_model)):
            return cls.of(request, request.alone(name), shape if small else (side, side, shape[2]))
        return None

    @property
    def framing(self) -> Framing:
        return CENTRED

    def read(self, table: pd.DataFrame, device: torch.device) -> Inputs:
        (column,) = self.columns
        cells, framing = table[column.name], self.framing
        pixels, unreadable = decode_all(cells, self.shape, column.decoding, framing=framing)
        return torch.from_numpy(pixels), unreadable

    def ports(self) -> Iterator[Port]:
        yield Port.of_pixels(self.columns[0], self.shape, self.framing)

    def view(self, flip: bool = False) -> View:
        return ImageViews(shift=round(min(self.shape[:2]) / 12), flip=flip, warps=self._is_grey)

    def network(self, on_gpu: bool, seconds: float | None) -> dict[str, Any]:
        width = defaults.convnet_width(grey=self._is_grey, on_gpu=on_gpu, seconds=seconds)
        return {"kind": "whitened_convnet", "width": width}

    def recipe(self, rows: int, on_gpu: bool, own_model: bool) -> Recipe:
        recipe = defaults.pixels(grey=self._is_grey, on_gpu=on_gpu, own_model=own_model)
        return defaults.scaled(recipe, rows)

    @property
    def _is_grey(self) -> bool:
        """Grey images are mostly shapes, such as digits. Photos lose texture when warped."""
        return self.shape[2] == 1

"""Images that are learnt from scratch."""

from collections.abc import Iterator
from typing import Self, cast

import pandas as pd
import torch

from wcp.data.images.decoding import CENTRED, Framing, common_shape, decode_all
from wcp.modalities import defaults
from wcp.modalities.augment import ImageViews
from wcp.modalities.base import Inputs, Modality
from wcp.modalities.columns import ImageColumn
from wcp.modalities.port import Port
from wcp.modalities.request import FROM_SCRATCH, Request
from wcp.nn.designs import NetworkDesign, NetworkNeeds, WhitenedConvnetDesign
from wcp.training.batches import View
from wcp.training.recipe import Recipe

# An image's side is this many times its largest shift.
_SHIFTS_PER_SIDE = 12


class Pixels(Modality):
    """One column of images, stored as bytes of shape (rows, columns, channels)."""

    kind = "pixels"

    @classmethod
    def fit(cls, request: Request) -> Self | None:
        name = request.first_column(ImageColumn)
        if name is None:
            return None
        rows, columns, channels = common_shape(request.table[name])
        are_small = max(rows, columns) <= defaults.THUMBNAIL_SIDE
        if request.encoder or request.finetune or request.frozen:
            from_scratch = request.encoder == FROM_SCRATCH
        else:
            from_scratch = are_small or request.own_model
        if not from_scratch:
            return None
        if not are_small:
            rows = columns = defaults.THUMBNAIL_SIDE
        column = request.fit_only_column(name)
        return cls.from_columns(request, [column], shape=(rows, columns, channels))

    @property
    def framing(self) -> Framing:
        """How an image is brought to `shape`."""
        return CENTRED

    def read(self, table: pd.DataFrame, device: torch.device) -> Inputs:
        column = self._column
        cells = table[column.name]
        pixels, reasons = decode_all(cells, self.shape, column.decoding, framing=self.framing)
        return Inputs(torch.from_numpy(pixels), column.describe_failures(cells, reasons))

    def ports(self) -> Iterator[Port]:
        yield Port.from_description(self._column.describe_pixels(self.shape, self.framing))

    def view(self, flip: bool = False) -> View:
        shift = round(min(self.shape[:2]) / _SHIFTS_PER_SIDE)
        # Grey images are mostly shapes, such as digits. Photos lose texture when warped.
        return ImageViews(shift=shift, flip=flip, warps=self._is_grey)

    def network(self, needs: NetworkNeeds) -> NetworkDesign:
        width = defaults.convnet_width(
            grey=self._is_grey, on_gpu=needs.on_gpu, seconds=needs.seconds
        )
        return WhitenedConvnetDesign.meeting(needs, width=width)

    def recipe(self, rows: int, on_gpu: bool, own_model: bool) -> Recipe:
        recipe = defaults.pixels(grey=self._is_grey, on_gpu=on_gpu, own_model=own_model)
        return defaults.scaled(recipe, rows)

    @property
    def _column(self) -> ImageColumn:
        return cast(ImageColumn, self.columns[0])

    @property
    def _is_grey(self) -> bool:
        return self.shape[2] == 1

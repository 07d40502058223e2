"""Columns of images: their paths, their files' bytes, or their pixels."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from PIL import Image

from wcp.data.images.bit_depth import Levels
from wcp.data.images.decoding import Decoding, Framing, decode_all, digest, is_image
from wcp.data.parsing.cells import sample
from wcp.modalities.columns.base import FitContext
from wcp.modalities.columns.embedded import EmbeddedColumn, EncoderBatch, PortDescription
from wcp.modalities.columns.profile import ColumnProfile

if TYPE_CHECKING:
    from wcp.encoders.image import ImageEncoder

# A column holds images if at least this share of a sample of this size does.
_IMAGE_SHARE = 0.8
_SAMPLE_SIZE = 100
_IMAGES_PER_BATCH = 4
# This many batches are decoded at a time.
_BATCHES_PER_CHUNK = 8


@dataclass
class ImageColumn(EmbeddedColumn):
    """A column of images. It has no encoder if they are learnt from scratch.

    Attributes
    ----------
    levels : list of float or None
        The black and the white of images that are deeper than 8 bits.
    by_pillow : bool
        Whether Pillow alone decodes them, as it did for runs of format 1.
    """

    kind = "image"
    encoder_kind = "image"
    caption_prefix = "a photo of "
    shows_perturbations = True

    levels: Levels | None = None
    by_pillow: bool = False

    @classmethod
    def recognises(cls, profile: ColumnProfile) -> bool:
        if profile.has_plain_numbers:
            return False
        are_images = [is_image(cell) for cell in sample(profile.cells, _SAMPLE_SIZE)]
        return bool(are_images and np.mean(are_images) >= _IMAGE_SHARE)

    @classmethod
    def is_constant(cls, profile: ColumnProfile) -> bool:
        # The profile compares cells as text, which says nothing about their pixels.
        return False

    def fit(self, cells: pd.Series, context: FitContext) -> None:
        self.levels = context.levels or Decoding.fit(cells.dropna()).levels

    @property
    def decoding(self) -> Decoding:
        return Decoding(self.levels, self.by_pillow)

    @property
    def fingerprinter(self) -> Callable[[Any], bytes]:
        return digest

    def blank_item(self) -> Image.Image:
        return Image.new("RGB", (8, 8))

    def content(self, item: Any) -> bytes:
        return digest(item)

    @property
    def cache_settings(self) -> object:
        return self.decoding

    def batches(
        self, items: list[Any], encoder: "ImageEncoder", size_factor: int
    ) -> Iterator[EncoderBatch]:
        """Decode the next chunk of images while the batches of this one are being encoded."""
        batch_size = _IMAGES_PER_BATCH * size_factor
        chunk_size = _BATCHES_PER_CHUNK * batch_size

        def decode_chunk(first: int) -> tuple[np.ndarray, dict[int, str]]:
            chunk = items[first : first + chunk_size]
            return decode_all(
                chunk, encoder.shape, self.decoding, quiet=True, framing=encoder.framing
            )

        with ThreadPoolExecutor(max_workers=1) as decoder:
            next_chunk = decoder.submit(decode_chunk, 0)
            for first in range(0, len(items), chunk_size):
                pixels, reasons = next_chunk.result()
                next_chunk = decoder.submit(decode_chunk, first + chunk_size)
                for start in range(0, len(pixels), batch_size):
                    rows = range(start, min(start + batch_size, len(pixels)))
                    yield EncoderBatch(
                        indices=[first + row for row in rows],
                        inputs=pixels[rows.start : rows.stop],
                        failures={first + row: reasons[row] for row in rows if row in reasons},
                    )

    def describe_port(self, encoder: "ImageEncoder") -> PortDescription:
        return self.describe_pixels(encoder.shape, encoder.framing)

    def describe_pixels(self, shape: Sequence[int], framing: Framing) -> PortDescription:
        """Describe an input of images that `framing` has brought to `shape`."""
        rule = f"Rows, columns, channels. Upright, then {framing}."
        return PortDescription(
            name="pixels",
            example=np.zeros((2, *shape), dtype=np.uint8),
            facts={"column": self.name, "rule": rule},
        )

"""Images of more than 8 bits or of unusual bands, which Pillow would clip or take for alpha."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageMode, ImageOps
from PIL.ExifTags import Base as Tag

from wcp.common import limits

Levels = list[float]  # the values that are black and white

_USUAL_WHITES = (1.0, 255.0, 65535.0)
_NO_DATA = (-9999, -32768)  # as survey rasters mark it, beside the most extreme floats
_STRAY_PIXELS, _STRAY_IMAGES = 0.0005, 0.02  # the shares that may lie beyond either level


def stored_values(image: Image.Image, source: Any) -> np.ndarray | None:
    """The pixels as they were stored, or None if Pillow's bytes are right."""
    if image.mode.startswith(("I", "F")):
        return np.asarray(ImageOps.exif_transpose(image))
    if image is source or image.format not in ("PNG", "TIFF"):
        return None
    if image.format == "TIFF":
        tags = image.tag_v2  # type: ignore[attr-defined]
        colours = 3 if image.mode.startswith("RGB") else len(ImageMode.getmode(image.mode).bands)
        spare = tags.get(Tag.SamplesPerPixel, 1) > colours and not _has_alpha(tags)
        deep = max(tags.get(Tag.BitsPerSample, (1,))) > 8 and image.mode != "CMYK"
        return tiff_values(source) if deep or spare else None
    if not str(image.tile[0][3]).endswith(";16B"):  # type: ignore[attr-defined]
        return None
    import imagecodecs

    values = imagecodecs.png_decode(_content(source))
    return _flattened(values) if values.shape[2] in (2, 4) else values


def tiff_values(source: Any) -> np.ndarray:
    """The first page, as [row, column] or [row, column, band]."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(_content(source))) as file:
        page = file.pages.first
        limits.refuse_beyond(limits.IMAGE_PIXELS, page.imagewidth * page.imagelength, "pixels")
        limits.refuse_beyond(4 * limits.IMAGE_PIXELS, page.size, "values in an image")
        values = page.asarray()
        values = np.moveaxis(values, 0, -1) if page.axes[0] == "S" else values
        return _flattened(values) if any(page.extrasamples[-1:]) else values


def _has_alpha(tags: Any) -> bool:
    return any(tags.get(Tag.ExtraSamples, ()))


def _content(source: Any) -> bytes:
    return source if isinstance(source, bytes) else Path(source).read_bytes()


def _flattened(values: np.ndarray) -> np.ndarray:
    """Without the last band, which is alpha. What it hides is infinite, and so white."""
    colours, alpha = values[..., :-1].astype(np.float32), values[..., -1:]
    return np.where(alpha > 0, colours, np.inf)


def levels_of(images: Iterable[np.ndarray]) -> Levels | None:
    """One scale for all, so that a dim set gains contrast and a brighter image stays brighter."""
    ranges, extremes = [], []
    for image in images:
        known = image.astype(np.float64).ravel()
        known = known[(np.abs(known) < 1e30) & ~np.isin(known, _NO_DATA)]
        if len(known):
            ranges.append(_within(known, known, _STRAY_PIXELS))
            extremes.append((known.min(), known.max()))
    if not ranges:
        return None
    lows, highs = np.transpose(ranges)
    black, white = _within(lows, highs, _STRAY_IMAGES)
    if white <= black:  # a few spots on an even ground
        black, white = float(np.min(extremes)), float(np.max(extremes))
    for usual in _USUAL_WHITES:
        if black >= 0 and white <= usual < 2 * (white - black):
            return [0.0, usual]
    return [black, white]


def _within(lows: np.ndarray, highs: np.ndarray, share: float) -> tuple[float, float]:
    if len(lows) < 20:  # too few to call any of them a stray
        return float(lows.min()), float(highs.max())
    low = np.quantile(lows, share, method="higher")
    return float(low), float(np.quantile(highs, 1 - share, method="lower"))


def as_bytes(values: np.ndarray, levels: Levels) -> np.ndarray:
    black, white = levels
    with np.errstate(over="ignore"):
        scaled = (values - np.float32(black)) * (255 / ((white - black) or 1))
    return np.nan_to_num(scaled.round().clip(0, 255), copy=False).astype(np.uint8)


def usual_levels(values: np.ndarray) -> Levels:
    """For an image that is deeper than any in training was."""
    if values.dtype == np.uint16:
        return [0.0, _USUAL_WHITES[-1]]
    highest = values.max(initial=0, where=np.isfinite(values))
    return [0.0, next((white for white in _USUAL_WHITES if highest <= white), _USUAL_WHITES[-1])]

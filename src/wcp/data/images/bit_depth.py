"""Images of more than 8 bits or of unusual bands, which Pillow would clip or take for alpha."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageMode, ImageOps
from PIL.ExifTags import Base as Tag

from wcp.common import limits

# These are two pixel values: that of black, and that of white.
Levels = list[float]

_WHITE_OF_16_BITS = 65535.0
_USUAL_WHITES = (1.0, 255.0, _WHITE_OF_16_BITS)
# Survey rasters mark a missing pixel with one of these, or with one of the most extreme floats.
_NO_DATA = (-9999, -32768)
_EXTREME_FLOAT = 1e30
# These shares of an image's pixels, and of the images, may lie beyond either level.
_OUTLYING_PIXELS = 0.0005
_OUTLYING_IMAGES = 0.02
# Among fewer values than this, none can be called an outlier.
_MIN_VALUES_TO_TRIM = 20


def is_deep(image: Image.Image) -> bool:
    """Tell whether Pillow holds the image as integers or floats of more than 8 bits."""
    return image.mode.startswith(("I", "F"))


def stored_values(image: Image.Image, source: Any) -> np.ndarray | None:
    """Give the pixels as they are stored in `source`, or None if Pillow reads them rightly."""
    if is_deep(image):
        return np.asarray(ImageOps.exif_transpose(image))
    if image is source:
        return None
    if image.format == "TIFF" and _is_unusual_tiff(image):
        return tiff_values(source)
    if image.format == "PNG" and _is_16_bit_png(image):
        return _png_values(source)
    return None


def _is_unusual_tiff(image: Image.Image) -> bool:
    tags = image.tag_v2  # type: ignore[attr-defined]
    colours = 3 if image.mode.startswith("RGB") else len(ImageMode.getmode(image.mode).bands)
    has_alpha = any(tags.get(Tag.ExtraSamples, ()))
    has_data_bands = tags.get(Tag.SamplesPerPixel, 1) > colours and not has_alpha
    has_many_bits = max(tags.get(Tag.BitsPerSample, (1,))) > 8 and image.mode != "CMYK"
    return has_data_bands or has_many_bits


def _is_16_bit_png(image: Image.Image) -> bool:
    raw_mode = image.tile[0][3]  # type: ignore[attr-defined]
    return str(raw_mode).endswith(";16B")


def _png_values(source: Any) -> np.ndarray:
    import imagecodecs

    values = imagecodecs.png_decode(_read_bytes(source))
    has_alpha = values.shape[2] in (2, 4)
    return _remove_alpha(values) if has_alpha else values


def tiff_values(source: Any) -> np.ndarray:
    """Read a TIFF's first page, in the shape (rows, columns) or (rows, columns, bands)."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(_read_bytes(source))) as file:
        page = file.pages.first
        limits.refuse_beyond(limits.IMAGE_PIXELS, page.imagewidth * page.imagelength, "pixels")
        limits.refuse_beyond(4 * limits.IMAGE_PIXELS, page.size, "values in an image")
        values = page.asarray()
        if page.axes[0] == "S":  # The bands are stored one after another.
            values = np.moveaxis(values, 0, -1)
        has_alpha = any(page.extrasamples[-1:])
        return _remove_alpha(values) if has_alpha else values


def _read_bytes(source: Any) -> bytes:
    return source if isinstance(source, bytes) else Path(source).read_bytes()


def _remove_alpha(values: np.ndarray) -> np.ndarray:
    """Drop the last band. Transparent pixels become infinite, and so white at any levels."""
    colours = values[..., :-1].astype(np.float32)
    alpha = values[..., -1:]
    return np.where(alpha > 0, colours, np.inf)


def fit_levels(images: Iterable[np.ndarray]) -> Levels | None:
    """Choose one black and one white for all `images`, or None if they have no valid pixel.

    With one scale, a dim set gains contrast and a brighter image stays brighter.
    """
    trimmed_ranges = []
    full_ranges = []
    for image in images:
        values = image.astype(np.float64).ravel()
        values = values[(np.abs(values) < _EXTREME_FLOAT) & ~np.isin(values, _NO_DATA)]
        if len(values):
            trimmed_ranges.append(_trimmed_range(values, values, _OUTLYING_PIXELS))
            full_ranges.append((values.min(), values.max()))
    if not trimmed_ranges:
        return None

    lows, highs = np.transpose(trimmed_ranges)
    black, white = _trimmed_range(lows, highs, _OUTLYING_IMAGES)
    if white <= black:  # The images are a few spots on an even ground.
        black = float(np.min(full_ranges))
        white = float(np.max(full_ranges))
    for usual_white in _USUAL_WHITES:
        # A usual scale is kept if the values fill more than half of it.
        if black >= 0 and white <= usual_white < 2 * (white - black):
            return [0.0, usual_white]
    return [black, white]


def _trimmed_range(lows: np.ndarray, highs: np.ndarray, share: float) -> tuple[float, float]:
    """Give the least of `lows` and the greatest of `highs`, apart from a `share` of outliers."""
    if len(lows) < _MIN_VALUES_TO_TRIM:
        return float(lows.min()), float(highs.max())
    low = np.quantile(lows, share, method="higher")
    high = np.quantile(highs, 1 - share, method="lower")
    return float(low), float(high)


def as_bytes(values: np.ndarray, levels: Levels) -> np.ndarray:
    """Scale pixels to uint8, so that black is 0 and white is 255. NaN becomes black."""
    black, white = levels
    span = (white - black) or 1
    with np.errstate(over="ignore"):
        scaled = (values - np.float32(black)) * (255 / span)
    return np.nan_to_num(scaled.round().clip(0, 255), copy=False).astype(np.uint8)


def usual_levels(values: np.ndarray) -> Levels:
    """Choose levels for one image that is deeper than any in training was."""
    if values.dtype == np.uint16:
        return [0.0, _WHITE_OF_16_BITS]
    highest = values.max(initial=0, where=np.isfinite(values))
    white = next((white for white in _USUAL_WHITES if highest <= white), _WHITE_OF_16_BITS)
    return [0.0, white]

"""Images in any mode, size and wrapping, to bytes of one shape."""

import hashlib
import io
import os
import tempfile
import warnings
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from wcp.common import InputError, advance, limits
from wcp.io.cache import cache_folder

_JPEG = (".jpg", ".jpeg", ".jfif")
SUFFIXES = (*_JPEG, ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".avif", ".heic")
# Not every format that Pillow knows: it opens some, such as EPS, by running another program.
_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF", "AVIF")
_IN_MEMORY_BYTES = 2 << 30
_FAILURES = (OSError, ValueError, SyntaxError, TypeError, Image.DecompressionBombError)

Shape = tuple[int, int, int]  # rows, columns, channels
_Decoded = tuple[np.ndarray, dict[int, str]]


def is_image(cell: Any) -> bool:
    """Whether a table's cell is an image: its path, bytes, pixels, or the Hub's {bytes, path}."""
    if isinstance(cell, str | os.PathLike):
        return str(cell).strip().lower().endswith(SUFFIXES)
    if isinstance(cell, Mapping):
        return "bytes" in cell
    return isinstance(cell, bytes | Image.Image) or (isinstance(cell, np.ndarray) and cell.ndim > 1)


def open_image(cell: Any, at_least: int | None = None) -> Image.Image:
    """Upright, in 8-bit grey or RGB. A huge JPEG comes smaller, but ample for `at_least` a side."""
    image = _as_pillow(_unwrapped(cell))
    limits.refuse_beyond(limits.IMAGE_PIXELS, image.width * image.height, "pixels")
    if at_least and image is not cell:
        image.draft(None, (2 * at_least, 2 * at_least))
    image.load()
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these
        values = np.asarray(image, dtype=np.float32)
        white = 1 if image.mode == "F" and values.max() <= 1 else 65535
        return Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        white_page = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white_page, image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _unwrapped(cell: Any) -> Any:
    return (cell["bytes"] or cell.get("path")) if isinstance(cell, Mapping) else cell


def _as_pillow(source: Any) -> Image.Image:
    if isinstance(source, Image.Image):
        return source
    if isinstance(source, np.ndarray):
        return Image.fromarray(source[..., 0] if source.shape[2:] == (1,) else source)
    if not isinstance(source, bytes | str | os.PathLike):
        raise ValueError("there is no image in this row")
    Image.init()
    known = [name for name in _FORMATS if name in Image.OPEN]
    return Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=known)


def digest(cell: Any) -> bytes:
    """A fingerprint of the image's content, or of its name if it cannot be read."""
    source = _unwrapped(cell)
    try:
        if isinstance(source, str | os.PathLike):
            with Path(source).open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
        if not isinstance(source, bytes):
            image = open_image(source)
            source = repr(image.size).encode() + image.tobytes()
    except _FAILURES:
        return repr(source).encode()
    return hashlib.sha256(source).digest()


def common_shape(cells: Collection[Any]) -> Shape:
    """The median size of a sample, grey only if all of the sample is."""
    every = list(cells)
    sizes, channels, problem = [], 1, ""
    for cell in every[:: max(1, len(every) // 32)]:
        try:
            with warnings.catch_warnings(action="ignore"):
                image = open_image(cell, at_least=256)
        except _FAILURES as error:
            problem = str(error)
            continue
        sizes.append((image.height, image.width))
        channels = max(channels, len(image.getbands()))
    if not sizes:
        raise InputError(f"None of the images can be read: {problem}. You may ignore their column.")
    rows, columns = np.median(sizes, axis=0).astype(int).tolist()
    return rows, columns, channels


def decode_all(cells: Collection, shape: Sequence[int], quiet: bool = False) -> _Decoded:
    """Each image's centre, scaled to `shape`, and why any row could not be read."""
    every = list(cells)
    pixels = _allocate((len(every), *shape))
    unreadable: dict[int, str] = {}

    def decode(row: int) -> None:
        try:
            image = open_image(every[row], max(shape))
            if len(image.getbands()) != shape[2]:
                image = image.convert("L" if shape[2] == 1 else "RGB")
            if image.size != (shape[1], shape[0]):
                image = ImageOps.fit(image, (shape[1], shape[0]))
            pixels[row] = np.frombuffer(image.tobytes(), np.uint8).reshape(shape)
        except _FAILURES as error:
            known = not isinstance(error, Image.UnidentifiedImageError)
            unreadable[row] = str(error) if known else "not an image in a known format"

    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(os.cpu_count()) as threads:
        # Small images spend their time in Python, where threads only get in each other's way.
        apply = threads.map if shape[0] > 48 else map
        for start in range(0, len(every), 256):
            rows = range(start, min(start + 256, len(every)))
            list(apply(decode, rows))
            if not quiet:
                advance("reading images", rows.stop, len(every))
    return pixels, dict(sorted(unreadable.items()))


def _allocate(shape: tuple[int, ...]) -> np.ndarray:
    if np.prod(shape) <= _IN_MEMORY_BYTES:
        return np.zeros(shape, np.uint8)
    # The map outlives the nameless file, and the system frees the space when the run ends.
    with tempfile.TemporaryFile(dir=cache_folder()) as file:
        return np.memmap(file, np.uint8, "w+", shape=shape)

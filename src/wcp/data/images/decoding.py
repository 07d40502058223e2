"""Images in any mode, size and wrapping, to bytes of one shape."""

import hashlib
import io
import math
import os
import tempfile
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps
from pillow_heif import register_heif_opener

from wcp.common import InputError, advance, limits
from wcp.data.images import bit_depth as deep_images
from wcp.data.images.bit_depth import Levels
from wcp.storage.cache import cache_folder

_JPEG = (".jpg", ".jpeg", ".jfif")
SUFFIXES = (*_JPEG, ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".avif", ".heic", ".heif")
# Not every format that Pillow knows: it opens some, such as EPS, by running another program.
_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "HEIF")
_IN_MEMORY_BYTES = 2 << 30
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_FAILURES = (OSError, ValueError, SyntaxError, TypeError, LookupError, RuntimeError, EOFError)
_FAILURES += (Image.DecompressionBombError,)  # type: ignore[assignment]
_MODES = {1: "L", 3: "RGB", 4: "RGBX"}  # by bands; the X is data, not transparency

Shape = tuple[int, int, int]  # rows, columns, channels
_Decoded = tuple[np.ndarray, dict[int, str]]


@dataclass(frozen=True)
class Decoding:
    """How a model's images become bytes. It is fixed in training."""

    levels: Levels | None = None  # for images deeper than 8 bits
    by_pillow: bool = False  # runs of format 1 learnt from what Pillow alone makes of an image

    @classmethod
    def fit(cls, cells: Collection[Any]) -> "Decoding":
        return cls(deep_images.levels_of(_deep_among(_spread(cells, 256))))


@dataclass(frozen=True)
class Framing:
    """How an image is brought to a shape: squeezed into it, or else cut to it."""

    squeezed: bool = False
    resample: int = Image.Resampling.BICUBIC

    def __call__(self, image: Image.Image, size: tuple[int, int]) -> Image.Image:
        if self.squeezed:
            return image.resize(size, self.resample)
        return ImageOps.fit(image, size, self.resample)

    def __str__(self) -> str:
        way = "scaled by Image.resize" if self.squeezed else "cut and scaled by ImageOps.fit"
        return f"{way}, {Image.Resampling(self.resample).name.lower()}"


USUAL, CENTRED = Decoding(), Framing()
register_heif_opener()


def is_image(cell: Any) -> bool:
    """Whether a table's cell is an image: its path, bytes, pixels, or the Hub's {bytes, path}."""
    if isinstance(cell, str | os.PathLike):
        return str(cell).strip().lower().endswith(SUFFIXES)
    if isinstance(cell, Mapping):
        return "bytes" in cell
    return isinstance(cell, bytes | Image.Image) or (isinstance(cell, np.ndarray) and cell.ndim > 1)


def open_image(cell: Any, at_least: int | None = None, decoding: Decoding = USUAL) -> Image.Image:
    """Upright, in one of `_MODES`. A huge JPEG comes smaller, but ample for `at_least` a side."""
    source = _unwrapped(cell)
    image = _as_pillow(source) if decoding.by_pillow else _opened(source)
    if isinstance(image, np.ndarray):
        return _of_values(image, decoding.levels)
    if at_least and image is not cell:
        image.draft(None, (2 * at_least, 2 * at_least))
    image.load()
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these
        values = np.asarray(image, dtype=np.float32)
        return _of_values(values, [0, 1 if image.mode == "F" and values.max() <= 1 else 65535])
    if image.has_transparency_data:
        white_page = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white_page, image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _opened(source: Any) -> Image.Image | np.ndarray:
    """Pillow's image, not yet loaded; or the values, where Pillow would misread them."""
    if isinstance(source, np.ndarray):
        return source
    try:
        image = _as_pillow(source)
    except Image.UnidentifiedImageError:
        with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file:
            if file.read(4) not in _TIFF_STARTS:
                raise
        return deep_images.tiff_values(source)
    values = deep_images.stored_values(image, source)
    return image if values is None else values


def _of_values(values: np.ndarray, levels: Levels | None) -> Image.Image:
    values = np.atleast_3d(values)[..., :4]
    if values.dtype != np.uint8:
        values = deep_images.as_bytes(values, levels or deep_images.usual_levels(values))
    if values.shape[2] == 2:
        values = np.pad(values, ((0, 0), (0, 0), (0, 1)))
    rows, columns, bands = values.shape
    return Image.frombytes(_MODES[bands], (columns, rows), values.tobytes())


def _deep_among(cells: list) -> Iterator[np.ndarray]:
    for cell in cells:
        with suppress(*_FAILURES), warnings.catch_warnings(action="ignore"):
            values = _opened(_unwrapped(cell))
            if isinstance(values, np.ndarray) and values.dtype != np.uint8:
                yield values


def _spread(cells: Collection[Any], count: int) -> list:
    """A sample. An even stride could meet only one of classes that take turns."""
    every = list(cells)
    return [every[place] for place in np.random.default_rng(0).permutation(len(every))[:count]]


def _unwrapped(cell: Any) -> Any:
    return (cell["bytes"] or cell.get("path")) if isinstance(cell, Mapping) else cell


def _as_pillow(source: Any) -> Image.Image:
    if isinstance(source, np.ndarray):
        return Image.fromarray(source[..., 0] if source.shape[2:] == (1,) else source)
    if isinstance(source, bytes | str | os.PathLike):
        Image.init()
        known = [name for name in _FORMATS if name in Image.OPEN]
        source = Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, "r", known)
    if not isinstance(source, Image.Image):
        raise ValueError("there is no image in this row")
    limits.refuse_beyond(limits.IMAGE_PIXELS, source.width * source.height, "pixels")
    return source


def digest(cell: Any) -> bytes:
    """A fingerprint of the image's content, or of its name if it cannot be read."""
    source = _unwrapped(cell)
    try:
        if isinstance(source, str | os.PathLike):
            with Path(source).open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
        if not isinstance(source, bytes):
            image = _opened(source)
            values = image if isinstance(image, np.ndarray) else np.asarray(open_image(image))
            source = repr((values.shape, values.dtype)).encode() + values.tobytes()
    except _FAILURES:
        return repr(source).encode()
    return hashlib.sha256(source).digest()


def common_shape(cells: Collection[Any]) -> Shape:
    """The median size of a sample, grey only if all of the sample is."""
    sizes, channels, problem = [], 1, ""
    for cell in _spread([cell for cell in cells if is_image(cell)], 32):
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


def decode_all(
    cells: Collection,
    shape: Sequence[int],
    decoding: Decoding = USUAL,
    quiet: bool = False,
    framing: Framing = CENTRED,
) -> _Decoded:
    """Each image's centre, scaled to `shape`, and why any row could not be read."""
    every = list(cells)
    pixels = _allocate((len(every), *shape))
    unreadable: dict[int, str] = {}

    def decode(row: int) -> None:
        try:
            image = open_image(every[row], max(shape), decoding)
            if len(image.getbands()) != shape[2]:
                image = image.convert(_MODES[shape[2]])
            if image.size != (shape[1], shape[0]):
                image = framing(image, (shape[1], shape[0]))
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
    if (size := math.prod(shape)) > _IN_MEMORY_BYTES:
        # The map outlives the nameless file, and the system frees the space when the run ends.
        with suppress(OSError), tempfile.TemporaryFile(dir=cache_folder()) as file:
            if hasattr(os, "posix_fallocate"):  # or a full disk would kill the process, unheard
                os.posix_fallocate(file.fileno(), 0, size)
            return np.memmap(file, np.uint8, "w+", shape=shape)
    return np.zeros(shape, np.uint8)

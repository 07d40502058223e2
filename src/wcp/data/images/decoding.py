"""Images in any mode, size and wrapping, decoded to bytes of one shape."""

import hashlib
import io
import math
import os
import struct
import tempfile
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps
from pillow_heif import register_heif_opener

from wcp.common import InputError, advance, limits
from wcp.data.images import bit_depth
from wcp.data.images.bit_depth import Levels
from wcp.storage.cache import cache_folder

_JPEG = (".jpg", ".jpeg", ".jfif")
SUFFIXES = (*_JPEG, ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".avif", ".heic", ".heif")
# Pillow knows more formats, but opens some, such as EPS, by running another program.
_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "HEIF")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# Pillow and the other decoders raise any of these for a damaged file.
_DECODING_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    TypeError,
    LookupError,
    RuntimeError,
    EOFError,
    ArithmeticError,
    struct.error,
    Image.DecompressionBombError,
)
# In RGBX the fourth band is data, and not transparency.
_MODE_BY_CHANNELS = {1: "L", 3: "RGB", 4: "RGBX"}
# More pixels than this are kept in a temporary file.
_IN_MEMORY_BYTES = 2 << 30
# Lower images spend their time in Python, where threads only get in each other's way.
_MIN_THREADED_HEIGHT = 49
# Progress is reported after this many images.
_BATCH_SIZE = 256

# A shape is the rows, the columns and the channels.
Shape = tuple[int, int, int]

register_heif_opener()


@dataclass(frozen=True)
class Decoding:
    """The way in which a model's images become bytes. It is fixed in training.

    Attributes
    ----------
    levels : list of float or None
        The black and the white of images that are deeper than 8 bits.
    by_pillow : bool
        Whether to take what Pillow alone makes of an image, as runs of format 1 did.
    """

    levels: Levels | None = None
    by_pillow: bool = False

    @classmethod
    def fit(cls, cells: Collection[Any]) -> "Decoding":
        """Choose the levels from a sample of the images."""
        return cls(levels=bit_depth.fit_levels(_deep_images(_sample(cells, 256))))


@dataclass(frozen=True)
class Framing:
    """The way in which an image is brought to a size.

    Attributes
    ----------
    squeezed : bool
        Whether its aspect ratio gives way. Otherwise its centre is cropped.
    resample : int
        Pillow's resampling filter.
    """

    squeezed: bool = False
    resample: int = Image.Resampling.BICUBIC

    def __call__(self, image: Image.Image, size: tuple[int, int]) -> Image.Image:
        if self.squeezed:
            return image.resize(size, self.resample)
        return ImageOps.fit(image, size, self.resample)

    def __str__(self) -> str:
        way = "scaled by Image.resize" if self.squeezed else "cut and scaled by ImageOps.fit"
        return f"{way}, {Image.Resampling(self.resample).name.lower()}"


class DecodedImages(NamedTuple):
    """The pixels of a column of images, and the reason for each row that could not be read."""

    pixels: np.ndarray
    unreadable: dict[int, str]


_DEFAULT_DECODING = Decoding()
CENTRED = Framing()


def is_image(cell: Any) -> bool:
    """Tell whether a cell is an image: a path, bytes, pixels, or the Hub's {bytes, path}."""
    if isinstance(cell, str | os.PathLike):
        return str(cell).strip().lower().endswith(SUFFIXES)
    if isinstance(cell, Mapping):
        return "bytes" in cell
    if isinstance(cell, np.ndarray):
        return cell.ndim > 1
    return isinstance(cell, bytes | Image.Image)


def open_image(
    cell: Any, at_least: int | None = None, decoding: Decoding = _DEFAULT_DECODING
) -> Image.Image:
    """Load an image upright, in the mode L, RGB or RGBX.

    Parameters
    ----------
    cell : object
        Anything for which `is_image` holds.
    at_least : int or None
        The side that the caller needs. A huge JPEG is decoded smaller, but with ample pixels.
    decoding : Decoding
        How deep images become bytes.

    Raises
    ------
    InputError
        If the image cannot be read. The message gives only the cause, since the caller knows
        better what to call the row.
    """
    try:
        return _load(cell, at_least, decoding)
    except Image.UnidentifiedImageError as error:
        raise InputError("not an image in a known format") from error
    except _DECODING_ERRORS as error:
        raise InputError(str(error)) from error


def _load(cell: Any, at_least: int | None, decoding: Decoding) -> Image.Image:
    source = _source_of(cell)
    image = _open_with_pillow(source) if decoding.by_pillow else _open(source)
    if isinstance(image, np.ndarray):
        return _from_values(image, decoding.levels)
    if at_least and image is not cell:
        image.draft(mode=None, size=(2 * at_least, 2 * at_least))
    image.load()
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if bit_depth.is_deep(image):  # Pillow's own conversion would clip these.
        values = np.asarray(image, dtype=np.float32)
        white = 1 if image.mode == "F" and values.max() <= 1 else 65535
        return _from_values(values, levels=[0, white])
    if image.has_transparency_data:
        white_page = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white_page, image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _source_of(cell: Any) -> Any:
    """Take the bytes or the path out of the Hub's {bytes, path}."""
    if isinstance(cell, Mapping):
        return cell.get("bytes") or cell.get("path")
    return cell


def _open(source: Any) -> Image.Image | np.ndarray:
    """Give Pillow's image, not yet loaded, or the stored values if Pillow would misread them."""
    if isinstance(source, np.ndarray):
        return source
    try:
        image = _open_with_pillow(source)
    except Image.UnidentifiedImageError:
        if not _is_tiff(source):
            raise
        return bit_depth.tiff_values(source)
    values = bit_depth.stored_values(image, source)
    return image if values is None else values


def _is_tiff(source: bytes | str | os.PathLike) -> bool:
    if isinstance(source, bytes):
        return source.startswith(_TIFF_SIGNATURES)
    with Path(source).open("rb") as file:
        return file.read(4) in _TIFF_SIGNATURES


def _open_with_pillow(source: Any) -> Image.Image:
    if isinstance(source, np.ndarray):
        has_one_channel = source.shape[2:] == (1,)
        return Image.fromarray(source[..., 0] if has_one_channel else source)
    if isinstance(source, bytes | str | os.PathLike):
        Image.init()
        formats = [name for name in _FORMATS if name in Image.OPEN]
        file = io.BytesIO(source) if isinstance(source, bytes) else source
        source = Image.open(file, formats=formats)
    if not isinstance(source, Image.Image):
        raise InputError("there is no image in this row")
    limits.refuse_beyond(limits.IMAGE_PIXELS, source.width * source.height, "pixels")
    return source


def _from_values(values: np.ndarray, levels: Levels | None) -> Image.Image:
    """Make an 8-bit image of the first four bands of `values`."""
    values = np.atleast_3d(values)[..., :4]
    if values.dtype != np.uint8:
        values = bit_depth.as_bytes(values, levels or bit_depth.usual_levels(values))
    if values.shape[2] == 2:  # No mode has two bands of data, so an empty third is added.
        values = np.pad(values, ((0, 0), (0, 0), (0, 1)))
    rows, columns, channels = values.shape
    return Image.frombytes(_MODE_BY_CHANNELS[channels], (columns, rows), values.tobytes())


def _deep_images(cells: list) -> Iterator[np.ndarray]:
    """Yield the values of those images that can be read and are deeper than 8 bits."""
    for cell in cells:
        with suppress(*_DECODING_ERRORS), warnings.catch_warnings(action="ignore"):
            values = _open(_source_of(cell))
            if isinstance(values, np.ndarray) and values.dtype != np.uint8:
                yield values


def _sample(cells: Collection[Any], count: int) -> list:
    """Draw a fixed random sample. An even stride could meet only one of classes that take turns."""
    cells = list(cells)
    indices = np.random.default_rng(0).permutation(len(cells))[:count]
    return [cells[index] for index in indices]


def digest(cell: Any) -> bytes:
    """Hash the image's content. If it cannot be read, give its name."""
    source = _source_of(cell)
    try:
        if isinstance(source, str | os.PathLike):
            with Path(source).open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
        content = source if isinstance(source, bytes) else _pixel_bytes(source)
    except _DECODING_ERRORS:
        return repr(source).encode()
    return hashlib.sha256(content).digest()


def _pixel_bytes(source: Any) -> bytes:
    """Serialise an image that is held in memory, with its shape and its type."""
    image = _open(source)
    values = image if isinstance(image, np.ndarray) else np.asarray(open_image(image))
    return repr((values.shape, values.dtype)).encode() + values.tobytes()


def common_shape(cells: Collection[Any]) -> Shape:
    """Give the median size of a sample of the images, and the most channels that any has."""
    sizes = []
    channels = 1
    problem = ""
    for cell in _sample([cell for cell in cells if is_image(cell)], 32):
        try:
            with warnings.catch_warnings(action="ignore"):
                image = _load(cell, at_least=256, decoding=_DEFAULT_DECODING)
        except _DECODING_ERRORS as error:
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
    decoding: Decoding = _DEFAULT_DECODING,
    quiet: bool = False,
    framing: Framing = CENTRED,
) -> DecodedImages:
    """Decode a column of images into one array.

    Parameters
    ----------
    cells : collection
        The images, in any form for which `is_image` holds.
    shape : sequence of int
        The rows, columns and channels to which each is brought.
    decoding : Decoding
        How deep images become bytes.
    quiet : bool
        Whether to report no progress.
    framing : Framing
        How an image of another size is brought to `shape`.

    Returns
    -------
    DecodedImages
        Its pixels are uint8 of shape (images, *shape). An unreadable image is all zeros.
    """
    cells = list(cells)
    height, width, channels = shape
    pixels = _allocate((len(cells), *shape))
    unreadable: dict[int, str] = {}

    def decode(row: int) -> None:
        try:
            image = open_image(cells[row], at_least=max(shape), decoding=decoding)
            if len(image.getbands()) != channels:
                image = image.convert(_MODE_BY_CHANNELS[channels])
            if image.size != (width, height):
                image = framing(image, (width, height))
            pixels[row] = np.frombuffer(image.tobytes(), np.uint8).reshape(shape)
        except _DECODING_ERRORS as error:
            unreadable[row] = str(error)

    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(os.cpu_count()) as threads:
        apply = threads.map if height >= _MIN_THREADED_HEIGHT else map
        for start in range(0, len(cells), _BATCH_SIZE):
            stop = min(start + _BATCH_SIZE, len(cells))
            list(apply(decode, range(start, stop)))
            if not quiet:
                advance("reading images", stop, len(cells))
    return DecodedImages(pixels, dict(sorted(unreadable.items())))


def _allocate(shape: tuple[int, ...]) -> np.ndarray:
    """Make an array of zero bytes, mapped to a temporary file if it is large."""
    size = math.prod(shape)
    if size > _IN_MEMORY_BYTES:
        # The map outlives the nameless file, and the system frees the space when the run ends.
        with suppress(OSError), tempfile.TemporaryFile(dir=cache_folder()) as file:
            # Unless the space is reserved now, a full disk kills the process with no message.
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size)
            return np.memmap(file, dtype=np.uint8, mode="w+", shape=shape)
    return np.zeros(shape, np.uint8)

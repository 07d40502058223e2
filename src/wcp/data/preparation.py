"""The user's X as the tensors that a model reads, the same way at training and ever after."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor

from wcp import limits
from wcp.data import images
from wcp.data.augment import ImageViews, noisy_rows
from wcp.data.columns import column_kinds, find_column
from wcp.data.embedding import texts_of
from wcp.data.features import Column, describe_columns, featurize
from wcp.errors import InputError
from wcp.models.encoders import EncoderName, ImageEncoder, TextEncoder, load_encoder
from wcp.progress import log
from wcp.recipes.defaults import IMAGE_ENCODER, TEXT_ENCODER, THUMBNAIL_SIDE

FROM_SCRATCH = "none"

Examples = pd.DataFrame | np.ndarray


def as_examples(X: Any) -> Examples:
    """A DataFrame, or a checked array of two axes or more."""
    if isinstance(X, pd.Series):
        X = X.to_frame("input" if X.name is None else X.name)
    elif isinstance(X, Tensor):
        X = X.detach().cpu().numpy()
    elif isinstance(X, str):
        raise InputError("X must be the data itself. For a file, use `X, y = wcp.read(path)`.")
    elif _is_list_of_items(X):
        X = pd.DataFrame({"input": pd.Series(list(X), dtype=object)})
    elif isinstance(X, list) and X and isinstance(X[0], Mapping):
        X = pd.DataFrame(X)
    if isinstance(X, pd.DataFrame):
        if X.empty:
            raise InputError(f"The data is empty: its shape is {X.shape}.")
        if not X.columns.is_unique:
            raise InputError(f"Two columns are called {X.columns[X.columns.duplicated()][0]!r}.")
        return X
    from sklearn.utils import check_array

    if hasattr(X, "toarray"):
        limits.refuse_beyond(
            limits.COLUMNS, X.shape[-1], "columns", "Reduce them first, as with TruncatedSVD."
        )
        limits.refuse_beyond(limits.CELLS, int(np.prod(X.shape)), "feature values")
        X = X.toarray()
    return check_array(X, dtype=None, ensure_all_finite=False, allow_nd=True, input_name="X")


def _is_list_of_items(X: Any) -> bool:
    """Whether X lists texts or images, one per example. Arrays of one shape stack instead."""
    if not isinstance(X, list | tuple | np.ndarray) or getattr(X, "ndim", 1) != 1:
        return False
    first = next((item for item in X if item is not None), None)
    if isinstance(first, np.ndarray):
        return first.ndim > 1 and len({np.shape(item) for item in X}) > 1
    return isinstance(first, str | Image.Image) or images.is_image(first)


def stacked(first: Examples, second: Examples) -> Examples:
    """The rows of both, under the columns of the first."""
    if isinstance(first, np.ndarray):
        return np.concatenate([first, np.asarray(second)])
    second = pd.DataFrame(
        second, columns=None if isinstance(second, pd.DataFrame) else first.columns
    )
    matched = [find_column(name, second.columns) for name in first.columns]
    return pd.concat([first, second[matched].set_axis(first.columns, axis=1)], ignore_index=True)


@dataclass
class Preparation:
    """`kind` says what the model reads: features, pixels, an encoder's tokens, or X as it is."""

    kind: Literal["features", "pixels", "tokens", "raw"]
    names: list[str]  # of X's columns, or their places
    named: bool
    columns: list[Column]  # those that are used
    shape: list[int]  # of one stored image, or one raw example
    levels: list[float] | None  # the black and white of image arrays that are not bytes

    @classmethod
    def plan(
        cls,
        X: Examples,
        ignore: Collection[str] = (),
        encoder: str | None = None,
        finetune: bool = False,
        own_model: bool = False,
    ) -> "Preparation":
        is_array = isinstance(X, np.ndarray)
        is_pixels = is_array and X.ndim > 2
        if (
            own_model
            and is_array
            and X.dtype.kind in "fiu"
            and not (is_pixels and X.dtype == np.uint8)
        ):
            return cls("raw", [], False, [], list(X.shape[1:]), None)
        named = not is_array and all(isinstance(name, str) for name in X.columns)
        levels = _levels(X) if is_pixels else None
        table = _as_table(X, levels)
        limits.refuse_beyond(limits.COLUMNS, table.shape[1], "columns")
        kinds = column_kinds(table, [str(name) for name in ignore], named)
        pictures = [name for name, kind in kinds.items() if kind == "image"]
        shape = images.common_shape(table[pictures[0]]) if pictures else (0, 0, 0)

        def planned(kind: Any, columns: list[Column], shape: Collection[int] = ()) -> "Preparation":
            unused = [name for name in kinds if name not in {column.name for column in columns}]
            if unused:
                log.warning(f"Learning from {columns[0].name!r} alone; set aside {unused}.")
            return cls(kind, list(table.columns), named, columns, list(shape), levels)

        small = max(shape) <= THUMBNAIL_SIDE
        by_default = encoder is None and not finetune and (small or own_model)
        if pictures and (encoder == FROM_SCRATCH or by_default):
            shape = shape if small else (THUMBNAIL_SIDE, THUMBNAIL_SIDE, shape[2])
            return planned("pixels", [Column(pictures[0], "image")], shape)
        encoders = _encoders(set(kinds.values()) & {"text", "image"}, encoder)
        if not finetune:
            columns = describe_columns(table, kinds, encoders)
            return cls("features", list(table.columns), named, columns, [], levels)
        if not encoders:
            raise InputError("There is no text or image column whose encoder could be fine-tuned.")
        name = next(name for name, kind in kinds.items() if kind in encoders)
        column = Column(name, kinds[name], encoder=encoders[kinds[name]])
        loaded = load_encoder(encoders[kinds[name]])
        if isinstance(loaded, ImageEncoder):
            return planned("pixels", [column], loaded.shape)
        return planned("tokens", [column])

    def table(self, X: Examples) -> pd.DataFrame:
        """X's used columns, under the names that they had in training."""
        table = _as_table(X, self.levels)
        by_name = (
            isinstance(X, pd.DataFrame)
            and self.named
            and not (table.shape[1] == 1 and "input" in (*table, *self.names))
        )
        if by_name:
            exact = set(table.columns)
            found = {
                c.name if c.name in exact else find_column(c.name, table.columns): c.name
                for c in self.columns
            }
            return table[list(found)].rename(columns=found)
        if table.shape[1] == len(self.columns) != len(self.names) and self.named:
            return table.set_axis([column.name for column in self.columns], axis=1)
        if table.shape[1] != len(self.names):
            raise InputError(
                f"X has {table.shape[1]} features, but WCPClassifier is expecting "
                f"{len(self.names)} features as input."
            )
        return table.set_axis(self.names, axis=1)

    def __call__(self, X: Examples, device: torch.device) -> tuple[Tensor, dict[int, str]]:
        """The stored form of each example, and why the image in any row could not be read."""
        if self.kind == "raw":
            values = torch.tensor(np.asarray(X, dtype=np.float32))
            if list(values.shape[1:]) != self.shape or not values.isfinite().all():
                raise InputError(f"Your model takes finite inputs of shape {tuple(self.shape)}.")
            return values, {}
        table = self.table(X)
        if self.kind == "features":
            return featurize(table, self.columns, device)
        cells = table[self.columns[0].name]
        if self.kind == "tokens":
            return self._text_encoder().tokenize(texts_of(cells)), {}
        rows, columns, channels = self.shape
        pixels, unreadable = images.decode_all(cells, (rows, columns, channels))
        return torch.from_numpy(pixels), unreadable

    def view(self, flip: bool = False) -> Any:
        """The function from stored rows to a model's inputs, plain or augmented."""
        if self.kind == "pixels":
            return ImageViews(shift=round(min(self.shape[:2]) / 12), flip=flip)
        return self._text_encoder().view if self.kind == "tokens" else noisy_rows

    def _text_encoder(self) -> TextEncoder:
        encoder = load_encoder(self.columns[0].encoder)
        assert isinstance(encoder, TextEncoder)
        return encoder

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Preparation":
        return cls(**{**fields, "columns": [Column.from_json(c) for c in fields["columns"]]})


def _encoders(needed: Collection[str], chosen: str | None) -> dict[str, EncoderName]:
    encoders = {}
    if chosen == FROM_SCRATCH and needed:
        raise InputError("Text needs a pretrained encoder; only images can be learnt from scratch.")
    if chosen not in (None, FROM_SCRATCH):
        name = EncoderName.resolve(str(chosen))
        if name.kind not in needed:
            raise InputError(f"{chosen} encodes {name.kind}s, and the data has no such column.")
        encoders[name.kind] = name
    for kind, default in (("text", TEXT_ENCODER), ("image", IMAGE_ENCODER)):
        if kind in needed and kind not in encoders:
            encoders[kind] = EncoderName.resolve(default)
    return encoders


def _levels(pixels: np.ndarray) -> list[float] | None:
    if pixels.dtype == np.uint8:
        return None
    return [min(0.0, float(pixels.min())), float(pixels.max())]


def _as_table(X: Examples, levels: list[float] | None) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        return X.reset_index(drop=True).rename(columns=str)
    if X.ndim == 2:
        return pd.DataFrame(X, copy=False).rename(columns=str)
    if X.ndim == 4 and X.shape[3] not in (1, 3, 4):
        X = X.transpose(0, 2, 3, 1)
    if X.ndim > 4 or X.shape[3:] not in ((), (1,), (3,), (4,)):
        raise InputError(
            "An array of images must be [image, row, column], with 1, 3 or 4 channels."
        )
    if X.dtype != np.uint8:
        black, white = levels or (0, 1 if X.max() <= 1 else 255)
        if not np.isfinite(X).all():
            raise InputError("The images hold NaN or infinite values.")
        X = (
            ((X - np.float32(black)) * (255 / ((white - black) or 1)))
            .round()
            .clip(0, 255)
            .astype(np.uint8)
        )
    return pd.DataFrame({"input": pd.Series(list(X), dtype=object)})

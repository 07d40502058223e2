"""The user's X as the tensors that a model reads, the same way at training and ever after."""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from wcp.common import limits
from wcp.common.errors import InputError
from wcp.common.progress import log
from wcp.io import images
from wcp.io.examples import LONE_COLUMN, Examples, as_table, pixel_levels
from wcp.modalities.augment import ImageViews, noisy_rows
from wcp.modalities.column_kinds import Kind, aligned, column_kinds
from wcp.modalities.defaults import ENCODERS, THUMBNAIL_SIDE
from wcp.modalities.embedding import texts_of
from wcp.modalities.features import Column, describe_columns, featurize
from wcp.networks.encoders import EncoderName, ImageEncoder, TextEncoder, load_encoder

FROM_SCRATCH = "none"


class Prepared(NamedTuple):
    inputs: Tensor  # one for every row of X
    readable: np.ndarray  # the rows, apart from those whose image could not be read


@dataclass
class Preparation:
    """`kind` says what the model reads: features, pixels, an encoder's tokens, or X as it is."""

    kind: Literal["features", "pixels", "tokens", "raw"]
    names: list[str] = field(default_factory=list)  # of X's columns, or their places
    named: bool = False
    columns: list[Column] = field(default_factory=list)  # those that are used
    shape: list[int] = field(default_factory=list)  # of one stored image, or one raw example
    levels: list[float] | None = None

    @classmethod
    def plan(
        cls,
        X: Examples,
        ignore: Collection[str] = (),
        encoder: str | None = None,
        finetune: bool = False,
        own_model: bool = False,
    ) -> "Preparation":
        if own_model and _is_numeric_array(X):
            return cls("raw", shape=list(X.shape[1:]))
        named = isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns)
        levels = pixel_levels(X)
        table = as_table(X, levels)
        limits.refuse_beyond(limits.COLUMNS, table.shape[1], "columns")
        kinds = column_kinds(table, [str(name) for name in ignore], named)
        plan = cls("features", list(table.columns), named, levels=levels)

        if picture := next((name for name, kind in kinds.items() if kind == "image"), None):
            shape = images.common_shape(table[picture])
            small = max(shape) <= THUMBNAIL_SIDE
            if encoder == FROM_SCRATCH or (not encoder and not finetune and (small or own_model)):
                shape = shape if small else (THUMBNAIL_SIDE, THUMBNAIL_SIDE, shape[2])
                column = _alone(Column(picture, "image"), kinds)
                return replace(plan, kind="pixels", columns=[column], shape=list(shape))
        encoders = _encoders(set(kinds.values()) & set(ENCODERS), encoder)
        if not finetune:
            return replace(plan, columns=describe_columns(table, kinds, encoders))

        if not encoders:
            raise InputError("There is no text or image column whose encoder could be fine-tuned.")
        name, kind = next(item for item in kinds.items() if item[1] in encoders)
        column = _alone(Column(name, kind, encoder=encoders[kind]), kinds)
        loaded = load_encoder(encoders[kind])
        if isinstance(loaded, ImageEncoder):
            return replace(plan, kind="pixels", columns=[column], shape=list(loaded.shape))
        return replace(plan, kind="tokens", columns=[column])

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Preparation":
        return cls(**{**fields, "columns": [Column.from_json(c) for c in fields["columns"]]})

    def table(self, X: Examples) -> pd.DataFrame:
        """X's columns, under the names that they had in training."""
        table, used = as_table(X, self.levels), [column.name for column in self.columns]
        if used == [LONE_COLUMN] and table.shape[1] > 1:
            # Trained on a plain list or a folder, and now given a table: which column is meant?
            kinds = column_kinds(table, (), named=True)
            table = table[[name for name in kinds if kinds[name] == self.columns[0].kind]]
        if table.shape[1] == len(used) == 1 and LONE_COLUMN in (*table, *used):
            return table.set_axis(used, axis=1)
        if self.named and isinstance(X, pd.DataFrame) and isinstance(X.columns[0], str):
            return aligned(table, used)
        if table.shape[1] != len(self.names):
            raise InputError(
                f"X has {table.shape[1]} features, but WCPClassifier is expecting "
                f"{len(self.names)} features as input."
            )
        return table.set_axis(self.names, axis=1)

    def __call__(self, X: Examples, device: torch.device) -> Prepared:
        if self.kind == "raw":
            values = torch.tensor(np.asarray(X, dtype=np.float32))
            if list(values.shape[1:]) != self.shape or not values.isfinite().all():
                raise InputError(f"Your model takes finite inputs of shape {tuple(self.shape)}.")
            return Prepared(values, np.arange(len(X)))
        table = self.table(X)
        first = table[self.columns[0].name]
        if self.kind == "features":
            inputs, unreadable = featurize(table, self.columns, device)
        elif self.kind == "tokens":
            inputs, unreadable = self._text_encoder().tokenize(texts_of(first)), {}
        else:
            pixels, unreadable = images.decode_all(first, self.shape)
            inputs = torch.from_numpy(pixels)
        for row, reason in unreadable.items():
            cell = table[next(c.name for c in self.columns if c.kind == "image")][row]
            name = cell if isinstance(cell, str | os.PathLike) else f"in row {row + 1}"
            log.warning(f"Skipped the image {name}: {reason}.")
        return Prepared(inputs, np.delete(np.arange(len(X)), list(unreadable)))

    def view(self, flip: bool = False) -> Callable[[Tensor, str], Tensor]:
        """The function from stored rows to a model's inputs, plain or augmented."""
        if self.kind == "pixels":
            return ImageViews(shift=round(min(self.shape[:2]) / 12), flip=flip)
        return self._text_encoder().view if self.kind == "tokens" else noisy_rows

    def _text_encoder(self) -> TextEncoder:
        encoder = load_encoder(self.columns[0].encoder)
        assert isinstance(encoder, TextEncoder)
        return encoder


def _is_numeric_array(X: Examples) -> bool:
    """Bytes in three axes or more are images, and not plain numbers."""
    if not isinstance(X, np.ndarray):
        return False
    return X.dtype.kind in "fiu" and not (X.ndim > 2 and X.dtype == np.uint8)


def _alone(column: Column, kinds: Mapping[str, Kind]) -> Column:
    if others := [name for name in kinds if name != column.name]:
        log.warning(f"Learning from {column.name!r} alone; set aside {others}.")
    return column


def _encoders(needed: Collection[str], chosen: str | None) -> dict[str, EncoderName]:
    encoders = {}
    if chosen == FROM_SCRATCH and needed:
        raise InputError("Text needs a pretrained encoder; only images can be learnt from scratch.")
    if chosen and chosen != FROM_SCRATCH:
        name = EncoderName.resolve(str(chosen))
        if name.kind not in needed:
            raise InputError(f"{chosen} encodes {name.kind}s, and the data has no such column.")
        encoders[name.kind] = name
    return {kind: encoders.get(kind) or EncoderName.resolve(ENCODERS[kind]) for kind in needed}

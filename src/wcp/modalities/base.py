"""What every kind of input is: fitted once, and from then on a function of one row."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from wcp.common import InputError, limits, log
from wcp.data.examples import LONE_COLUMN, Examples, aligned, as_table, is_named
from wcp.data.images.decoding import CENTRED, Decoding, Framing, digest
from wcp.data.parsing.cells import sample
from wcp.encoders import NGRAM_FEATURES, EncoderName, ImageEncoder, load_encoder
from wcp.encoders.hub import folder_of
from wcp.modalities import defaults
from wcp.modalities.augment import noisy_rows
from wcp.modalities.blocks import FeatureBlocks, NameEmbeddings
from wcp.modalities.columns.base import Column
from wcp.modalities.columns.detection import Kind, column_kinds
from wcp.modalities.embedding import texts_of
from wcp.modalities.languages import are_english
from wcp.training.batches import View
from wcp.training.recipe import Recipe

FROM_SCRATCH = "none"
Inputs = tuple[Tensor, dict[int, str]]  # one a row, and why any row's image could not be read


@dataclass
class Request:
    """The examples to fit a modality to, and what the user asked for."""

    examples: Examples
    ignore: Collection[str] = ()
    encoder: str | None = None
    finetune: bool = False
    own_model: bool = False
    frozen: bool = False  # whether even small images go through an encoder

    @cached_property
    def levels(self) -> list[float] | None:
        """The black and the white of an array of images."""
        return Decoding.fit(self.examples).levels if self.examples.ndim > 2 else None

    @cached_property
    def table(self) -> pd.DataFrame:
        return as_table(self.examples, self.levels)

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        limits.refuse_beyond(limits.COLUMNS, self.table.shape[1], "columns")
        return column_kinds(self.table, list(map(str, self.ignore)), is_named(self.examples))

    @cached_property
    def encoders(self) -> dict[str, EncoderName]:
        """One for each kind of column that needs it."""
        needed, chosen = set(self.kinds.values()) & set(defaults.ENCODERS), {}
        if self.encoder == FROM_SCRATCH and needed:
            raise InputError("Text needs a pretrained encoder; only images can do without.")
        if self.encoder and self.encoder != FROM_SCRATCH:
            name = EncoderName.resolve(str(self.encoder))
            if name.kind not in needed:
                raise InputError(f"{self.encoder} encodes {name.kind}s, and the data has none.")
            chosen[name.kind] = name
        return {kind: chosen.get(kind) or self._default_encoder(kind) for kind in needed}

    def _default_encoder(self, kind: str) -> EncoderName:
        name = EncoderName.resolve(defaults.ENCODERS[kind])
        if kind == "text":
            columns = (self.table[column] for column, k in self.kinds.items() if k == kind)
            words = set(
                (folder_of(name.name, name.revision) / "vocab.txt").read_text("utf-8").split()
            )
            if not all(are_english(texts_of(sample(texts, 500)), words) for texts in columns):
                log.info("Many of the texts are not in English.")
                name = EncoderName.resolve(defaults.MULTILINGUAL)
        log.info(f"Reading {kind}s with {name.name}.")
        return name

    def first(self, *kinds: str) -> str | None:
        return next((name for name, kind in self.kinds.items() if kind in kinds), None)

    def alone(self, name: str, encoder: EncoderName | None = None) -> list[Column]:
        if others := [other for other in self.kinds if other != name]:
            log.warning(f"Learning from {name!r} alone; set aside {others}.")
        return [self.column(name, encoder)]

    def column(self, name: str, encoder: EncoderName | None) -> Column:
        column = Column(name, self.kinds[name], encoder=encoder)
        if column.kind == "image":
            column.levels = self.levels or Decoding.fit(self.table[name].dropna()).levels
        return column


class Port(NamedTuple):
    """An input of an exported model. The `stage`s' outputs, side by side, are the blend's input."""

    name: str
    example: Tensor
    facts: dict[str, Any]  # for whoever has to fill it
    stage: nn.Module = nn.Identity()
    tokenizer: str | None = None  # a file's content
    spelling: nn.Module | None = None  # those of all ports are added up, and come last

    @classmethod
    def of_pixels(cls, column: Column, shape: Sequence[int], framing: Framing = CENTRED) -> "Port":
        rule = f"Rows, columns, channels. Upright, then {framing}."
        return cls("pixels", torch.zeros(2, *shape).byte(), {"column": column.name, "rule": rule})

    @classmethod
    def of_encoder(cls, column: Column, longest: int | None = None) -> "Port":
        encoder = load_encoder(column.encoder)
        if isinstance(encoder, ImageEncoder):
            return cls.of_pixels(column, encoder.shape, encoder.framing)
        # Longer than two windows, or the exporter would take their number for fixed.
        example = encoder.tokenize(["An example. " * encoder.window, "Another."]).long()
        longest = longest or encoder.longest
        facts = {"column": column.name, "shape": ["batch", f"up to {longest}"]}
        return cls("tokens", example, facts, tokenizer=encoder.portable_tokenizer(longest))


@dataclass
class Modality:
    """Write `fit`, `read` and `ports`. The rest suits vectors unless it is overridden."""

    kind: ClassVar[str]
    names: list[str] = field(default_factory=list)  # of all the examples' columns, or their places
    named: bool = False
    columns: list[Column] = field(default_factory=list)  # those that are used
    shape: list[int] = field(default_factory=list)  # of one stored image or array
    levels: list[float] | None = None

    @classmethod
    def fit(cls, request: Request) -> Self | None:
        """None if the request is for another modality."""
        raise NotImplementedError

    def read(self, table: pd.DataFrame, device: torch.device) -> Inputs:
        """They stay on the CPU, whichever `device` does the work."""
        raise NotImplementedError

    def ports(self) -> Iterator[Port]:
        raise NotImplementedError

    def view(self, flip: bool = False) -> View:
        """The function from stored inputs to a model's, plain or augmented."""
        return noisy_rows

    def network(self, on_gpu: bool, seconds: float | None) -> dict[str, Any] | None:
        """The design of its one network, or None for a committee on vectors."""
        return None

    def recipe(self, rows: int, on_gpu: bool, own_model: bool) -> Recipe:
        """How to train one network."""
        return defaults.scaled(defaults.OWN_MODEL, rows)

    def naming(self, descriptions: list[str], device: torch.device) -> NameEmbeddings | None:
        """None unless words can be compared with its rows."""
        return None

    @property
    def most_unlabeled(self) -> int | None:
        """How many unlabeled rows a fit reads."""
        return min((defaults.MOST_ENCODED[c.kind] for c in self.columns if c.encoder), default=None)

    def points(self, inputs: Tensor) -> Tensor:
        """Rough coordinates, in which near means alike, before anything has been learnt."""
        return inputs.flatten(1).float()

    def fingerprints(self, examples: Examples) -> np.ndarray:
        """A number for each row, from the cells that are used."""
        table = self.table(examples)[[column.name for column in self.columns]]
        readers = {"image": digest, "vector": lambda cell: np.asarray(cell).tobytes()}
        cells = {
            column.name: table[column.name].map(readers[column.kind], na_action="ignore")
            for column in self.columns
            if column.kind in readers
        }
        return pd.util.hash_pandas_object(table.assign(**cells), index=False).to_numpy()

    def features_by_column(self, width: int) -> dict[str, list[int]]:
        """The places of each column's features among the `width` of an input, if it has any."""
        return {}

    def blocks(self, width: int) -> FeatureBlocks:
        """Divide the `width` features of an input into their blocks."""
        dense = width - NGRAM_FEATURES * any(column.spelled for column in self.columns)
        return FeatureBlocks(
            slice(0, self.plain_width), slice(self.plain_width, dense), slice(dense, width)
        )

    @property
    def quantities(self) -> int:
        """How many numbers and categorical columns a row has."""
        return sum(len(c.scales) + bool(c.categories) for c in self.columns)

    @property
    def plain_width(self) -> int:
        """How many features come before the embeddings."""
        numbers = sum(1 + scale.flags_missing for c in self.columns for scale in c.scales)
        return numbers + sum(len(c.categories) for c in self.columns)

    @classmethod
    def of(cls, request: Request, columns: list[Column], shape: Sequence[int] = ()) -> Self:
        names = list(request.table.columns)
        return cls(names, is_named(request.examples), columns, list(shape), request.levels)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls(**{**fields, "columns": [Column.from_json(c) for c in fields["columns"]]})

    def table(self, examples: Examples) -> pd.DataFrame:
        """The examples' columns, under the names that they had in training."""
        used = [column.name for column in self.columns]
        if self.named and list(getattr(examples, "columns", ())) == self.names == used:
            return cast(pd.DataFrame, examples).reset_index(drop=True)
        table = as_table(examples, self.levels)
        lone_vector = len(self.names) == 1 and self.columns[0].kind == "vector"
        if lone_vector and isinstance(examples, np.ndarray):
            return pd.DataFrame({used[0]: list(examples)})
        if used == [LONE_COLUMN] and table.shape[1] > 1:
            # Trained on a plain list or a folder, and now given a table: which column is meant?
            kinds = column_kinds(table, (), named=True)
            table = table[[name for name in kinds if kinds[name] == self.columns[0].kind]]
        if table.shape[1] == len(used) == 1 and LONE_COLUMN in (*table, *used):
            return table.set_axis(used, axis=1)
        if self.named and isinstance(getattr(examples, "columns", [0])[0], str):
            return aligned(table, used)
        if table.shape[1] != len(self.names):
            expected = f"wcp is expecting {len(self.names)} features as input"
            raise InputError(f"X has {table.shape[1]} features, but {expected}.")
        return table.set_axis(self.names, axis=1)

    def encode(self, examples: Examples, device: torch.device) -> tuple[Tensor, np.ndarray]:
        """The stored inputs of the rows that can be read, and those rows' places."""
        table = self.table(examples)
        inputs, unreadable = self.read(table, device)
        for row, reason in unreadable.items():
            cell = table[next(c.name for c in self.columns if c.kind == "image")][row]
            name = cell if isinstance(cell, str | os.PathLike) else f"in row {row + 1}"
            log.warning(f"Skipped the image {name}: {reason}.")
        rows = np.delete(np.arange(len(table)), list(unreadable))
        return inputs[torch.from_numpy(rows)] if unreadable else inputs, rows

"""A table of mixed columns as one matrix of features, with texts and photos frozen as vectors."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from wcp.common import InputError, limits
from wcp.data.parsing.numbers import decimal_mark
from wcp.encoders import NGRAM_FEATURES, load_char_ngrams, load_encoder
from wcp.modalities.base import Inputs, Modality
from wcp.modalities.blocks import FeatureBlocks, NameEmbeddings, NameFeatures
from wcp.modalities.columns import CodedColumn, EmbeddedColumn, FitContext, NumericColumn
from wcp.modalities.columns.numeric import require_finite
from wcp.modalities.columns.scale import Scale, keep_components_in_proportion
from wcp.modalities.embedding import embed, embed_names, embed_texts
from wcp.modalities.port import Port
from wcp.modalities.request import Request
from wcp.modalities.scaling import OneHot, Scaler

# The matrix is filled this many values at a time, so that no step copies a whole table.
_CHUNK_VALUES = 2_000_000

# This gives some of the features of a range of rows.
_ChunkReader = Callable[[slice], Tensor]


class Features(Modality):
    """Any table, as the features that `FeatureBlocks` describes."""

    kind = "columns"

    @classmethod
    def fit(cls, request: Request) -> Self:
        encoders = request.encoders
        if request.finetune:
            raise InputError("There is no text or image column whose encoder could be fine-tuned.")
        context = FitContext(
            decimal_mark=decimal_mark(request.table),
            levels=request.levels,
            char_ngrams=not request.own_model,
        )
        columns = [
            request.fit_column(name, encoders.get(kind), context)
            for name, kind in request.kinds.items()
        ]
        modality = cls.from_columns(request, columns)
        deviations = [value for column in modality._numeric for value in column.deviations]
        keep_components_in_proportion(modality._scales, np.array(deviations))
        return modality

    # A service predicts row by row, so whatever follows from the columns is worked out only once.

    @cached_property
    def _numeric(self) -> list[NumericColumn]:
        return [column for column in self.columns if isinstance(column, NumericColumn)]

    @cached_property
    def _coded(self) -> list[CodedColumn]:
        return [column for column in self.columns if isinstance(column, CodedColumn)]

    @cached_property
    def _embedded(self) -> list[EmbeddedColumn]:
        return [column for column in self.columns if isinstance(column, EmbeddedColumn)]

    @cached_property
    def _scales(self) -> list[Scale]:
        return [scale for column in self._numeric for scale in column.scales]

    @cached_property
    def _scaler(self) -> Scaler:
        return Scaler(self._scales)

    @cached_property
    def _one_hot(self) -> OneHot:
        return OneHot(self._coded)

    @cached_property
    def _plain_feature_columns(self) -> list[str]:
        """The column of each plain feature: the numbers, the flags for missing ones, the codes."""
        numbers = []
        flags = []
        for column in self._numeric:
            numbers += [column.name for _ in column.scales]
            flags += [column.name for scale in column.scales if scale.flags_missing]
        categories = [column.name for column in self._coded for _ in column.categories]
        return numbers + flags + categories

    @property
    def _plain_width(self) -> int:
        return len(self._plain_feature_columns)

    # Reading

    def read(self, table: pd.DataFrame, device: torch.device) -> Inputs:
        plain_readers = []
        if self._numeric:
            plain_readers.append(self._number_reader(table))
        if self._coded:
            plain_readers.append(self._code_reader(table))
        embeddings, failures = self._embed(table, device)

        width = self._plain_width + sum(block.shape[1] for block in embeddings)
        limits.refuse_beyond(limits.CELLS, len(table) * width, "feature values", "Use fewer rows.")
        features = torch.empty(len(table), width)
        chunk_rows = max(1, _CHUNK_VALUES // width)
        for start in range(0, len(table), chunk_rows):
            rows = slice(start, start + chunk_rows)
            parts = [read_chunk(rows) for read_chunk in plain_readers]
            parts += [block[rows] for block in embeddings]
            features[rows] = torch.cat(parts, dim=1)
        return Inputs(features, failures)

    def _number_reader(self, table: pd.DataFrame) -> _ChunkReader:
        dtypes = dict(table.dtypes.items())
        if any(column.needs_parsing(dtypes[column.name]) for column in self._numeric):
            return self._parsing_number_reader(table)
        # Columns that are numbers already are read a chunk at a time, and never copied whole.
        names = [column.name for column in self._numeric]

        def read_chunk(rows: slice) -> Tensor:
            numbers = _select(table, rows, names).to_numpy(np.float64, copy=True)
            require_finite(numbers, names, first_row=rows.start)
            return self._scaler(torch.from_numpy(numbers))

        return read_chunk

    def _parsing_number_reader(self, table: pd.DataFrame) -> _ChunkReader:
        columns = self._numeric
        if not all(column.has_fixed_format for column in columns):
            mark = decimal_mark(table)
            columns = [column.with_format_of(table[column.name], mark) for column in columns]
        parsed = [column.numbers(table[column.name]) for column in columns]

        def read_chunk(rows: slice) -> Tensor:
            numbers = np.concatenate([values[rows] for values in parsed], axis=1)
            return self._scaler(torch.from_numpy(numbers))

        return read_chunk

    def _code_reader(self, table: pd.DataFrame) -> _ChunkReader:
        parsed = [column.codes(table[column.name]) for column in self._coded]

        def read_chunk(rows: slice) -> Tensor:
            codes = np.stack([values[rows] for values in parsed], axis=1)
            return self._one_hot(torch.from_numpy(codes))

        return read_chunk

    def _embed(
        self, table: pd.DataFrame, device: torch.device
    ) -> tuple[list[Tensor], dict[int, str]]:
        """Give each column's vectors, then the sum of their n-grams, and the warnings by row."""
        blocks = []
        char_ngrams = []
        failures = {}
        for column in self._embedded:
            cells = table[column.name]
            if column.has_char_ngrams:
                vectors, ngrams = embed_texts(cells, column, device)
                assert ngrams is not None
                char_ngrams.append(ngrams)
            else:
                vectors, reasons = embed(cells, column, device)
                failures.update(column.describe_failures(cells, reasons))
            blocks.append(vectors)
        if char_ngrams:
            blocks.append(reduce(torch.add, char_ngrams))
        return blocks, failures

    # What the features mean

    def blocks(self, width: int) -> FeatureBlocks:
        has_char_ngrams = any(column.has_char_ngrams for column in self._embedded)
        dense_width = width - NGRAM_FEATURES if has_char_ngrams else width
        return FeatureBlocks(
            plain=slice(0, self._plain_width),
            embeddings=slice(self._plain_width, dense_width),
            char_ngrams=slice(dense_width, width),
        )

    @property
    def quantities(self) -> int:
        return len(self._scales) + len(self._coded)

    def points(self, inputs: Tensor) -> Tensor:
        return inputs[:, self.blocks(inputs.shape[1]).dense]

    def features_by_column(self, width: int) -> dict[str, list[int]]:
        indices = defaultdict(list)
        for index, name in enumerate(self._plain_feature_columns):
            indices[name].append(index)
        if self._embedded:
            # These share their n-grams, so they count as one.
            joint_name = " and ".join(column.name for column in self._embedded)
            indices[joint_name] += range(self._plain_width, width)
        return dict(sorted(indices.items()))

    def name_embeddings(
        self, descriptions: list[str], device: torch.device
    ) -> NameEmbeddings | None:
        names = embed_names(descriptions, self._embedded[0], device) if self._embedded else None
        if names is None:
            return None
        first_embedding = slice(self._plain_width, self._plain_width + names.vectors.shape[1])
        meaning = NameFeatures(names.vectors, first_embedding)
        if names.char_ngrams is None:
            return NameEmbeddings(meaning)
        last_block = slice(-NGRAM_FEATURES, None)
        return NameEmbeddings(meaning, NameFeatures(names.char_ngrams, last_block))

    # Export

    def ports(self) -> Iterator[Port]:
        if self._numeric:
            yield self._numbers_port()
        if self._coded:
            yield self._categories_port()
        for index, column in enumerate(self._embedded):
            yield _encoder_port(column, suffix=f"_{index}" if index else "")

    def _numbers_port(self) -> Port:
        names = [name for column in self._numeric for name in column.number_names]
        return Port(
            name="numbers",
            example=torch.zeros(2, len(names), dtype=torch.float64),
            facts={"columns": names, "missing": "NaN"},
            stage=Scaler(self._scales),
        )

    def _categories_port(self) -> Port:
        categories = {column.name: column.categories for column in self._coded}
        distinct_rules = dict.fromkeys(column.rule for column in self._coded)
        return Port(
            name="categories",
            example=torch.zeros(2, len(self._coded), dtype=torch.long),
            facts={"columns": categories, "rule": " ".join(distinct_rules)},
            stage=OneHot(self._coded),
        )


def _encoder_port(column: EmbeddedColumn, suffix: str) -> Port:
    encoder = load_encoder(column.encoder_name)
    port = Port.from_description(column.describe_port(encoder))
    char_ngrams = load_char_ngrams(column.encoder_name) if column.has_char_ngrams else None
    return port._replace(name=port.name + suffix, stage=encoder, char_ngrams=char_ngrams)


def _select(table: pd.DataFrame, rows: slice, names: list[str]) -> pd.DataFrame:
    """Select rows and columns. Each step is slow beside one row's prediction, so may be skipped."""
    if rows.stop - rows.start < len(table):
        table = table.iloc[rows]
    if names != list(table):
        table = table.take(table.columns.get_indexer(names), axis=1)
    return table

"""A table of mixed columns as one matrix of features, with texts and photos frozen as vectors."""

from collections.abc import Iterator
from functools import cached_property, reduce
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from wcp.common import InputError, limits
from wcp.data.parsing.numbers import decimal_mark
from wcp.encoders import (
    NGRAM_FEATURES,
    caption_vectors,
    load_char_ngrams,
    load_encoder,
    reads_captions,
)
from wcp.modalities.base import Inputs, Modality, Port, Request
from wcp.modalities.blocks import NameEmbeddings, NameFeatures
from wcp.modalities.columns.base import OneHot, Scaler, finite, keep_components_in_proportion
from wcp.modalities.embedding import embed

_CHUNK_CELLS = 2_000_000
_CATEGORY_RULE = (
    "The cell's place in its column's list, or -1. First normalise it (NFKC), trim it, drop a "
    'final full stop, lower its case and collapse its spaces; yes and no are "true" and "false", '
    'and a missing cell is "". If it is then over 200 characters, take its SHA-256 in hex.'
)


class Columns(Modality):
    kind = "columns"

    @classmethod
    def fit(cls, request: Request) -> Self:
        encoders, mark = request.encoders, decimal_mark(request.table)
        if request.finetune:
            raise InputError("There is no text or image column whose encoder could be fine-tuned.")
        columns = [request.column(name, encoders.get(kind)) for name, kind in request.kinds.items()]
        for column in columns:
            column.spelled = column.kind == "text" and not request.own_model
        deviations = [d for column in columns for d in column.fit(request.table[column.name], mark)]
        keep_components_in_proportion([s for c in columns for s in c.scales], np.array(deviations))
        return cls.of(request, columns)

    def read(self, table: pd.DataFrame, device: torch.device) -> Inputs:
        scaled = [column for column in self.columns if column.scales]
        coded = [column for column in self.columns if column.categories]
        names, kinds = [column.name for column in scaled], table.dtypes.items()
        # Columns that are numbers already are read a chunk at a time, and never copied whole.
        typed = {n for n, kind in kinds if isinstance(kind, np.dtype) and kind.kind in "fiub"}
        ready = all(column.kind == "number" and column.name in typed for column in scaled)
        if not ready and scaled[0].format is None:
            mark = decimal_mark(table)
            scaled = [column.formatted_like(table[column.name], mark) for column in scaled]
        parsed = [] if ready else [column.numbers(table[column.name]) for column in scaled]
        codes = [column.codes(table[column.name]) for column in coded]
        embedded = [(c, *embed(table[c.name], c, device)) for c in self.columns if c.encoder]
        vectors = [both[:, :-NGRAM_FEATURES] if c.spelled else both for c, both, _ in embedded]
        if spellings := [both[:, -NGRAM_FEATURES:] for c, both, _ in embedded if c.spelled]:
            vectors.append(reduce(torch.add, spellings))
        scaler, one_hot = self._stages

        def parts(rows: slice) -> Iterator[Tensor]:
            if parsed:
                yield scaler(torch.from_numpy(np.concatenate([part[rows] for part in parsed], 1)))
            elif scaled:
                values = _part(table, rows, names).to_numpy(np.float64, copy=True)
                yield scaler(torch.from_numpy(finite(values, names, rows.start)))
            if codes:
                yield one_hot(torch.from_numpy(np.stack([part[rows] for part in codes], 1)))
            yield from (part[rows] for part in vectors)

        width = self.plain_width + sum(part.shape[1] for part in vectors)
        limits.refuse_beyond(limits.CELLS, len(table) * width, "feature values", "Use fewer rows.")
        features, size = torch.empty(len(table), width), max(1, _CHUNK_CELLS // width)
        for start in range(0, len(table), size):
            features[start : start + size] = torch.cat(list(parts(slice(start, start + size))), 1)
        return features, {row: why for *_, failures in embedded for row, why in failures.items()}

    @cached_property
    def _stages(self) -> tuple[Scaler, OneHot]:
        return Scaler(self.columns), OneHot([c for c in self.columns if c.categories])

    def naming(self, descriptions: list[str], device: torch.device) -> NameEmbeddings | None:
        column = next((column for column in self.columns if column.encoder), None)
        if column is None or column.encoder is None:
            return None

        def meaning(vectors: Tensor) -> NameFeatures:
            return NameFeatures(
                vectors, slice(self.plain_width, self.plain_width + vectors.shape[1])
            )

        if column.kind == "text":
            both = embed(pd.Series(descriptions), column, device)[0]
            if column.spelled:
                last = slice(-NGRAM_FEATURES, None)
                return NameEmbeddings(
                    meaning(both[:, :-NGRAM_FEATURES]), NameFeatures(both[:, last], last)
                )
            return NameEmbeddings(meaning(both))
        if not reads_captions(column.encoder):
            return None
        captions = [f"a photo of {words}" for words in descriptions]
        return NameEmbeddings(meaning(caption_vectors(column.encoder, captions)))

    def points(self, inputs: Tensor) -> Tensor:
        return inputs[:, self.blocks(inputs.shape[1]).dense]

    def features_by_column(self, width: int) -> dict[str, list[int]]:
        scales = [(c.name, scale) for c in self.columns for scale in c.scales]
        owners = [name for name, _ in scales] + [name for name, s in scales if s.flags_missing]
        owners += [c.name for c in self.columns for _ in c.categories]
        embedded = [c.name for c in self.columns if c.encoder]
        owners += [" and ".join(embedded)] * (width - len(owners))
        return {
            name: list(places) for name, places in pd.Index(range(width)).groupby(owners).items()
        }

    def ports(self) -> Iterator[Port]:
        if numbers := [name for column in self.columns for name in column.number_names]:
            example = torch.zeros(2, len(numbers), dtype=torch.float64)
            facts: dict = {"columns": numbers, "missing": "NaN"}
            yield Port("numbers", example, facts, Scaler(self.columns))
        if coded := [column for column in self.columns if column.categories]:
            facts = {"columns": {c.name: c.categories for c in coded}, "rule": _CATEGORY_RULE}
            yield Port("categories", torch.zeros(2, len(coded)).long(), facts, OneHot(coded))
        for place, column in enumerate(column for column in self.columns if column.encoder):
            port = Port.of_encoder(column)
            name = port.name + (f"_{place}" if place else "")
            spelling = load_char_ngrams(column.encoder) if column.spelled else None
            yield port._replace(name=name, stage=load_encoder(column.encoder), spelling=spelling)


def _part(table: pd.DataFrame, rows: slice, names: list[str]) -> pd.DataFrame:
    table = table if rows.stop - rows.start >= len(table) else table.iloc[rows]
    return table if names == list(table) else table.take(table.columns.get_indexer(names), axis=1)

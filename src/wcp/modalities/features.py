"""A table of mixed columns as one matrix of features."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from wcp.common import limits
from wcp.common.errors import InputError
from wcp.io import cells
from wcp.modalities.column_kinds import Kind
from wcp.modalities.embedding import embed
from wcp.modalities.scales import FLAG, Scale, keep_components_in_proportion
from wcp.networks.encoders import EncoderName

_MOST_CATEGORIES = 100
_CHUNK_CELLS = 2_000_000


@dataclass
class Column:
    name: str
    kind: Kind
    scales: list[Scale] = field(default_factory=list)  # one for a number, three for a date
    categories: list[str] = field(default_factory=list)
    day_first: bool | None = None
    encoder: EncoderName | None = None

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Column":
        scales = [Scale(**scale) for scale in fields["scales"]]
        encoder = fields["encoder"] and EncoderName(**fields["encoder"])
        return cls(**{**fields, "scales": scales, "encoder": encoder})

    def numbers(self, values: pd.Series, mark: str | None) -> np.ndarray:
        """The column's values as [row, scale]."""
        if self.kind == "date":
            return cells.read_dates(values, self.day_first)
        numbers = cells.read_numbers(values, mark)
        _refuse_infinite(numbers[:, None], [self.name])
        return numbers[:, None]

    def codes(self, values: pd.Series) -> np.ndarray:
        """Places in `categories`, and −1 for one that training never saw."""
        return pd.Index(self.categories).get_indexer(cells.category_keys(values))


def _refuse_infinite(numbers: np.ndarray, names: list[str], first_row: int = 0) -> None:
    if np.isinf(numbers).any():
        row, column = np.argwhere(np.isinf(numbers))[0]
        raise InputError(
            f"Column {names[column]!r} has an infinite value in data row {first_row + row + 1}. "
            "Replace it with a number, or leave the cell blank."
        )


def describe_columns(
    table: pd.DataFrame, kinds: Mapping[str, Kind], encoders: Mapping[str, EncoderName]
) -> list[Column]:
    mark = cells.decimal_mark(table)
    columns = [Column(name, kind, encoder=encoders.get(kind)) for name, kind in kinds.items()]
    deviations = []
    for column in columns:
        values = table[column.name]
        if column.kind == "date":
            column.day_first = cells.day_comes_first(values)
        if column.kind in ("number", "date"):
            for part in column.numbers(values, mark).T:
                column.scales.append(Scale.fit(part))
                deviations.append(pd.Series(part).std())
        if column.kind == "category":
            keys = cells.category_keys(values)
            counts = keys.value_counts(sort=False).reindex(keys.unique())
            column.categories = counts.nlargest(_MOST_CATEGORIES).index.tolist()
    scales = [scale for column in columns for scale in column.scales]
    keep_components_in_proportion(scales, np.array(deviations))
    return columns


class Featurizer(nn.Module):
    """Numbers, category codes and embeddings to features. It is what an export holds, too."""

    scaling: Tensor
    flagged: Tensor
    slots: Tensor

    def __init__(self, columns: list[Column]) -> None:
        super().__init__()
        scales = [scale for column in columns for scale in column.scales]
        scaling = [(scale.centre, scale.spread, scale.span) for scale in scales]
        flagged = [place for place, scale in enumerate(scales) if scale.flags_missing]
        sizes = [len(column.categories) for column in columns if column.kind == "category"]
        slots = [(column, code) for column, size in enumerate(sizes) for code in range(size)]
        self.register_buffer(
            "scaling", torch.tensor(scaling, dtype=torch.float64).view(-1, 3).T.contiguous()
        )
        self.register_buffer("flagged", torch.tensor(flagged, dtype=torch.long))
        self.register_buffer(
            "slots", torch.tensor(slots, dtype=torch.long).view(-1, 2).T.contiguous()
        )

    @property
    def plain_width(self) -> int:
        """How many features come before the embeddings."""
        return self.scaling.shape[1] + len(self.flagged) + self.slots.shape[1]

    def forward(self, numbers: Tensor | None, codes: Tensor | None, *embeddings: Tensor) -> Tensor:
        parts = []
        if numbers is not None:
            centre, spread, span = self.scaling
            # Centred in float64: timestamps and the like differ only in their last digits.
            centred = ((numbers - centre) / spread).float().clamp(-1e15, 1e15)
            missing = numbers.isnan()
            size = centred.abs()
            squashed = centred.sign() * (size + (size * size + 1).sqrt()).log()  # asinh, vectorised
            parts.append(torch.where(missing, 0, squashed / span.float()))
            if len(self.flagged):
                parts.append(FLAG * missing[:, self.flagged].float())
        if codes is not None:
            parts.append(FLAG * (codes[:, self.slots[0]] == self.slots[1]).float())
        return torch.cat([*parts, *embeddings], 1)


def featurize(
    table: pd.DataFrame, columns: list[Column], device: torch.device
) -> tuple[Tensor, dict[int, str]]:
    """The features of `table`, and why the image in any row could not be read."""
    mark = cells.decimal_mark(table)
    kinds = table.dtypes.to_dict()
    scaled = [column for column in columns if column.scales]
    # Columns that are numbers already are read a chunk at a time, and never copied whole.
    ready = all(
        c.kind == "number" and isinstance(kinds[c.name], np.dtype) and kinds[c.name].kind in "fiub"
        for c in scaled
    )
    names = [column.name for column in scaled]
    parsed = [] if ready else [column.numbers(table[column.name], mark) for column in scaled]
    codes = [column.codes(table[column.name]) for column in columns if column.kind == "category"]
    embeddings, unreadable = [], {}
    for column in columns:
        if column.encoder is not None:
            vectors, failures = embed(table[column.name], column.encoder, device)
            embeddings.append(vectors)
            unreadable.update(failures)

    featurizer = Featurizer(columns)

    def chunk(rows: slice) -> Tensor:
        numbers = None
        if parsed:
            numbers = torch.from_numpy(np.concatenate([part[rows] for part in parsed], 1))
        elif scaled:
            values = table.iloc[rows][names].to_numpy(np.float64, copy=True)
            _refuse_infinite(values, names, rows.start)
            numbers = torch.from_numpy(values)
        coded = torch.from_numpy(np.stack([part[rows] for part in codes], 1)) if codes else None
        return featurizer(numbers, coded, *(vectors[rows] for vectors in embeddings))

    width = chunk(slice(0, 1)).shape[1]
    limits.refuse_beyond(limits.CELLS, len(table) * width, "feature values", "Use fewer rows.")
    features = torch.empty(len(table), width)
    size = max(1, _CHUNK_CELLS // width)
    for start in range(0, len(table), size):
        features[start : start + size] = chunk(slice(start, start + size))
    return features, unreadable

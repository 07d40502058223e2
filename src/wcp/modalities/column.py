"""One column's format and scale, fixed at `fit`, and the modules that make features of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from wcp.common.errors import InputError
from wcp.io.cells import category_keys
from wcp.io.dates import day_comes_first, read_dates
from wcp.io.numbers import NumberFormat
from wcp.modalities.column_kinds import Kind
from wcp.modalities.scales import FLAG, Scale
from wcp.networks.encoders import EncoderName

_MOST_CATEGORIES = 100


@dataclass
class Column:
    name: str
    kind: Kind
    scales: list[Scale] = field(default_factory=list)  # one for a number, three for a date
    categories: list[str] = field(default_factory=list)
    day_first: bool | None = None
    encoder: EncoderName | None = None
    # None in runs of format 1, which find the format of numbers and dates anew in each table.
    format: NumberFormat | None = field(default_factory=NumberFormat)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        parts: dict[str, Any] = {"scales": [Scale(**scale) for scale in fields["scales"]]}
        for name, kind in (("encoder", EncoderName), ("format", NumberFormat)):
            parts[name] = fields.get(name) and kind(**fields[name])
        return cls(**{**fields, **parts})

    def fit(self, values: pd.Series, table_mark: str | None) -> list[float]:
        """Returns the standard deviation of each number in it."""
        numbers = np.empty((len(values), 0))
        if self.kind == "category":
            keys = category_keys(values)
            counts = keys.value_counts(sort=False).reindex(keys.unique())
            self.categories = counts.nlargest(_MOST_CATEGORIES).index.tolist()
        elif self.kind == "date":
            self.day_first = day_comes_first(values)
            numbers = read_dates(values, self.day_first)
        elif self.kind == "number":
            self.format, numbers = NumberFormat.fit(values, table_mark)
            numbers = finite(numbers[:, None], [self.name])
        self.scales = [Scale.fit(part) for part in numbers.T]
        return [pd.Series(part).std() for part in numbers.T]

    def formatted_like(self, values: pd.Series, table_mark: str | None) -> Self:
        """A column of format 1, with the format that `values` show or that suits its scale."""
        if self.kind == "date":
            return replace(self, day_first=day_comes_first(values, self.day_first))
        centre = self.scales[0].centre
        mark = table_mark or min(
            ".,", key=lambda m: np.nansum(abs(NumberFormat(m).read(values) - centre))
        )
        return replace(self, format=NumberFormat(NumberFormat.fit(values, mark)[0].decimal))

    def numbers(self, values: pd.Series) -> np.ndarray:
        """The column's values as [row, scale]."""
        if self.kind == "date":
            return read_dates(values, self.day_first)
        assert self.format is not None
        return finite(self.format.read(values)[:, None], [self.name])

    def codes(self, values: pd.Series) -> np.ndarray:
        """Places in `categories`, and −1 for one that training never saw."""
        return pd.Index(self.categories).get_indexer(category_keys(values))


def finite(numbers: np.ndarray, names: list[str], first_row: int = 0) -> np.ndarray:
    if np.isinf(numbers).any():
        row, column = np.argwhere(np.isinf(numbers))[0]
        raise InputError(
            f"Column {names[column]!r} has an infinite value in data row {first_row + row + 1}. "
            "Replace it with a number, or leave the cell blank."
        )
    return numbers


class Scaler(nn.Module):
    """Numbers to their scaled values, and flags for those that are missing."""

    def __init__(self, columns: Sequence[Column]) -> None:
        super().__init__()
        scales = [scale for column in columns for scale in column.scales]
        scaling = [(scale.centre, scale.spread, scale.span) for scale in scales]
        self.scaling = nn.Buffer(
            torch.tensor(scaling, dtype=torch.float64).view(-1, 3).T.contiguous()
        )
        self.flagged = nn.Buffer(torch.tensor([s.flags_missing for s in scales]).nonzero()[:, 0])

    def forward(self, numbers: Tensor) -> Tensor:
        centre, spread, span = self.scaling
        # Centred in float64: timestamps and the like differ only in their last digits.
        centred = ((numbers - centre) / spread).float().clamp(-1e15, 1e15)
        missing, size = numbers.isnan(), centred.abs()
        squashed = centred.sign() * (size + (size * size + 1).sqrt()).log()  # asinh, vectorised
        scaled = torch.where(missing, 0, squashed / span.float())
        return (
            torch.cat([scaled, FLAG * missing[:, self.flagged]], 1) if len(self.flagged) else scaled
        )


class OneHot(nn.Module):
    """The codes of category columns to a flag for each category."""

    def __init__(self, columns: Sequence[Column]) -> None:
        super().__init__()
        slots = [
            (place, code) for place, c in enumerate(columns) for code in range(len(c.categories))
        ]
        self.slots = nn.Buffer(torch.tensor(slots, dtype=torch.long).view(-1, 2).T.contiguous())

    def forward(self, codes: Tensor) -> Tensor:
        return FLAG * (codes[:, self.slots[0]] == self.slots[1]).float()

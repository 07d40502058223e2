"""One column's format and scale, fixed at `fit`, and the modules that make features of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from wcp.common import InputError
from wcp.data.images.bit_depth import Levels
from wcp.data.images.decoding import Decoding
from wcp.data.parsing.cells import category_keys, shortened
from wcp.data.parsing.dates import SERIALS, day_comes_first, read_dates, with_serials, zone_of
from wcp.data.parsing.durations import minutes_come_first, read_durations
from wcp.data.parsing.numbers import NumberFormat, plain_numbers
from wcp.data.parsing.vectors import read_vectors, vector_width
from wcp.encoders import EncoderName
from wcp.modalities.columns.detection import Kind

# A changed flag or category counts as much as crossing half of a number's range.
FLAG = 0.5
_DATE_PARTS = ("days since 1970", "weekday, Monday 0", "month, January 1", "hour, as in 13.5")
_MOST_CATEGORIES, _FEW_ROWS = 100, 4
_FEWEST_COMPONENTS = 32
_MOST_SHRINKING = 8.0


@dataclass
class Scale:
    """x ↦ asinh((x − centre) / spread) / span: linear for usual values, logarithmic in the tails.

    The span makes the range about 1. Unlike a standard deviation, a range leaves columns that
    share a unit, such as pixels, on one scale, and does not blow up those that seldom change.
    """

    centre: float
    spread: float
    span: float
    flags_missing: bool

    @classmethod
    def fit(cls, values: np.ndarray) -> "Scale":
        known = values[~np.isnan(values)]
        centre = float(np.quantile(_thinned(known), 0.5, method="lower")) if len(known) else 0.0
        moves = _thinned(known[known != centre]) - centre
        flags_missing = len(known) < len(values)
        if not len(moves):
            return cls(centre, 1.0, 1.0, flags_missing)
        spread = 2 * float(np.median(np.abs(moves)))
        low, high = np.arcsinh(np.quantile(moves, [0.01, 0.99]) / spread)
        span = float(max(high, 0) - min(low, 0))
        return cls(centre, spread, span / FLAG if np.ptp(moves) == 0 else span, flags_missing)


def _thinned(values: np.ndarray) -> np.ndarray:
    return values if len(values) <= 10_000 else np.random.default_rng(0).choice(values, 10_000)


def keep_components_in_proportion(scales: Sequence[Scale], deviations: np.ndarray) -> None:
    """Widens the spans in any long run of columns whose `deviations` never rise by much.

    Those are the output of PCA or the like. On one scale each, their many quiet columns would
    drown the few that matter.
    """
    rises = 1 + np.flatnonzero(~(deviations[1:] <= 1.15 * deviations[:-1]))
    for run in np.split(np.arange(len(scales)), rises):
        if len(run) >= _FEWEST_COMPONENTS and deviations[run].min() > 0:
            ratios = np.fmin(deviations[run].max() / deviations[run], _MOST_SHRINKING)
            for place, ratio in zip(run.tolist(), ratios.tolist(), strict=True):
                scales[place].span *= ratio


@dataclass
class Column:
    name: str
    kind: Kind
    scales: list[Scale] = field(default_factory=list)  # one for each number that a cell holds
    categories: list[str] = field(default_factory=list)
    day_first: bool | None = None
    encoder: EncoderName | None = None
    # None in runs of format 1, which find the format of numbers and dates anew in each table.
    format: NumberFormat | None = field(default_factory=NumberFormat)
    zone: float = 0.0  # hours ahead of UTC, in which dates that state a zone are read
    minutes_first: bool = False  # whether 45:10 is minutes and seconds
    levels: Levels | None = None
    spelled: bool = False  # whether a text's runs of letters are features too

    @property
    def decoding(self) -> Decoding:
        return Decoding(self.levels, by_pillow=self.format is None)

    @property
    def number_names(self) -> list[str]:
        if self.kind == "date":
            return [f"{self.name}: {part}" for part in _DATE_PARTS[: len(self.scales)]]
        if self.kind == "vector":
            return [f"{self.name}[{place}]" for place in range(len(self.scales))]
        return [f"{self.name}: seconds" if self.kind == "duration" else self.name] * len(
            self.scales
        )

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        parts: dict[str, Any] = {"scales": [Scale(**scale) for scale in fields["scales"]]}
        for name, kind in (("encoder", EncoderName), ("format", NumberFormat)):
            parts[name] = fields.get(name) and kind(**fields[name])
        parts["categories"] = list(map(shortened, fields["categories"]))
        return cls(**{**fields, **parts})

    def fit(self, values: pd.Series, table_mark: str | None) -> list[float]:
        """Returns the standard deviation of each number in it."""
        numbers = np.empty((len(values), 0))
        if self.kind == "category":
            keys = category_keys(values)
            counts = keys.value_counts(sort=False).reindex(keys.unique())
            self.categories = counts.nlargest(_MOST_CATEGORIES).index.tolist()
        elif self.kind == "date":
            self.day_first, self.zone = day_comes_first(values), zone_of(values)
            numbers = read_dates(values, self.day_first, self.zone)
            if pd.Series(numbers[:, -1]).nunique() < 2:  # they have no time of day
                numbers = numbers[:, :-1]
        elif self.kind == "duration":
            self.minutes_first = minutes_come_first(values)
            numbers = self.numbers(values)
        elif self.kind == "vector":
            numbers = self._vectors(values, vector_width(values))
        elif self.kind == "number":
            self.format, numbers = NumberFormat.fit(values, table_mark)
            numbers = finite(numbers[:, None], [self.name])
        self.scales = [Scale.fit(part) for part in numbers.T]
        return [pd.Series(part).std() for part in numbers.T]

    def formatted_like(self, values: pd.Series, table_mark: str | None) -> Self:
        """A column of format 1, with the format that `values` show or that suits its scale."""
        if self.kind == "date":
            return replace(self, day_first=day_comes_first(values, self.day_first))
        centre, marks = self.scales[0].centre, table_mark or ".,"
        misses = {m: np.nansum(abs(NumberFormat(m).read(values) - centre)) for m in marks}
        mark = min(misses, key=misses.__getitem__)
        return replace(self, format=NumberFormat(NumberFormat.fit(values, mark)[0].decimal))

    def numbers(self, values: pd.Series) -> np.ndarray:
        """The column's values as [row, scale]."""
        if self.kind == "date":
            return read_dates(values, self.day_first, self.zone)[:, : len(self.scales)]
        if self.kind == "duration":
            return read_durations(values, self.minutes_first)[:, None]
        if self.kind == "vector":
            return self._vectors(values, len(self.scales))
        assert self.format is not None
        if int(self.scales[0].centre) in SERIALS and plain_numbers(values) is None:
            values = with_serials(values)
        return finite(self.format.read(values)[:, None], [self.name])

    def _vectors(self, values: pd.Series, width: int) -> np.ndarray:
        return finite(read_vectors(values, width), [self.name] * width)

    def codes(self, values: pd.Series) -> np.ndarray:
        """Places in `categories`, and −1 for one that training never saw."""
        cells = values.tolist() if len(values) <= _FEW_ROWS else [None]
        if all(isinstance(cell, str) and len(cell) < 200 for cell in cells):
            places = {key: place for place, key in enumerate(self.categories)}
            return np.array([places.get(_key_of(cell), -1) for cell in cells], np.int64)
        return pd.Index(self.categories).get_indexer(category_keys(values))


@lru_cache(maxsize=10_000)
def _key_of(cell: str) -> str:
    """A service predicts row by row, where a column's fixed costs would be all of the time."""
    return category_keys(pd.Series([cell]))[0]


def finite(numbers: np.ndarray, names: list[str], first_row: int = 0) -> np.ndarray:
    if np.isinf(numbers).any():
        row, column = np.argwhere(np.isinf(numbers))[0]
        found = f"Column {names[column]!r} has an infinite value in data row {first_row + row + 1}"
        raise InputError(f"{found}. Replace it with a number, or leave the cell blank.")
    return numbers


class Scaler(nn.Module):
    """Numbers to their scaled values, and flags for those that are missing."""

    def __init__(self, columns: Sequence[Column]) -> None:
        super().__init__()
        scales = [scale for column in columns for scale in column.scales]
        scaling = [(scale.centre, scale.spread, scale.span) for scale in scales]
        self.scaling = nn.Buffer(torch.tensor(scaling, dtype=torch.float64).view(-1, 3))
        self.flagged = nn.Buffer(torch.tensor([s.flags_missing for s in scales]).nonzero()[:, 0])

    def forward(self, numbers: Tensor) -> Tensor:
        centre, spread, span = self.scaling.T.contiguous()
        # Centred in float64: timestamps and the like differ only in their last digits.
        centred = ((numbers - centre) / spread).float().clamp(-1e15, 1e15)
        missing, size = numbers.isnan(), centred.abs()
        squashed = centred.sign() * (size + (size * size + 1).sqrt()).log()  # asinh, vectorised
        flags = [FLAG * missing[:, self.flagged].float()] if len(self.flagged) else []
        return torch.cat([torch.where(missing, 0, squashed / span.float()), *flags], 1)


class OneHot(nn.Module):
    """The codes of category columns to a flag for each category."""

    def __init__(self, columns: Sequence[Column]) -> None:
        super().__init__()
        slots = [(n, code) for n, c in enumerate(columns) for code in range(len(c.categories))]
        self.slots = nn.Buffer(torch.tensor(slots, dtype=torch.long).view(-1, 2).T.contiguous())

    def forward(self, codes: Tensor) -> Tensor:
        return FLAG * (codes[:, self.slots[0]] == self.slots[1]).float()

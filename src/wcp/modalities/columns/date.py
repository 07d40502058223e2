"""Columns of dates, with or without a time of day."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from wcp.data.parsing.dates import (
    day_comes_first,
    holds_dates,
    holds_serials,
    read_dates,
    utc_offset,
)
from wcp.data.parsing.numbers import holds_numbers
from wcp.modalities.columns.base import FitContext
from wcp.modalities.columns.numeric import NumericColumn
from wcp.modalities.columns.profile import ColumnProfile

_PARTS = ("days since 1970", "weekday, Monday 0", "month, January 1", "hour, as in 13.5")


@dataclass
class DateColumn(NumericColumn):
    """A column of dates. Each gives its day, weekday and month, and its hour if that varies.

    Attributes
    ----------
    day_first : bool or None
        Whether 01/02/2024 is in February, or None if training had no date like it.
    zone : float
        The hours ahead of UTC, in which dates that state a zone are read.
    fixed_order : bool
        Whether `day_first` holds even if a later table shows otherwise. In runs of format 1 it
        does not.
    """

    kind = "date"

    day_first: bool | None = None
    zone: float = 0.0
    fixed_order: bool = True

    @classmethod
    def recognises(cls, profile: ColumnProfile) -> bool:
        # A spreadsheet's dates that lost their format are counts of days.
        if profile.has_plain_numbers:
            return holds_serials(profile.cells)
        if holds_dates(profile.texts):
            return True
        return holds_serials(profile.cells) and holds_numbers(profile.texts)

    def fit_format(self, cells: pd.Series, context: FitContext) -> np.ndarray:
        self.day_first = day_comes_first(cells)
        self.zone = utc_offset(cells)
        parts = read_dates(cells, self.day_first, self.zone)
        has_time_of_day = pd.Series(parts[:, -1]).nunique() > 1
        return parts if has_time_of_day else parts[:, :-1]

    def numbers(self, cells: pd.Series) -> np.ndarray:
        return read_dates(cells, self.day_first, self.zone)[:, : len(self.scales)]

    @property
    def number_names(self) -> list[str]:
        return [f"{self.name}: {part}" for part in _PARTS[: len(self.scales)]]

    @property
    def has_fixed_format(self) -> bool:
        return self.fixed_order

    def with_format_of(self, cells: pd.Series, decimal_mark: str | None) -> Self:
        return replace(self, day_first=day_comes_first(cells, self.day_first))

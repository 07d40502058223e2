"""Columns of lengths of time, or of times of day."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from wcp.data.parsing.durations import holds_durations, minutes_come_first, read_durations
from wcp.modalities.columns.base import FitContext
from wcp.modalities.columns.numeric import NumericColumn
from wcp.modalities.columns.profile import ColumnProfile


@dataclass
class DurationColumn(NumericColumn):
    """A column of times, which are read as seconds.

    Attributes
    ----------
    minutes_first : bool
        Whether 45:10 is minutes and seconds, and not hours and minutes.
    """

    kind = "duration"

    minutes_first: bool = False

    @classmethod
    def recognises(cls, profile: ColumnProfile) -> bool:
        return holds_durations(profile.texts)

    def fit_format(self, cells: pd.Series, context: FitContext) -> np.ndarray:
        self.minutes_first = minutes_come_first(cells)
        return self.numbers(cells)

    def numbers(self, cells: pd.Series) -> np.ndarray:
        return read_durations(cells, self.minutes_first)[:, None]

    @property
    def number_names(self) -> list[str]:
        return [f"{self.name}: seconds"]

"""The base of the columns whose cells become numbers."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from wcp.common import InputError
from wcp.modalities.columns.base import Column, FitContext
from wcp.modalities.columns.scale import Scale


@dataclass
class NumericColumn(Column):
    """A column in which each cell holds the same count of numbers.

    A subclass writes `recognises` and `numbers`, and `fit_format` if it has fields to learn.

    Attributes
    ----------
    scales : list of Scale
        One for each number in a cell.
    deviations : list of float
        The standard deviation of each number in training. A run does not store them.
    """

    scales: list[Scale] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.deviations: list[float] = []

    def fit(self, cells: pd.Series, context: FitContext) -> None:
        numbers = self.fit_format(cells, context)
        self.scales = [Scale.fit(values) for values in numbers.T]
        self.deviations = [pd.Series(values).std() for values in numbers.T]

    def fit_format(self, cells: pd.Series, context: FitContext) -> np.ndarray:
        """Learn how the `cells` are written, and give their numbers."""
        return self.numbers(cells)

    @abstractmethod
    def numbers(self, cells: pd.Series) -> np.ndarray:
        """Parse `cells` into float64 of shape (rows, numbers), with NaN for what is missing."""

    def needs_parsing(self, dtype: Any) -> bool:
        """Tell whether cells of this `dtype` are anything but their own numbers."""
        return True

    @property
    def number_names(self) -> list[str]:
        """What each number is, for whoever fills the input of an exported model."""
        return [f"{self.name}[{index}]" for index in range(len(self.scales))]

    @property
    def has_fixed_format(self) -> bool:
        """Whether training fixed its format. Runs of format 1 find it anew in each table."""
        return True

    def with_format_of(self, cells: pd.Series, decimal_mark: str | None) -> Self:
        """Give a column that has no fixed format the one that `cells` show."""
        return self

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        scales = [Scale(**scale) for scale in fields["scales"]]
        return super().from_json({**fields, "scales": scales})


def require_finite(numbers: np.ndarray, names: list[str], first_row: int = 0) -> None:
    """Refuse infinite `numbers`, whose columns have these `names` and start at `first_row`."""
    is_infinite = np.isinf(numbers)
    if is_infinite.any():
        row, column = np.argwhere(is_infinite)[0]
        raise InputError(
            f"Column {names[column]!r} has an infinite value in data row {first_row + row + 1}. "
            "Replace it with a number, or leave the cell blank."
        )

"""Columns of numbers, however they are written."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from wcp.annotations.row_keys import names_identifier
from wcp.data.parsing.dates import SERIALS, dates_to_serials
from wcp.data.parsing.numbers import NumberFormat, holds_numbers, plain_numbers
from wcp.modalities.columns.base import FitContext
from wcp.modalities.columns.numeric import NumericColumn, require_finite
from wcp.modalities.columns.profile import ColumnProfile

# Whole numbers are a row counter if their range is at most this many times the number of rows.
_COUNTER_RANGE = 1.1


@dataclass
class NumberColumn(NumericColumn):
    """A column with one number in a cell.

    Attributes
    ----------
    format : NumberFormat or None
        How it reads 1,234 and 1.234. It is None in runs of format 1.
    """

    kind = "number"

    format: NumberFormat | None = field(default_factory=NumberFormat)

    @classmethod
    def recognises(cls, profile: ColumnProfile) -> bool:
        return profile.has_plain_numbers or holds_numbers(profile.texts)

    @classmethod
    def is_identifier(cls, profile: ColumnProfile) -> bool:
        if not profile.is_unique:
            return False
        if names_identifier(profile.cells.name):
            return True
        values = pd.to_numeric(profile.cells, errors="coerce").to_numpy(float, na_value=np.nan)
        are_whole = (values == values.round()).all()
        return bool(are_whole and np.ptp(values) < _COUNTER_RANGE * len(values))

    def fit_format(self, cells: pd.Series, context: FitContext) -> np.ndarray:
        self.format, values = NumberFormat.fit(cells, context.decimal_mark)
        return self._as_matrix(values)

    def numbers(self, cells: pd.Series) -> np.ndarray:
        assert self.format is not None
        # Training may have seen a spreadsheet's day counts, where this table has them as dates.
        if int(self.scales[0].centre) in SERIALS and plain_numbers(cells) is None:
            cells = dates_to_serials(cells)
        return self._as_matrix(self.format.read(cells))

    def _as_matrix(self, values: np.ndarray) -> np.ndarray:
        numbers = values[:, None]
        require_finite(numbers, [self.name])
        return numbers

    def needs_parsing(self, dtype: Any) -> bool:
        return not (isinstance(dtype, np.dtype) and dtype.kind in "fiub")

    @property
    def number_names(self) -> list[str]:
        return [self.name]

    @property
    def has_fixed_format(self) -> bool:
        return self.format is not None

    def with_format_of(self, cells: pd.Series, decimal_mark: str | None) -> Self:
        def distance_from_centre(mark: str) -> float:
            return np.nansum(abs(NumberFormat(mark).read(cells) - self.scales[0].centre))

        # Where neither the cells nor their table show a mark, the one that suits the scale wins.
        likely_mark = min(decimal_mark or ".,", key=distance_from_centre)
        fitted, _ = NumberFormat.fit(cells, likely_mark)
        return replace(self, format=NumberFormat(fitted.decimal))

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        number_format = NumberFormat(**fields["format"]) if fields["format"] else None
        return super().from_json({**fields, "format": number_format})

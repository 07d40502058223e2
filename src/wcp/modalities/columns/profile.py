"""The facts about a column by which its kind is recognised."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from wcp.data.parsing.cells import category_keys, clean_text, is_text, sample
from wcp.data.parsing.numbers import NumberFormat, plain_numbers

# In a shorter column, the cells may all differ by chance.
_FEWEST_ROWS_TO_JUDGE = 20
_DISTINCT_SHARE = 0.95
# A first look at this many cells spares most columns a look at all.
_FIRST_CELLS = 1000


@dataclass
class ColumnProfile:
    """A column of unknown kind. Each fact is worked out once, when a kind first asks for it.

    Parameters
    ----------
    cells : pandas.Series
        The whole column, with its name.
    is_alone : bool, default=False
        Whether the table has no other column to learn from.
    """

    cells: pd.Series
    is_alone: bool = False

    @cached_property
    def has_numeric_dtype(self) -> bool:
        """Whether pandas holds it as numbers. Booleans do not count."""
        types = pd.api.types
        return types.is_numeric_dtype(self.cells) and not types.is_bool_dtype(self.cells)

    @cached_property
    def has_plain_numbers(self) -> bool:
        """Whether it holds numbers, or several different ones as a program writes them."""
        if self.has_numeric_dtype:
            return True
        numbers = plain_numbers(self.cells) if is_text(self.cells) else None
        if numbers is None:
            return False
        known = numbers[~np.isnan(numbers)]
        return len(pd.unique(known[:_FIRST_CELLS])) > 1

    @cached_property
    def texts(self) -> pd.Series:
        """About a thousand cells from all along it, as trimmed text. None of them is missing."""
        if self._first_sample_varies:
            return self._first_sample
        # Marks such as "NA" may have filled the first sample.
        return sample(clean_text(self.cells))

    @cached_property
    def is_constant(self) -> bool:
        """Whether all its cells mean the same. A missing cell differs from any other."""
        if self.has_numeric_dtype:
            numbers = NumberFormat().read(self.cells)
            return bool(np.isnan(numbers).all() or (numbers == numbers[0]).all())
        if self.has_plain_numbers or self._first_sample_varies:
            return False
        return category_keys(self.cells).nunique() < 2

    @property
    def is_unique(self) -> bool:
        """Whether it is long, and nearly every row has a cell of its own."""
        if len(self.cells) < _FEWEST_ROWS_TO_JUDGE:
            return False
        if not self.cells.iloc[:_FIRST_CELLS].dropna().is_unique:
            return False
        return self.cells.nunique() >= _DISTINCT_SHARE * len(self.cells)

    @cached_property
    def _first_sample(self) -> pd.Series:
        return clean_text(sample(self.cells)).dropna()

    @cached_property
    def _first_sample_varies(self) -> bool:
        return self._first_sample.str.lower().nunique() > 1

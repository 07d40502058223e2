"""Columns of categories."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from wcp.data.parsing.cells import category_keys
from wcp.modalities.columns.base import FitContext
from wcp.modalities.columns.coded import CodedColumn
from wcp.modalities.columns.profile import ColumnProfile

# Rarer categories get no flag.
_MOST_CATEGORIES = 100
# A service predicts row by row, where the fixed costs of pandas would be all of the time. So up to
# this many cells, if they are shorter than this, are looked up one by one.
_FEW_ROWS = 4
_SHORT_CELL = 200


@dataclass
class CategoryColumn(CodedColumn):
    """A column of categories. Any column that no kind recognises is taken for one, too."""

    kind = "category"
    rule = (
        "The cell's place in its column's list, or -1. First normalise it (NFKC), trim it, drop a "
        'final full stop, lower its case and collapse its spaces; yes and no are "true" and '
        '"false", and a missing cell is "". If it is then over 200 characters, take its SHA-256 '
        "in hex."
    )

    @classmethod
    def recognises(cls, profile: ColumnProfile) -> bool:
        return isinstance(profile.cells.dtype, pd.CategoricalDtype)

    @classmethod
    def is_identifier(cls, profile: ColumnProfile) -> bool:
        return profile.is_unique

    def fit(self, cells: pd.Series, context: FitContext) -> None:
        keys = category_keys(cells)
        # Of equally common categories, the one that appears first comes first.
        counts = keys.value_counts(sort=False).reindex(keys.unique())
        self.categories = counts.nlargest(_MOST_CATEGORIES).index.tolist()

    def codes(self, cells: pd.Series) -> np.ndarray:
        if len(cells) <= _FEW_ROWS:
            values = cells.tolist()
            if all(isinstance(value, str) and len(value) < _SHORT_CELL for value in values):
                return self._look_up(values)
        return pd.Index(self.categories).get_indexer(category_keys(cells))

    def _look_up(self, values: list[str]) -> np.ndarray:
        code_of = {key: code for code, key in enumerate(self.categories)}
        return np.array([code_of.get(_key_of(value), -1) for value in values], dtype=np.int64)


@lru_cache(maxsize=10_000)
def _key_of(value: str) -> str:
    return category_keys(pd.Series([value]))[0]

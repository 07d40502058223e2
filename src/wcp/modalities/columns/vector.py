"""Columns with a list of numbers in each cell, such as the user's own embeddings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from wcp.data.parsing.vectors import read_vectors, vector_width
from wcp.modalities.columns.base import FitContext
from wcp.modalities.columns.numeric import NumericColumn, require_finite
from wcp.modalities.columns.profile import ColumnProfile


@dataclass
class VectorColumn(NumericColumn):
    """A column of equally long lists of numbers."""

    kind = "vector"
    takes_array_rows = True

    @classmethod
    def recognises(cls, profile: ColumnProfile) -> bool:
        return not profile.has_plain_numbers and vector_width(profile.cells) > 0

    @classmethod
    def is_constant(cls, profile: ColumnProfile) -> bool:
        # The profile compares cells as text, which is slow and leaves out much of a long array.
        return False

    def fit_format(self, cells: pd.Series, context: FitContext) -> np.ndarray:
        return self._read(cells, vector_width(cells))

    def numbers(self, cells: pd.Series) -> np.ndarray:
        return self._read(cells, len(self.scales))

    def _read(self, cells: pd.Series, width: int) -> np.ndarray:
        vectors = read_vectors(cells, width)
        require_finite(vectors, [self.name] * width)
        return vectors

    @property
    def fingerprinter(self) -> Callable[[Any], bytes]:
        return lambda cell: np.asarray(cell).tobytes()

"""Cells that each hold several numbers: lists, arrays, or either as it is printed."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from wcp.common import InputError, limits
from wcp.data.parsing.cells import STRAY_SHARE, is_missing_mark, sample

_BRACKETS = ("[]", "()", "{}")


def vector_width(column: pd.Series) -> int:
    """Give the count of numbers that nearly every cell has, or 0 if there is no such count."""
    vectors = [_as_vector(cell) for cell in sample(column, 50) if not _is_missing(cell)]
    if not vectors:
        return 0
    widths = Counter(0 if vector is None else len(vector) for vector in vectors)
    width, count = widths.most_common(1)[0]
    limits.refuse_beyond(limits.COLUMNS, width, f"numbers in a cell of {column.name!r}")
    return width if count >= (1 - STRAY_SHARE) * len(vectors) else 0


def read_vectors(column: pd.Series, width: int) -> np.ndarray:
    """Parse the cells into an array of shape (rows, width), with NaN for an empty cell."""
    limits.refuse_beyond(limits.CELLS, len(column) * width, "feature values", "Use fewer rows.")
    vectors = np.full((len(column), width), np.nan)
    cells = column.to_numpy(object)
    for row in np.flatnonzero(column.notna()):
        vector = _as_vector(cells[row])
        if vector is not None and len(vector) == width:
            vectors[row] = vector
        elif not _is_missing(cells[row]):
            content = "something else" if vector is None else len(vector)
            raise InputError(
                f"Column {column.name!r} holds {width} numbers a cell, "
                f"but data row {row + 1} has {content}."
            )
    return vectors


def _as_vector(cell: Any) -> np.ndarray | None:
    if isinstance(cell, str):
        text = cell.strip()
        if text[:1] + text[-1:] not in _BRACKETS:
            return None
        cell = text[1:-1].replace("null", "nan").replace(",", " ").split()
        if len(cell) < 2:  # Accountants write -5 as (5).
            return None
    elif not isinstance(cell, list | tuple) and getattr(cell, "ndim", 0) != 1:
        return None
    try:
        vector = np.asarray(cell, dtype=np.float64)
    except (ValueError, TypeError, OverflowError):
        return None
    return vector if vector.ndim == 1 and len(vector) else None


def _is_missing(cell: Any) -> bool:
    if isinstance(cell, str):
        return is_missing_mark(cell) or cell == "[]"
    return isinstance(cell, list | tuple | np.ndarray) and len(cell) == 0

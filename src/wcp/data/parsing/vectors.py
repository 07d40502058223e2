"""Cells that each hold several numbers: lists, arrays, or either as it is printed."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from wcp.common import InputError, limits
from wcp.data.parsing.cells import STRAY_SHARE, is_missing_mark, sample


def as_vector(cell: Any) -> np.ndarray | None:
    if isinstance(cell, str):
        text = cell.strip()
        if text[:1] + text[-1:] not in ("[]", "()", "{}"):
            return None
        cell = text[1:-1].replace("null", "nan").replace(",", " ").split()
        if len(cell) < 2:  # (5) is how accountants write -5
            return None
    elif not isinstance(cell, list | tuple) and getattr(cell, "ndim", 0) != 1:
        return None
    try:
        vector = np.asarray(cell, dtype=np.float64)
    except (ValueError, TypeError):
        return None
    return vector if vector.ndim == 1 and len(vector) else None


def vector_width(column: pd.Series) -> int:
    """How many numbers nearly every cell has, or 0."""
    cells = [cell for cell in sample(column, 50) if not _is_missing(cell)]
    widths = Counter(0 if (vector := as_vector(cell)) is None else len(vector) for cell in cells)
    width, count = (widths.most_common(1) or [(0, 0)])[0]
    limits.refuse_beyond(limits.COLUMNS, width, f"numbers in a cell of {column.name!r}")
    return width if count >= (1 - STRAY_SHARE) * len(cells) else 0


def read_vectors(column: pd.Series, width: int) -> np.ndarray:
    """[row, number], with NaN for an empty cell."""
    limits.refuse_beyond(limits.CELLS, len(column) * width, "feature values", "Use fewer rows.")
    vectors, cells = np.full((len(column), width), np.nan), column.to_numpy(object)
    for row in np.flatnonzero(column.notna()):
        if (vector := as_vector(cells[row])) is not None and len(vector) == width:
            vectors[row] = vector
        elif not _is_missing(cells[row]):
            found = "something else" if vector is None else len(vector)
            expected = f"Column {column.name!r} holds {width} numbers a cell"
            raise InputError(f"{expected}, but data row {row + 1} has {found}.")
    return vectors


def _is_missing(cell: Any) -> bool:
    if isinstance(cell, str):
        return is_missing_mark(cell) or cell == "[]"
    return isinstance(cell, list | tuple | np.ndarray) and len(cell) == 0

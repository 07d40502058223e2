"""The columns of a table that hold images, or the paths of images."""

from typing import Any

import pandas as pd

from wcp.data.images.decoding import is_image
from wcp.data.parsing.cells import as_text, sample

# A column is judged by this many of its first rows.
_SAMPLE_ROWS = 1000
_MIN_SHARE_OF_PATHS = 0.8


def path_columns(table: pd.DataFrame) -> list[str]:
    """List the columns that mostly hold paths of images."""
    # Most columns are ruled out by their first cells, which is far quicker for a wide table.
    heads = table.iloc[:5].to_numpy(object, na_value=None).T
    is_candidate = [any(cell is None or is_image(cell) for cell in head) for head in heads]
    return [
        name
        for name, dtype in table.dtypes[is_candidate].items()
        if dtype.kind == "O" and _holds_paths(table[name])
    ]


def _holds_paths(column: pd.Series) -> bool:
    cells = sample(column.iloc[:_SAMPLE_ROWS], 20)
    paths = [cell for cell in cells if isinstance(cell, str) and is_image(cell)]
    return len(cells) > 0 and len(paths) >= _MIN_SHARE_OF_PATHS * len(cells)


def stored_images(table: pd.DataFrame) -> list[str]:
    """List the columns that hold images themselves, and not their paths."""
    names = table.columns[table.dtypes == "object"]
    return [name for name in names if _holds_images(table[name])]


def _holds_images(column: pd.Series) -> bool:
    first = next(iter(column.iloc[:_SAMPLE_ROWS].dropna()), None)
    return is_image(first) and not isinstance(first, str)


def has_image_placeholders(table: pd.DataFrame) -> bool:
    """Tell whether `without_image_bytes` has left only row numbers in some column."""
    heads = (as_text(cells).fillna("") for _, cells in table.iloc[:20, :200].items())
    return any(head.str.fullmatch(r"row \d+").all() for head in heads)


def without_image_bytes(table: pd.DataFrame) -> pd.DataFrame:
    """Replace each image that is stored in a cell by its name or row, for a person to read."""
    table = table.copy(deep=False)
    for name in stored_images(table):
        table[name] = [_image_name(cell, row) for row, cell in table[name].items()]
    return table


def _image_name(cell: Any, row: int) -> str:
    path = cell.get("path") if isinstance(cell, dict) else None
    return path or f"row {row + 1}"

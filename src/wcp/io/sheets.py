"""Suggestion sheets: rows sent out to be labeled, and found again in the data afterwards."""

import hashlib
from collections.abc import Collection
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wcp.io.cells import as_text
from wcp.io.images import digest, is_image

# A sheet's own columns, which are not part of the data.
ROW_KEY, GUESS = "wcp_row", "wcp_guess"

Answers = dict[str, Any]  # labels by row key


def row_keys(examples: pd.DataFrame, pictures: Collection[str]) -> list[str]:
    """Names, made from the rows' content, that survive sorting and a trip through a spreadsheet.

    In the columns of `pictures` it is the image that counts: file names recur, and photos move.
    """

    def spelled(name: str) -> pa.Array:
        column = examples[name]
        if name in pictures:
            column = column.map(lambda cell: digest(cell).hex())
        return pa.array(as_text(column).fillna("")).cast(pa.large_binary())

    gap = pa.scalar(b"\x1f", pa.large_binary())
    rows = pc.binary_join_element_wise(*map(spelled, examples.columns), gap)
    return [f"r{hashlib.sha256(row.as_py()).hexdigest()[:16]}" for row in rows]


def without_image_bytes(table: pd.DataFrame) -> pd.DataFrame:
    """The table for a person to read: an image stored in a cell gives way to its name or row."""
    table = table.copy(deep=False)
    for name in stored_images(table):
        paths = (cell.get("path") if isinstance(cell, dict) else None for cell in table[name])
        table[name] = [path or f"row {n + 1}" for n, path in zip(table.index, paths, strict=True)]
    return table


def stored_images(table: pd.DataFrame) -> list[str]:
    """The columns that hold images themselves, not their paths."""
    objects = table.columns[table.dtypes == "object"]
    firsts = {name: next(iter(table[name].iloc[:1000].dropna()), None) for name in objects}
    return [name for name, cell in firsts.items() if is_image(cell) and not isinstance(cell, str)]

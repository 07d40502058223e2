"""Suggestion sheets: rows sent out to be labeled, and found again in the data afterwards."""

import hashlib

import pandas as pd

from wcp.data.cells import as_text, spell
from wcp.data.images import is_image
from wcp.errors import InputError

# A sheet's own columns, which are not part of the data.
ROW_KEY, GUESS = "wcp_row", "wcp_guess"


def row_keys(table: pd.DataFrame) -> list[str]:
    """Names, made from the rows' content, that survive sorting and a trip through a spreadsheet."""
    rows = table.astype(object).where(table.notna(), "").itertuples(index=False)
    digests = (hashlib.sha256("\x1f".join(map(spell, row)).encode()) for row in rows)
    return [f"r{digest.hexdigest()[:16]}" for digest in digests]


def with_answers(
    labels: pd.Series, keys: pd.Series, asked: pd.Series, given: pd.Series
) -> pd.Series:
    """`labels`, with the answers `given` to the rows whose keys were `asked`."""
    answers = dict(zip(as_text(asked), given, strict=True))
    if lost := set(answers) - set(keys):
        raise InputError(
            f"{len(lost)} labeled row(s) of the sheet, such as {min(map(str, lost))}, are not in "
            "the data. Was it changed after `wcp suggest`?"
        )
    return labels.mask(keys.isin(answers), keys.map(pd.Series(answers, dtype=object)))


def without_image_bytes(table: pd.DataFrame) -> pd.DataFrame:
    """The table for a person to read: an image stored in a cell gives way to its name or row."""
    table = table.copy(deep=False)
    for name in table.columns[table.dtypes == "object"]:
        first = next(iter(table[name].iloc[:1000].dropna()), None)
        if is_image(first) and not isinstance(first, str):
            table[name] = [
                (cell.get("path") if isinstance(cell, dict) else None) or f"row {row + 1}"
                for row, cell in table[name].items()
            ]
    return table

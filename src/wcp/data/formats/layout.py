"""Finding the table in a sheet: its header, and the rows around it that are not data."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from wcp.common import InputError, log
from wcp.data.parsing.cells import as_text, format_cell, is_missing_mark
from wcp.data.parsing.numbers import looks_numeric

# The header is sought among this many rows.
SAMPLE_ROWS = 200
# A header has more than this share of the cells of the fullest row.
_MIN_HEADER_FULLNESS = 0.6
# A shorter table has too few rows to show what is usual in a column.
_MIN_ROWS_FOR_MARGINS = 8
# Margins are compared with this many of the first rows, in as many columns.
_MARGIN_SAMPLE = 50
_FOOTER_WORD = re.compile(r"(grand )?(totals?|sum|average):?|```", re.IGNORECASE)

# These are new values by column name. Each series is indexed by the rows' positions in the table.
Changes = Mapping[str, pd.Series]


class Ends(NamedTuple):
    """The ends of its file that a chunk of rows includes. Only there can it have margins."""

    has_start: bool
    has_end: bool


WHOLE_FILE = Ends(has_start=True, has_end=True)


@dataclass
class Layout:
    """The position of a table in its sheet. All indices count from 0.

    Attributes
    ----------
    header : int
        The sheet's row that has the names.
    rows : ndarray
        The sheet's row for each row of the table.
    columns : dict
        The sheet's column for each name.
    width : int
        The number of the sheet's columns.
    """

    header: int
    rows: np.ndarray
    columns: dict[str, int]
    width: int

    def column_indices(self, changes: Changes) -> dict[str, int]:
        """Give the sheet's column for each changed name. New ones go to the right of all else."""
        free = count(self.width)
        return {
            name: self.columns[name] if name in self.columns else next(free) for name in changes
        }


def as_text_rows(cells: pd.DataFrame) -> list[list[str]]:
    """Convert a few rows to lists of trimmed strings, with "" for what is missing."""
    rows = cells.to_numpy(object, na_value="")
    return [[format_cell(cell).strip() for cell in row] for row in rows]


def find_header(rows: Sequence[Sequence[str]], path: Path) -> int:
    """Find the first row that is nearly as full as the fullest, as titles and notes are not."""
    cell_counts = [len(list(filter(str.strip, row))) for row in rows]
    if not any(cell_counts):
        raise InputError(f"{path} is empty.")
    threshold = _MIN_HEADER_FULLNESS * max(cell_counts)
    full = [index for index, cell_count in enumerate(cell_counts) if cell_count > threshold]
    # Comments are passed over, unless no other row is left.
    candidates = [index for index in full[:-1] if not rows[index][0].startswith("# ")] + full[-1:]
    if len(candidates) == 1:
        return candidates[0]

    # A wide title is followed by a fuller row of words. A header may only lack the index's name.
    first, second = candidates[:2]
    second_is_fuller = cell_counts[second] > cell_counts[first]
    second_is_words = not any(map(looks_numeric, rows[second]))
    if second_is_fuller and second_is_words and rows[first][0].strip():
        return second
    return first


def extract_table(
    cells: pd.DataFrame, header: Sequence[str], header_row: int, path: Path, ends: Ends = WHOLE_FILE
) -> tuple[pd.DataFrame, Layout]:
    """Keep the rows and columns that are data, and give the columns unique names.

    Parameters
    ----------
    cells : DataFrame
        Everything below the header, labeled with the sheet's own row and column indices.
    header : sequence of str
        The header's cells.
    header_row : int
        The header's row in the sheet.
    path : Path
        The file, for messages.
    ends : Ends
        Whether `cells` include the file's first row of data, and its last.
    """
    is_blank = cells.isna().to_numpy()
    beyond_header = is_blank[:, len(header) :]
    if not beyond_header.all():
        row = cells.index[~beyond_header.all(axis=1)][0] + 1
        raise InputError(f"Row {row} of {path} has more cells than the header. Is a quote missing?")

    names = [name.strip() for name in header]
    used = [index for index, name in enumerate(names) if name or not is_blank[:, index].all()]
    names = [names[index] for index in used]
    table = cells.iloc[:, used]

    skipped = _repeated_headers(table, names).union(table.index[is_blank.all(axis=1)])
    if len(skipped):
        table = table.drop(index=skipped)
    table = _without_margins(table, path, ends)
    _require_header(table, names, path)

    names = _unique_names(names)
    layout = Layout(
        header=header_row,
        rows=table.index.to_numpy(),
        columns=dict(zip(names, cells.columns[used], strict=True)),
        width=cells.columns[-1] + 1,
    )
    return table.reset_index(drop=True).set_axis(names, axis=1), layout


def _repeated_headers(table: pd.DataFrame, names: Sequence[str]) -> pd.Index:
    """Find the rows that repeat the header, as in files that were joined end to end."""
    rows = table.index
    for index, name in enumerate(names[:10]):
        text = as_text(table.iloc[:, index].loc[rows]).fillna("")
        rows = rows[text == name]
        if rows.empty:
            break
    return rows


def _unique_names(names: Sequence[str]) -> list[str]:
    """Name blank and repeated columns as pandas does."""
    unique = []
    seen: Counter[str] = Counter()
    for index, name in enumerate(names):
        if not name:
            unique.append(f"Unnamed: {index}")
        elif seen[name]:
            unique.append(f"{name}.{seen[name]}")
        else:
            unique.append(name)
        seen[name] += 1
    return unique


def _require_header(table: pd.DataFrame, names: Sequence[str], path: Path) -> None:
    """Raise `InputError` if every name looks like a cell of its column."""

    def looks_like_data(index: int, name: str) -> bool:
        if looks_numeric(name) or is_missing_mark(name):
            return True
        return bool((as_text(table.iloc[:5000, index]) == name).any())

    # pandas writes the names 0, 1, 2 and so on for a table that has none.
    if list(names) == [str(index) for index in range(len(names))]:
        return
    if all(looks_like_data(index, name) for index, name in enumerate(names)):
        raise InputError(
            f"{path} seems to have no header: its first row, {', '.join(names[:4])}, …, "
            "looks like data. Add a row of column names."
        )


def _without_margins(table: pd.DataFrame, path: Path, ends: Ends) -> pd.DataFrame:
    """Drop rows of units at the top, and totals or notes at the bottom."""
    while margins := _find_margins(table, ends):
        for row in margins:
            log.warning(f"Skipped row {row + 1} of {path}: it holds units, a total or a note.")
        table = table.drop(index=margins)
    return table


def _find_margins(table: pd.DataFrame, ends: Ends) -> list[int]:
    """Find which of the first and the last row are unlike the rows between."""
    if len(table) < _MIN_ROWS_FOR_MARGINS:
        return []
    head = table.iloc[: min(_MARGIN_SAMPLE, len(table) - 3), :_MARGIN_SAMPLE]
    tail = table.iloc[-3:, :_MARGIN_SAMPLE]
    first, *body, last = as_text_rows(pd.concat([head, tail]))
    columns = [list(filter(None, column)) for column in zip(*body, strict=True)]

    @cache
    def is_numeric(index: int) -> bool:
        return bool(columns[index]) and all(map(looks_numeric, columns[index]))

    def is_margin(row: list[str]) -> bool:
        filled = [index for index, cell in enumerate(row) if not is_missing_mark(cell)]
        if not filled:
            # Dashes are a rule, or the units of columns that have none.
            return set("".join(row)) == {"-"}
        if any(row[index] in columns[index] and not is_numeric(index) for index in filled):
            return False  # It shares a category with other rows.
        if _FOOTER_WORD.fullmatch(row[filled[0]]):
            return all(looks_numeric(row[index]) for index in filled[1:])
        in_numeric_columns = [row[index] for index in filled if is_numeric(index)]
        if any(re.match(r"\W*\d", cell) for cell in in_numeric_columns):
            return False
        # It has words where numbers belong.
        return len(in_numeric_columns) >= min(2, len(filled))

    margins = []
    if ends.has_start and is_margin(first):
        margins.append(table.index[0])
    if ends.has_end and is_margin(last):
        margins.append(table.index[-1])
    return margins

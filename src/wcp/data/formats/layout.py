"""Finding the table in a sheet: its header, and the rows around it that are not data."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from wcp.common import InputError, log
from wcp.data.parsing.cells import as_text, format_cell, is_missing_mark
from wcp.data.parsing.numbers import looks_numeric

_CLOSING = re.compile(r"(grand )?(totals?|sum|average):?|```", re.IGNORECASE)
SAMPLE_ROWS = 200  # the header is sought among these

# New values by column, each under the number of its row in the table.
Changes = Mapping[str, pd.Series]


@dataclass
class Layout:
    """Where a table lies in its sheet."""

    header: int
    rows: np.ndarray
    columns: dict[str, int]
    width: int  # of the sheet

    def places_of(self, changes: Changes) -> dict[str, int]:
        """Each changed column's place; new ones go to the right of everything else."""
        free = count(self.width)
        return {n: self.columns[n] if n in self.columns else next(free) for n in changes}


def spelled_rows(cells: pd.DataFrame) -> list[list[str]]:
    return [
        [format_cell(cell).strip() for cell in row] for row in cells.to_numpy(object, na_value="")
    ]


def find_header(rows: Sequence[Sequence[str]], path: Path) -> int:
    """The first row that is nearly as full as the fullest; titles and notes above it are not."""
    filled = [sum(map(bool, map(str.strip, row))) for row in rows]
    if not any(filled):
        raise InputError(f"{path} is empty.")
    full = [place for place, cells in enumerate(filled) if cells > 0.6 * max(filled)]
    first, *later = (p for p in full if not rows[p][0].startswith("# ") or p == full[-1])
    if later and filled[later[0]] > filled[first] and rows[first][0].strip():
        return first if any(map(looks_numeric, rows[later[0]])) else later[0]
    return first


def tidy(
    cells: pd.DataFrame,
    top: int,
    header: Sequence[str],
    path: Path,
    ends: Sequence[bool] = (True, True),
) -> tuple[pd.DataFrame, Layout]:
    """The `cells` below the `header` in row `top`, without empty lines, under unique names.

    The cells' rows and columns are labeled with their places in the sheet.
    """
    names = [name.strip() for name in header] + [""] * (cells.shape[1] - len(header))
    blank = cells.isna().to_numpy()
    if not blank[:, len(header) :].all():
        row = cells.index[~blank[:, len(header) :].all(1)][0] + 1
        raise InputError(f"Row {row} of {path} has more cells than the header. Is a quote missing?")
    used = [place for place, name in enumerate(names) if name or not blank[:, place].all()]
    table, names = cells.iloc[:, used], [names[place] for place in used]

    repeated = table.index  # files that were joined end to end repeat their header
    for place, name in enumerate(names[:10]):
        repeated = repeated[as_text(table.iloc[:, place].loc[repeated]).fillna("") == name]
        if repeated.empty:
            break
    if len(empty := repeated.union(table.index[blank.all(1)])):
        table = table.drop(index=empty)
    table = _without_margins(table, path, ends)
    _require_header(table, names, path)

    seen: Counter[str] = Counter()
    for place, name in enumerate(names):
        seen[name] += 1
        names[place] = f"{name}.{seen[name] - 1}" if name and seen[name] > 1 else name
    names = [name or f"Unnamed: {place}" for place, name in enumerate(names)]
    columns = dict(zip(names, cells.columns[used], strict=True))
    layout = Layout(top, table.index.to_numpy(), columns, cells.columns[-1] + 1)
    return table.reset_index(drop=True).set_axis(names, axis=1), layout


def _require_header(table: pd.DataFrame, names: Sequence[str], path: Path) -> None:
    def is_data(place: int, name: str) -> bool:
        if looks_numeric(name) or is_missing_mark(name):
            return True
        return bool((as_text(table.iloc[:5000, place]) == name).any())

    counted = list(names) == [str(place) for place in range(len(names))]  # as pandas writes them
    if not counted and all(is_data(place, name) for place, name in enumerate(names)):
        reason = f"its first row, {', '.join(names[:4])}, …, looks like data"
        raise InputError(f"{path} seems to have no header: {reason}. Add a row of column names.")


def _without_margins(table: pd.DataFrame, path: Path, ends: Sequence[bool]) -> pd.DataFrame:
    """Drops a row of units at the top, and a total or a note at the bottom."""
    if len(table) < 8:
        return table
    edges = pd.concat([table.iloc[: min(50, len(table) - 3), :50], table.iloc[-3:, :50]])
    first, *body, last = spelled_rows(edges)
    columns = [[cell for cell in column if cell] for column in zip(*body, strict=True)]

    @cache
    def numeric(place: int) -> bool:
        return bool(columns[place]) and all(map(looks_numeric, columns[place]))

    def is_margin(row: list[str]) -> bool:
        filled = [place for place, cell in enumerate(row) if not is_missing_mark(cell)]
        if not filled:
            return set("".join(row)) == {"-"}  # units of columns that have none, or a rule
        if any(row[p] in columns[p] and not numeric(p) for p in filled):
            return False
        if _CLOSING.fullmatch(row[filled[0]]):
            return all(looks_numeric(row[place]) for place in filled[1:])
        if any(re.match(r"\W*\d", row[place]) and numeric(place) for place in filled):
            return False
        return sum(map(numeric, filled)) >= min(2, len(filled))  # words where numbers belong

    margins = edges.index[[0, -1]][
        [ends[0] and is_margin(first), ends[1] and is_margin(last)]
    ].tolist()
    for row in margins:
        log.warning(f"Skipped row {row + 1} of {path}: it holds units, a total or a note.")
    return _without_margins(table.drop(index=margins), path, ends) if margins else table

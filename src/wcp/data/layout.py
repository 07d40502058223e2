"""Finding the table in a sheet: its header, and the rows around it that are not data."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from wcp.data.cells import as_text, is_missing_mark, looks_numeric, spell
from wcp.errors import InputError
from wcp.progress import log

_CLOSING = re.compile(r"(grand )?(totals?|sum|average):?|```", re.IGNORECASE)


def spelled_rows(cells: pd.DataFrame) -> list[list[str]]:
    return [["" if pd.isna(c) else spell(c).strip() for c in row] for row in cells.to_numpy(object)]


def find_header(rows: Sequence[Sequence[str]], path: Path) -> int:
    """The first row that is nearly as full as the fullest; titles and notes above it are not."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise InputError(f"{path} is empty.")
    full = [place for place, count in enumerate(filled) if count > 0.6 * max(filled)]
    first, *later = (
        place for place in full if not rows[place][0].startswith("# ") or place == full[-1]
    )
    if later and filled[later[0]] > filled[first] and rows[first][0].strip():
        return first if any(map(looks_numeric, rows[later[0]])) else later[0]
    return first


def tidy(cells: pd.DataFrame, header: Sequence[str], path: Path) -> pd.DataFrame:
    """The `cells` below a `header`, without empty rows and columns, under unique names."""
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
    if len(empty := repeated.union(table.index[blank.all(1)])):
        table = table.drop(index=empty)
    table = _without_margins(table, path).reset_index(drop=True)
    _require_header(table, names, path)

    seen: Counter[str] = Counter()
    for place, name in enumerate(names):
        seen[name] += 1
        names[place] = f"{name}.{seen[name] - 1}" if name and seen[name] > 1 else name
    return table.set_axis([name or f"Unnamed: {i}" for i, name in enumerate(names)], axis=1)


def _require_header(table: pd.DataFrame, names: Sequence[str], path: Path) -> None:
    def is_data(place: int, name: str) -> bool:
        if looks_numeric(name) or is_missing_mark(name):
            return True
        return bool((as_text(table.iloc[:5000, place]) == name).any())

    counted = list(names) == [str(place) for place in range(len(names))]  # as pandas writes them
    if not counted and all(is_data(place, name) for place, name in enumerate(names)):
        raise InputError(
            f"{path} seems to have no header: its first row, {', '.join(names[:4])}, …, looks like "
            "data. Add a row of column names."
        )


def _without_margins(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Drops a row of units at the top, and a total or a note at the bottom."""
    if len(table) < 8:
        return table
    edges = table.iloc[[*range(min(50, len(table) - 3)), -3, -2, -1], :50]
    first, *body, last = spelled_rows(edges)
    columns = [[cell for cell in column if cell] for column in zip(*body, strict=True)]
    numeric = [bool(column) and all(map(looks_numeric, column)) for column in columns]

    def is_margin(row: list[str]) -> bool:
        filled = [place for place, cell in enumerate(row) if not is_missing_mark(cell)]
        if not filled or any(row[p] in columns[p] and not numeric[p] for p in filled):
            return False
        in_numbers = [row[place] for place in filled if numeric[place]]
        if _CLOSING.fullmatch(row[filled[0]]):
            return all(looks_numeric(row[place]) for place in filled[1:])
        only_words = not any(re.match(r"\W*\d", cell) for cell in in_numbers)
        return bool(in_numbers) and only_words and (len(in_numbers) > 1 or len(filled) == 1)

    margins = [
        row
        for row, cells in zip(edges.index[[0, -1]], (first, last), strict=True)
        if is_margin(cells)
    ]
    for row in margins:
        log.warning(f"Skipped row {row + 1} of {path}: it holds units, a total or a note.")
    return _without_margins(table.drop(index=margins), path) if margins else table

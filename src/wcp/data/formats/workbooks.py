"""The table in a spreadsheet workbook."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from wcp.common import log
from wcp.data.examples import find_columns
from wcp.data.formats import xlsx_archive
from wcp.data.formats.layout import (
    SAMPLE_ROWS,
    Changes,
    Layout,
    as_text_rows,
    extract_table,
    find_header,
)
from wcp.data.formats.worksheets import Worksheet, read_sheets
from wcp.data.formats.xlsx_editing import CellValues, copy_with_values
from wcp.data.own_columns import ROW_KEY

SUFFIXES = (*xlsx_archive.SUFFIXES, ".xls", ".ods")


@dataclass
class Workbook:
    """The `table` on the named `sheet` of the workbook at `path`."""

    table: pd.DataFrame
    layout: Layout
    path: Path
    sheet: str

    @classmethod
    def read(cls, path: Path, wanted: str | None = None) -> Self:
        """Read the `wanted` sheet, or else the fullest of those that are not hidden."""
        sheet = _choose_sheet(path, wanted)
        cells = sheet.without_strays(path)
        top_rows = as_text_rows(cells.head(SAMPLE_ROWS))
        header = find_header(top_rows, path)
        body = sheet.unmerged(cells.iloc[header + 1 :])
        table, layout = extract_table(body, top_rows[header], cells.index[header], path)
        # A lone sheet must have the wanted name too, unless wcp wrote it: then the name is meant
        # for the user's own workbook beside it.
        if wanted is not None and ROW_KEY not in table:
            find_columns([wanted], [sheet.name], role="sheet")
        return cls(table=table, layout=layout, path=path, sheet=sheet.name)

    def can_write(self, suffix: str) -> bool:
        """Tell whether `write_with` makes a file of that format."""
        return suffix == self.path.suffix.lower() and suffix in xlsx_archive.SUFFIXES

    def write_with(self, changes: Changes, path: Path) -> None:
        """Copy the workbook to `path` with `changes` in its table, and all else as it is."""
        values: CellValues = defaultdict(dict)
        for name, column in self.layout.column_indices(changes).items():
            if name not in self.layout.columns:
                values[self.layout.header][column] = name
            for row, value in changes[name].items():
                values[self.layout.rows[row]][column] = value
        copy_with_values(self.path, path, self.sheet, values)


def _choose_sheet(path: Path, wanted: str | None) -> Worksheet:
    def candidates(visible: list[str], hidden: list[str]) -> list[str]:
        names = visible + hidden
        if wanted is None or len(names) == 1:
            return visible or hidden
        return find_columns([wanted], names, role="sheet")

    sheets = read_sheets(path, candidates)
    fullest = max(sheets, key=lambda sheet: sheet.cells.notna().to_numpy().sum())
    filled = [sheet for sheet in sheets if not sheet.cells.empty]
    if len(filled) > 1:
        log.warning(f"Reading {fullest.name!r}, the largest sheet of {path}; see --sheet.")
    return fullest

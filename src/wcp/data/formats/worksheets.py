"""A workbook's sheets as cells, in memory that follows how many are filled, not where they lie."""

import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum
from xlsxwriter.utility import xl_rowcol_to_cell

from wcp.common import log
from wcp.data.formats import xlsx_archive

# A lone cell that lies more than this many rows or columns away is not a part of the table.
_MAX_GAP = 50
_ODS_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


class MergedCell(NamedTuple):
    """The rows that a merged cell spans, and its first column."""

    first_row: int
    last_row: int
    column: int


@dataclass
class Worksheet:
    """One sheet. Its `cells` are labeled with the sheet's own row and column indices."""

    name: str
    cells: pd.DataFrame
    merged: list[MergedCell]

    def without_strays(self, path: Path) -> pd.DataFrame:
        """Give the cells without lone ones that lie far below the table, or far to its right."""
        cells = _without_strays(self.cells, axis=0, path=path)
        return _without_strays(cells, axis=1, path=path)

    def unmerged(self, body: pd.DataFrame) -> pd.DataFrame:
        """Repeat a cell that is merged downwards in each of its rows that holds something else."""
        if not self.merged:
            return body
        values = body.to_numpy(object, copy=True)
        is_used = body.notna().to_numpy().any(axis=1)
        for merged in self.merged:
            if merged.first_row in body.index and merged.column in body.columns:
                rows = body.index.slice_indexer(merged.first_row, merged.last_row)
                column = body.columns.get_loc(merged.column)
                spanned = values[rows, column]
                spanned[is_used[rows]] = spanned[0]
        return pd.DataFrame(values, index=body.index, columns=body.columns, dtype=object)


def _without_strays(cells: pd.DataFrame, axis: int, path: Path) -> pd.DataFrame:
    """Drop the last rows (axis 0) or columns (axis 1) while each is one cell after a wide gap."""
    counts = cells.notna().to_numpy().sum(axis=1 - axis)
    indices = cells.axes[axis][counts > 0]
    counts = counts[counts > 0]
    last = len(indices) - 1
    while last > 0 and counts[last] == 1 and indices[last] - indices[last - 1] > _MAX_GAP:
        last -= 1

    strays = indices[last + 1 :]
    if strays.empty:
        return cells
    for index in strays:
        other_index = cells.xs(index, axis=axis).first_valid_index()
        if axis == 0:
            address = xl_rowcol_to_cell(index, other_index)
        else:
            address = xl_rowcol_to_cell(other_index, index)
        log.warning(f"Skipped cell {address} of {path}: it lies far from the table.")
    return cells.truncate(after=indices[last], axis=axis)


def read_sheets(path: Path, choose: Callable[[list[str], list[str]], list[str]]) -> list[Worksheet]:
    """Read the sheets that `choose` picks from the names of the visible and of the hidden ones."""
    with CalamineWorkbook.from_path(path) as workbook, warnings.catch_warnings(action="ignore"):
        sheets = [s for s in workbook.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        hidden = [sheet.name for sheet in sheets if sheet.name not in visible]
        return [_read_sheet(path, workbook, name) for name in choose(visible, hidden)]


def _read_sheet(path: Path, workbook: CalamineWorkbook, name: str) -> Worksheet:
    suffix = path.suffix.lower()
    compact = None
    if suffix in xlsx_archive.SUFFIXES:
        compact = xlsx_archive.compact_if_sparse(path, name)
    if compact:
        workbook = CalamineWorkbook.from_filelike(compact.file)
    sheet = workbook.get_sheet_by_name(name)

    cells = _filled_rows(sheet)
    if compact and len(cells):
        cells.index = np.take(compact.rows, cells.index)
        cells.columns = np.take(compact.columns, cells.columns)
    merged = _merged_in_ods(path, name) if suffix == ".ods" else _merged_in(sheet)
    return Worksheet(name=name, cells=cells, merged=list(merged))


def _filled_rows(sheet: CalamineSheet) -> pd.DataFrame:
    rows = {
        index: list(map(_cell_value, row))
        for index, row in enumerate(sheet.to_python(skip_empty_area=False))
        if row.count("") < len(row)
    }
    return pd.DataFrame(list(rows.values()), index=list(rows), dtype=object)


def _cell_value(cell: Any) -> Any:
    cell_type = type(cell)
    if cell_type is float:
        return int(cell) if cell.is_integer() else cell
    if cell_type is date:
        return datetime(cell.year, cell.month, cell.day)
    return np.nan if cell in ("", " ") else cell


def _merged_in(sheet: CalamineSheet) -> Iterator[MergedCell]:
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        yield MergedCell(first_row=top, last_row=bottom, column=left)


def _merged_in_ods(path: Path, name: str) -> Iterator[MergedCell]:
    """Find the merged cells in the XML, since Calamine reports none for this format."""
    with zipfile.ZipFile(path) as archive:
        if b"number-rows-spanned" not in archive.read("content.xml"):
            return
        tables = xlsx_archive.parse_xml(archive, "content.xml").iter(_ODS_NAMESPACE + "table")
    table = next(table for table in tables if table.get(_ODS_NAMESPACE + "name") == name)
    rows = table.iter(_ODS_NAMESPACE + "table-row")
    for top, row in _with_ods_indices(rows, "number-rows-repeated"):
        for column, cell in _with_ods_indices(row, "number-columns-repeated"):
            height = int(cell.get(_ODS_NAMESPACE + "number-rows-spanned", 1))
            if height > 1:
                yield MergedCell(first_row=top, last_row=top + height - 1, column=column)


def _with_ods_indices(elements: Iterable[Any], repeat_attribute: str) -> Iterator[tuple[int, Any]]:
    """Number rows or cells from 0, where one element may stand for several."""
    index = 0
    for element in elements:
        yield index, element
        index += int(element.get(_ODS_NAMESPACE + repeat_attribute, 1))

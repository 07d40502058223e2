"""A workbook's sheets as cells, in memory that follows how many are filled, not where they lie."""

import io
import posixpath
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lxml import etree
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum
from xlsxwriter.utility import xl_cell_to_rowcol, xl_col_to_name, xl_rowcol_to_cell

from wcp.common import limits, log

BOOK = "xl/workbook.xml"
_ROW = re.compile(rb' r="(\d+)"')
_COLUMN = re.compile(rb' r="([A-Z]+)\d')
_ADDRESS = re.compile(rb'(<(?:\w+:)?c(?: [^>]*?)? r=")([A-Z]+)(\d+)"')
_SMALL_AREA = 1_000_000  # cells, empty ones included
_FAR = 50  # a lone cell beyond this many empty rows or columns is not part of the table
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

_Merged = tuple[int, int, int]  # first row, last row, column
_Places = tuple[list[int], list[int]]  # of rows and of columns


@dataclass
class Worksheet:
    name: str
    cells: pd.DataFrame  # its rows and columns are labeled with their places in the sheet
    merged: list[_Merged]

    def without_strays(self, path: Path) -> pd.DataFrame:
        cells = self.cells
        for axis in (0, 1):
            filled = cells.notna().to_numpy().sum(1 - axis)
            places, counts = cells.axes[axis][filled > 0], filled[filled > 0]
            kept = len(places)
            while kept > 1 and counts[kept - 1] == 1 and places[kept - 1] - places[kept - 2] > _FAR:
                kept -= 1
            for place in places[kept:]:
                other = cells.xs(place, axis).first_valid_index()
                address = xl_rowcol_to_cell(*((other, place) if axis else (place, other)))
                log.warning(f"Skipped cell {address} of {path}: it lies far from the table.")
            if kept < len(places):
                cells = cells.truncate(after=places[kept - 1], axis=axis)
        return cells

    def unmerged(self, body: pd.DataFrame) -> pd.DataFrame:
        """A cell that is merged downwards counts for all its rows that hold something else."""
        if not self.merged:
            return body
        values, used = body.to_numpy(object, copy=True), body.notna().to_numpy().any(1)
        for first, last, column in self.merged:
            if first in body.index and column in body.columns:
                rows, place = body.index.slice_indexer(first, last), body.columns.get_loc(column)
                values[rows, place][used[rows]] = values[rows.start, place]
        return pd.DataFrame(values, body.index, body.columns, dtype=object)


def read_sheets(path: Path, choose: Callable[[list[str], list[str]], list[str]]) -> list[Worksheet]:
    """The sheets that `choose` picks from the names of the visible and of the hidden ones."""
    with CalamineWorkbook.from_path(path) as annotations, warnings.catch_warnings(action="ignore"):
        every = [
            sheet for sheet in annotations.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet
        ]
        visible = [sheet.name for sheet in every if sheet.visible == SheetVisibleEnum.Visible]
        names = choose(visible, [sheet.name for sheet in every if sheet.name not in visible])
        return [_read_sheet(path, annotations, name) for name in names]


def _read_sheet(path: Path, annotations: CalamineWorkbook, name: str) -> Worksheet:
    places = None
    if path.suffix.lower() in (".xlsx", ".xlsm") and (packed := _packed(path, name)):
        annotations, places = CalamineWorkbook.from_filelike(packed[0]), packed[1]
    sheet = annotations.get_sheet_by_name(name)
    if path.suffix.lower() == ".ods":
        merged = list(_merged_in_ods(path, name))
    else:
        merged = [(top, end[0], left) for (top, left), end in sheet.merged_cell_ranges or ()]
    rows = enumerate(sheet.to_python(skip_empty_area=False))
    filled = {n: list(map(_value, row)) for n, row in rows if row.count("") < len(row)}
    cells = pd.DataFrame(list(filled.values()), list(filled), dtype=object)
    if places and filled:
        cells.index, cells.columns = (
            np.take(*pair) for pair in zip(places, cells.axes, strict=True)
        )
    return Worksheet(name, cells, merged)


def _value(cell: Any) -> Any:
    kind = type(cell)
    if kind is float:
        return int(cell) if cell.is_integer() else cell
    if kind is date:
        return datetime(cell.year, cell.month, cell.day)
    return np.nan if cell in ("", " ") else cell


def _packed(path: Path, name: str) -> tuple[io.BytesIO, _Places] | None:
    """If the sheet is mostly gaps: a copy of the workbook without them, and its lines' places.

    The reader sets memory aside for every cell up to the last, so one at XFD1048576 would end it.
    """
    with zipfile.ZipFile(path) as archive:
        part = sheet_parts(archive)[name]
        content = archive.read(part)
        last_row = max(map(int, _ROW.findall(content)), default=0)
        area = last_row * (1 + max(map(_column, set(_COLUMN.findall(content))), default=0))
        if area <= max(_SMALL_AREA, len(content) // 8):
            return None
        addresses = _ADDRESS.findall(content)
        rows = sorted({int(row) for _, _, row in addresses})
        columns = sorted({letters for _, letters, _ in addresses}, key=_column)
        limits.refuse_beyond(limits.SHEET_CELLS, len(rows) * len(columns), f"cells in {name!r}")
        new = {b"%d" % row: b'%d"' % (place + 1) for place, row in enumerate(rows)}
        new |= {letters: xl_col_to_name(place).encode() for place, letters in enumerate(columns)}
        content = _ADDRESS.sub(lambda cell: cell[1] + new[cell[2]] + new[cell[3]], content)
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as copy:
            for other in archive.namelist():
                copy.writestr(other, content if other == part else archive.read(other))
    packed.seek(0)
    return packed, ([row - 1 for row in rows], list(map(_column, columns)))


def _column(letters: bytes) -> int:
    return xl_cell_to_rowcol(f"{letters.decode()}1")[1]


def _merged_in_ods(path: Path, name: str) -> Iterator[_Merged]:
    def placed(elements: Any, repeats: str) -> Iterator[tuple[int, Any]]:
        place = 0
        for element in elements:
            yield place, element
            place += int(element.get(_ODS + repeats, 1))

    with zipfile.ZipFile(path) as archive:
        if b"number-rows-spanned" not in archive.read("content.xml"):
            return
        tables = parsed(archive, "content.xml").iter(_ODS + "table")
    table = next(table for table in tables if table.get(_ODS + "name") == name)
    for first, row in placed(table.iter(_ODS + "table-row"), "number-rows-repeated"):
        for column, cell in placed(row, "number-columns-repeated"):
            if (rows := int(cell.get(_ODS + "number-rows-spanned", 1))) > 1:
                yield first, first + rows - 1, column


def sheet_parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """Where each sheet's XML lies in an .xlsx file."""
    links = parsed(archive, "xl/_rels/workbook.xml.rels")
    targets = {link.get("Id"): posixpath.join("xl", link.get("Target")) for link in links}
    entries = parsed(archive, BOOK).iterfind("{*}sheets/{*}sheet")
    keys = {entry.get("name"): entry.xpath("@*[local-name() = 'id']")[0] for entry in entries}
    return {name: targets.get(key, "").lstrip("/") for name, key in keys.items()}


def parsed(archive: zipfile.ZipFile, part: str) -> Any:
    with archive.open(part) as file:
        return etree.parse(file, etree.XMLParser(resolve_entities=False)).getroot()

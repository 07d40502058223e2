"""Spreadsheet workbooks: reading one's table, and copying it with some cells changed."""

import io
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xlsxwriter
from lxml import etree
from xlsxwriter.utility import xl_cell_to_rowcol, xl_rowcol_to_cell

from wcp.common import InputError, limits, log
from wcp.data.examples import find_columns
from wcp.data.formats.layout import SAMPLE_ROWS, Changes, Layout, find_header, spelled_rows, tidy
from wcp.data.formats.worksheets import BOOK, parsed, read_sheets, sheet_parts
from wcp.data.own_columns import ROW_KEY
from wcp.data.parsing.cells import format_cell

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT = 1_048_575, 16_384, 32_767  # the format's own


@dataclass
class Workbook:
    """The `table` on one sheet of the workbook at `path`."""

    table: pd.DataFrame
    layout: Layout
    path: Path
    sheet: str

    @classmethod
    def read(cls, path: Path, wanted: str | None = None) -> "Workbook":
        """The `wanted` sheet, or else the fullest of those that are not hidden."""

        def choose(visible: list[str], hidden: list[str]) -> list[str]:
            if wanted is None or len(visible + hidden) == 1:
                return visible or hidden
            return find_columns([wanted], visible + hidden, "sheet")

        sheets = read_sheets(path, choose)
        sheet = max(sheets, key=lambda sheet: sheet.cells.notna().to_numpy().sum())
        if sum(not sheet.cells.empty for sheet in sheets) > 1:
            log.warning(f"Reading {sheet.name!r}, the largest sheet of {path}; see --sheet.")
        cells = sheet.without_strays(path)
        sample = spelled_rows(cells.head(SAMPLE_ROWS))
        header = find_header(sample, path)
        body = sheet.unmerged(cells.iloc[header + 1 :])
        table, layout = tidy(body, cells.index[header], sample[header], path)
        if wanted is not None and ROW_KEY not in table:  # the name is not meant for wcp's files
            find_columns([wanted], [sheet.name], "sheet")
        return cls(table, layout, path, sheet.name)

    def can_become(self, suffix: str) -> bool:
        """Whether `write_with` makes a file of that kind."""
        return suffix == self.path.suffix.lower() and suffix in (".xlsx", ".xlsm")

    def write_with(self, changes: Changes, path: Path) -> None:
        """Edits the sheet's XML: libraries that load a workbook lose charts and results."""
        values: dict[int, dict[int, Any]] = defaultdict(dict)
        for name, column in self.layout.places_of(changes).items():
            if name not in self.layout.columns:
                values[self.layout.header][column] = name
            for row, value in changes[name].items():
                values[self.layout.rows[row]][column] = value

        with zipfile.ZipFile(self.path) as original:
            annotations = parsed(original, BOOK)
            part = sheet_parts(original)[self.sheet]
            sheet = parsed(original, part)
            for number, row in _numbered(sheet.iterfind("{*}sheetData/{*}row")):
                for column, value in values.get(number, {}).items():
                    _set(_cell(row, number, column), value)
            _split_merged(sheet, values)
            # The sheet's stated extent is optional, and wrong once a column is added.
            etree.strip_elements(sheet, "{*}dimension")
            for calculation in annotations.iterfind("{*}calcPr"):
                calculation.set("fullCalcOnLoad", "1")  # formulas may count the labels
            edited = {BOOK: _serialised(annotations), part: _serialised(sheet)}
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as copy:
                for name in original.namelist():
                    copy.writestr(name, edited.get(name) or original.read(name))


def write_workbook(table: pd.DataFrame, path: Path, choices: Sequence[str] = ()) -> None:
    """The first column offers the `choices` in a dropdown, from a hidden sheet."""
    remedy = "Write to a .csv or a .parquet file."
    limits.refuse_beyond(_MOST_ROWS, len(table), "rows for a workbook", remedy)
    limits.refuse_beyond(_MOST_COLUMNS, table.shape[1], "columns for a workbook", remedy)
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as annotations:
        sheet = annotations.add_worksheet()
        shown = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss"}
        formats = {k: annotations.add_format({"num_format": f}) for k, f in shown.items()}
        for column, (name, cells) in enumerate(table.items()):
            sheet.write_string(0, column, str(name))
            for row, cell in enumerate(cells.to_numpy(object, na_value=None), 1):
                if isinstance(cell, bool | np.bool_):
                    sheet.write_boolean(row, column, cell)
                elif _fits_as_number(cell):
                    sheet.write_number(row, column, cell)
                elif _fits_as_date(cell):
                    kind = next(kind for kind in formats if isinstance(cell, kind))
                    sheet.write_datetime(row, column, cell, formats[kind])
                elif cell is not None:  # as text, which is never a formula and loses nothing
                    limits.refuse_beyond(_LONGEST_TEXT, len(str(cell)), "letters in a cell", remedy)
                    sheet.write_string(row, column, str(cell))
        if choices:
            offered = annotations.add_worksheet("choices")
            offered.hide()
            for row, choice in enumerate(choices):
                offered.write_string(row, 0, choice)
            rule = {"validate": "list", "source": f"=choices!$A$1:$A${len(choices)}"}
            sheet.data_validation(1, 0, len(table), 0, rule | {"show_error": False})
    path.write_bytes(content.getvalue())


def _fits_as_number(cell: Any) -> bool:
    return isinstance(cell, Real) and -1e15 < float(cell) < 1e15


def _fits_as_date(cell: Any) -> bool:
    if not isinstance(cell, date | time) or getattr(cell, "tzinfo", None):
        return False
    return isinstance(cell, time) or cell.year > 1900


def _split_merged(sheet: Any, values: dict[int, dict[int, Any]]) -> None:
    """A merged cell would show only the first of the values written into it."""
    for merged in sheet.findall("{*}mergeCells/{*}mergeCell"):
        corners = [xl_cell_to_rowcol(corner) for corner in merged.get("ref").split(":")]
        (top, left), bottom, every = corners[0], corners[-1][0], merged.getparent()
        if bottom > top and any(left in values.get(row, ()) for row in range(top, bottom + 1)):
            every.remove(merged)
            every.set("count", str(len(every)))
            if len(every) == 0:
                sheet.remove(every)


def _serialised(root: Any) -> bytes:
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True, standalone=True)


def _numbered(elements: Iterator[Any]) -> Iterator[tuple[int, Any]]:
    """Rows or cells with their places from 0. One that states none follows the one before."""
    place = -1
    for element in elements:
        stated = element.get("r")
        if stated is None:
            place += 1
        else:
            place = int(stated) - 1 if stated.isdecimal() else xl_cell_to_rowcol(stated)[1]
        yield place, element


def _cell(row: Any, number: int, column: int) -> Any:
    """The cell at that place, made if the row has none there."""
    address = xl_rowcol_to_cell(number, column)
    earlier = 0
    for place, cell in _numbered(row.iterfind("{*}c")):
        if place == column:
            cell.set("r", address)
            return cell
        earlier += place < column
    cell = _child(row, "c", r=address)
    row.insert(earlier, cell)
    row.attrib.pop("spans", None)
    return cell


def _set(cell: Any, value: Any) -> None:
    if cell.find("{*}f") is not None:
        raise InputError(f"Cell {cell.get('r')} holds a formula. To keep it, write to a .csv file.")
    del cell[:]
    cell.attrib.pop("t", None)
    if pd.isna(value):
        return
    if isinstance(value, bool | np.bool_):
        cell.set("t", "b")
        _child(cell, "v").text = str(int(value))
    elif isinstance(value, Real):
        _child(cell, "v").text = format_cell(value)
    else:
        cell.set("t", "inlineStr")
        _child(_child(cell, "is"), "t").text = format_cell(value)


def _child(parent: Any, name: str, **attributes: str) -> Any:
    return etree.SubElement(parent, etree.QName(etree.QName(parent).namespace, name), attributes)

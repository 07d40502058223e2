"""Spreadsheet workbooks: reading one's table, and copying it with some cells changed."""

import posixpath
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lxml import etree
from xlsxwriter.utility import xl_cell_to_rowcol, xl_rowcol_to_cell

from wcp.common import InputError, log
from wcp.io.cells import spell
from wcp.io.layout import SAMPLE_ROWS, Changes, Layout, find_header, spelled_rows, tidy

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_BOOK = "xl/workbook.xml"


@dataclass
class Workbook:
    """The `table` on the largest sheet of the workbook at `path`."""

    table: pd.DataFrame
    layout: Layout
    path: Path
    sheet: str

    @classmethod
    def read(cls, path: Path) -> "Workbook":
        options = {"dtype": object, "keep_default_na": False, "na_values": ["", " "]}
        sheets = pd.read_excel(path, None, header=None, engine="calamine", **options)
        name = max(sheets, key=lambda sheet: sheets[sheet].size)
        if sum(not sheet.empty for sheet in sheets.values()) > 1:
            log.warning(f"Reading {name!r}, the largest sheet of {path}.")
        cells = sheets[name]
        sample = spelled_rows(cells.head(SAMPLE_ROWS))
        header = find_header(sample, path)
        return cls(*tidy(cells.iloc[header + 1 :], sample[header], path), path, name)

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
            book = _parsed(original, _BOOK)
            part = self._sheet_part(original, book)
            sheet = _parsed(original, part)
            for number, row in _numbered(sheet.iterfind("{*}sheetData/{*}row")):
                for column, value in values.get(number, {}).items():
                    _set(_cell(row, number, column), value)
            # The sheet's stated extent is optional, and wrong once a column is added.
            etree.strip_elements(sheet, "{*}dimension")
            for calculation in book.iterfind("{*}calcPr"):
                calculation.set("fullCalcOnLoad", "1")  # formulas may count the labels
            edited = {_BOOK: _serialised(book), part: _serialised(sheet)}
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as copy:
                for name in original.namelist():
                    copy.writestr(name, edited.get(name) or original.read(name))

    def _sheet_part(self, archive: zipfile.ZipFile, book: Any) -> str:
        entry = next(s for s in book.iterfind("{*}sheets/{*}sheet") if s.get("name") == self.sheet)
        (key,) = entry.xpath("@*[local-name() = 'id']")
        links = _parsed(archive, "xl/_rels/workbook.xml.rels")
        target = next(link.get("Target") for link in links if link.get("Id") == key)
        return posixpath.join("xl", target).lstrip("/")


def _parsed(archive: zipfile.ZipFile, part: str) -> Any:
    with archive.open(part) as file:
        return etree.parse(file, etree.XMLParser(resolve_entities=False)).getroot()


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
        _child(cell, "v").text = spell(value)
    else:
        cell.set("t", "inlineStr")
        _child(_child(cell, "is"), "t").text = spell(value)


def _child(parent: Any, name: str, **attributes: str) -> Any:
    return etree.SubElement(parent, etree.QName(etree.QName(parent).namespace, name), attributes)

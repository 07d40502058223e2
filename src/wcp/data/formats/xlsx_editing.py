"""Copying an .xlsx workbook with some cells changed.

The sheet's XML is edited directly, because libraries that load a workbook lose its charts and the
results of its formulas.
"""

import zipfile
from collections.abc import Iterator
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lxml import etree
from xlsxwriter.utility import xl_cell_to_rowcol, xl_rowcol_to_cell

from wcp.common import InputError
from wcp.data.formats.errors import reading
from wcp.data.formats.xlsx_archive import WORKBOOK_PART, parse_xml, sheet_parts
from wcp.data.parsing.cells import format_cell

# These are new values by row and then by column, both counted from 0.
CellValues = dict[int, dict[int, Any]]


def copy_with_values(source: Path, target: Path, sheet_name: str, values: CellValues) -> None:
    """Copy the workbook at `source` to `target`, with new `values` on one sheet."""
    with reading(source), zipfile.ZipFile(source) as archive:
        sheet_part = sheet_parts(archive)[sheet_name]
        sheet = parse_xml(archive, sheet_part)
        workbook = parse_xml(archive, WORKBOOK_PART)

    for row_index, row in _with_indices(sheet.iterfind("{*}sheetData/{*}row")):
        for column, value in values.get(row_index, {}).items():
            _set_value(_find_or_add_cell(row, row_index, column), value)
    _split_merged_cells(sheet, values)
    # The sheet's stated extent is optional, and wrong once a column is added.
    etree.strip_elements(sheet, "{*}dimension")
    # Formulas may count the labels, so they must be computed again.
    for calculation in workbook.iterfind("{*}calcPr"):
        calculation.set("fullCalcOnLoad", "1")

    edited = {WORKBOOK_PART: _serialise(workbook), sheet_part: _serialise(sheet)}
    with (
        zipfile.ZipFile(source) as archive,
        zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as copy,
    ):
        for name in archive.namelist():
            with reading(source):
                content = edited.get(name) or archive.read(name)
            copy.writestr(name, content)


def _with_indices(elements: Iterator[Any]) -> Iterator[tuple[int, Any]]:
    """Number rows or cells from 0. One that has no address follows the one before."""
    index = -1
    for element in elements:
        address = element.get("r")
        if address is None:
            index += 1
        elif address.isdecimal():
            index = int(address) - 1
        else:
            _, index = xl_cell_to_rowcol(address)
        yield index, element


def _find_or_add_cell(row: Any, row_index: int, column: int) -> Any:
    address = xl_rowcol_to_cell(row_index, column)
    cells_before = 0
    for index, cell in _with_indices(row.iterfind("{*}c")):
        if index == column:
            cell.set("r", address)
            return cell
        if index < column:
            cells_before += 1
    cell = _add_child(row, "c", r=address)
    row.insert(cells_before, cell)
    # The row's stated range of columns is optional, and may now be wrong.
    row.attrib.pop("spans", None)
    return cell


def _set_value(cell: Any, value: Any) -> None:
    """Replace a cell's content and its type, which is the attribute "t", but keep its style."""
    address = cell.get("r")
    if cell.find("{*}f") is not None:
        raise InputError(f"Cell {address} holds a formula. To keep it, write to a .csv file.")
    del cell[:]
    cell.attrib.pop("t", None)
    if pd.isna(value):
        return
    if isinstance(value, bool | np.bool_):
        cell.set("t", "b")
        _add_child(cell, "v").text = "1" if value else "0"
    elif isinstance(value, Real):
        _add_child(cell, "v").text = format_cell(value)
    else:
        cell.set("t", "inlineStr")
        text = _add_child(_add_child(cell, "is"), "t")
        try:
            text.text = format_cell(value)
        except ValueError as error:
            raise InputError(
                f"Cell {address} cannot hold {format_cell(value)!r}, which has a control "
                "character. Write to a .csv file."
            ) from error


def _split_merged_cells(sheet: Any, values: CellValues) -> None:
    """Split cells that are merged downwards, which would show only the first of their `values`."""
    for merged in sheet.findall("{*}mergeCells/{*}mergeCell"):
        corners = merged.get("ref").split(":")
        top, left = xl_cell_to_rowcol(corners[0])
        bottom, _ = xl_cell_to_rowcol(corners[-1])
        if bottom > top and any(left in values.get(row, ()) for row in range(top, bottom + 1)):
            all_merged = merged.getparent()
            all_merged.remove(merged)
            all_merged.set("count", str(len(all_merged)))
            if len(all_merged) == 0:
                sheet.remove(all_merged)


def _add_child(parent: Any, name: str, **attributes: str) -> Any:
    namespace = etree.QName(parent).namespace
    return etree.SubElement(parent, etree.QName(namespace, name), attributes)


def _serialise(root: Any) -> bytes:
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True, standalone=True)

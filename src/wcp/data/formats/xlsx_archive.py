"""The XML parts inside an .xlsx file, and a compact copy of a sheet that is mostly gaps."""

import io
import posixpath
import re
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

from lxml import etree
from xlsxwriter.utility import xl_cell_to_rowcol, xl_col_to_name

from wcp.common import limits

SUFFIXES = (".xlsx", ".xlsm")
WORKBOOK_PART = "xl/workbook.xml"

_ROW_NUMBER = re.compile(rb' r="(\d+)"')
_COLUMN_LETTERS = re.compile(rb' r="([A-Z]+)\d')
# The groups are a cell's tag up to its address, the column's letters, and the row's number.
_CELL_ADDRESS = re.compile(rb'(<(?:\w+:)?c(?: [^>]*?)? r=")([A-Z]+)(\d+)"')
# A sheet of up to this many cells, empty ones included, fits in memory as it is.
_SMALL_AREA = 1_000_000


class CompactCopy(NamedTuple):
    """A workbook in which one sheet has lost its empty rows and columns.

    `rows` and `columns` give the original index of each that is left.
    """

    file: io.BytesIO
    rows: list[int]
    columns: list[int]


def parse_xml(archive: zipfile.ZipFile, part: str) -> Any:
    """Give the root element of one file in `archive`. Entities are not expanded."""
    with archive.open(part) as file:
        return etree.parse(file, etree.XMLParser(resolve_entities=False)).getroot()


def sheet_parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """Map each sheet's name to the path of its XML in `archive`."""
    links = parse_xml(archive, "xl/_rels/workbook.xml.rels")
    targets = {link.get("Id"): posixpath.join("xl", link.get("Target")) for link in links}
    parts = {}
    for sheet in parse_xml(archive, WORKBOOK_PART).iterfind("{*}sheets/{*}sheet"):
        link_id = sheet.xpath("@*[local-name() = 'id']")[0]
        parts[sheet.get("name")] = targets.get(link_id, "").lstrip("/")
    return parts


def compact_if_sparse(path: Path, sheet_name: str) -> CompactCopy | None:
    """Copy the workbook without the gaps in one sheet, or give None if that has few.

    Calamine sets memory aside for every cell up to the last, so one at XFD1048576 would kill it.
    """
    with zipfile.ZipFile(path) as archive:
        sheet_part = sheet_parts(archive)[sheet_name]
        xml = archive.read(sheet_part)
        if not _is_sparse(xml):
            return None
        addresses = _CELL_ADDRESS.findall(xml)
        row_numbers = sorted({int(number) for _, _, number in addresses})
        column_letters = sorted({letters for _, letters, _ in addresses}, key=_column_index)
        area = len(row_numbers) * len(column_letters)
        limits.refuse_beyond(limits.SHEET_CELLS, area, f"cells in {sheet_name!r}")
        xml = _readdress(xml, row_numbers, column_letters)

        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as copy:
            for part in archive.namelist():
                copy.writestr(part, xml if part == sheet_part else archive.read(part))
    file.seek(0)
    return CompactCopy(
        file=file,
        rows=[number - 1 for number in row_numbers],
        columns=[_column_index(letters) for letters in column_letters],
    )


def _is_sparse(xml: bytes) -> bool:
    """Tell whether a sheet spans far more cells than its XML could hold."""
    height = max(map(int, _ROW_NUMBER.findall(xml)), default=0)
    width = 1 + max(map(_column_index, set(_COLUMN_LETTERS.findall(xml))), default=0)
    return height * width > max(_SMALL_AREA, len(xml) // 8)


def _readdress(xml: bytes, row_numbers: list[int], column_letters: list[bytes]) -> bytes:
    """Move the cells so that these rows and columns follow each other from A1."""
    new_rows = {b"%d" % old: b"%d" % new for new, old in enumerate(row_numbers, start=1)}
    new_columns = {old: xl_col_to_name(new).encode() for new, old in enumerate(column_letters)}

    def readdress(match: re.Match[bytes]) -> bytes:
        tag, letters, number = match.groups()
        return tag + new_columns[letters] + new_rows[number] + b'"'

    return _CELL_ADDRESS.sub(readdress, xml)


def _column_index(letters: bytes) -> int:
    _, index = xl_cell_to_rowcol(f"{letters.decode()}1")
    return index

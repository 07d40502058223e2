"""Reading and writing a table in the format that its file's suffix names."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from wcp.common import InputError, limits
from wcp.data.formats import json_tables, parquet_tables, workbooks
from wcp.data.formats.delimited import DelimitedFile, write_delimited
from wcp.data.formats.errors import reading, writing
from wcp.data.formats.layout import Changes
from wcp.data.formats.text_files import read_text
from wcp.data.formats.workbooks import Workbook
from wcp.data.formats.xlsx_writing import write_workbook
from wcp.data.parsing.cells import sample
from wcp.data.photo_columns import without_image_bytes
from wcp.storage.files import replacing

# A file with any other suffix is taken for delimited text.
_NOT_DELIMITED = (parquet_tables.SUFFIX, *json_tables.SUFFIXES, *workbooks.SUFFIXES)
SUFFIXES = (".csv", ".tsv", *_NOT_DELIMITED)


@dataclass
class Records:
    """A table with nothing around it, as in Parquet or JSON."""

    table: pd.DataFrame


TableFile = Records | DelimitedFile | Workbook


def open_table(path: Path, encoding: str | None = None, sheet: str | None = None) -> TableFile:
    """Read the file at `path`. The cells of a text file stay text, as they were spelled."""
    if path.stat().st_size == 0:
        raise InputError(f"{path} is empty.")
    with reading(path):
        file = _read(path, encoding, sheet)
    limits.refuse_beyond(limits.COLUMNS, file.table.shape[1], f"columns in {path}")
    if file.table.empty:
        raise InputError(f"{path} has no rows of data.")
    return file


def _read(path: Path, encoding: str | None, sheet: str | None) -> TableFile:
    suffix = path.suffix.lower()
    if suffix in workbooks.SUFFIXES:
        return Workbook.read(path, sheet)
    if suffix in json_tables.SUFFIXES:
        return Records(json_tables.parse_json(read_text(path, encoding), path))
    if suffix == parquet_tables.SUFFIX:
        return Records(parquet_tables.from_arrow(pq.read_table(path)))
    return DelimitedFile.read(path, encoding)


def write_table(table: pd.DataFrame, path: Path, choices: Sequence[str] = ()) -> None:
    """Write atomically in the format that the suffix names, or as CSV if it names none.

    A workbook offers the `choices` in a dropdown in its first column.
    """
    with writing(path), replacing(path) as draft:
        write_as(table, draft, path.suffix, choices=choices)


def write_as(
    table: pd.DataFrame, path: Path, suffix: str, header: bool = True, choices: Sequence[str] = ()
) -> None:
    """Write straight to `path`, whatever its name, in the format of `suffix`."""
    suffix = suffix.lower()
    if suffix == parquet_tables.SUFFIX:
        parquet_tables.write_parquet(table, path)
    elif suffix in json_tables.SUFFIXES:
        json_tables.write_json(table, path, lines=suffix != ".json")
    elif suffix == ".xlsx":
        write_workbook(_with_arrays_as_text(table), path, choices)
    elif suffix in workbooks.SUFFIXES:
        raise InputError(f"wcp cannot write {suffix} files. Name an .xlsx or a .csv file.")
    else:
        top_rows = [table.columns] if header else []
        separator = "\t" if suffix == ".tsv" else ","
        write_delimited(top_rows, _with_arrays_as_text(table), path, separator, bom=False)


def write_changed(file: TableFile, changes: Changes, path: Path) -> None:
    """Write `file` with `changes`. In its own format, all that surrounds its table is kept."""
    suffix = path.suffix.lower()
    if isinstance(file, DelimitedFile) and suffix not in _NOT_DELIMITED:
        separator = "\t" if suffix == ".tsv" else file.separator
        with writing(path), replacing(path) as draft:
            file.write_with(changes, draft, separator)
    elif isinstance(file, Workbook) and file.can_write(suffix):
        with writing(path), replacing(path) as draft:
            file.write_with(changes, draft)
    else:
        table = _with_changes(file.table, changes)
        if suffix != parquet_tables.SUFFIX:
            table = without_image_bytes(table)
        write_table(table, path)


def _with_changes(table: pd.DataFrame, changes: Changes) -> pd.DataFrame:
    table = table.copy(deep=False)
    for name, values in changes.items():
        old = table[name] if name in table else pd.Series(index=table.index, dtype=object)
        table[name] = old.astype(object).mask(table.index.isin(values.index), values)
    return table


def _with_arrays_as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Write arrays in cells as JSON. NumPy would print a long one in part, and to few digits."""
    table = table.copy(deep=False)
    for name in table.columns[table.dtypes == "object"]:
        if any(isinstance(cell, np.ndarray) for cell in sample(table[name], 20)):
            table[name] = table[name].map(_array_as_text)
    return table


def _array_as_text(cell: Any) -> Any:
    return json.dumps(cell.tolist(), default=str) if isinstance(cell, np.ndarray) else cell

"""Table files of every format, in and out."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from wcp.common import InputError, limits
from wcp.data.formats import workbooks
from wcp.data.formats.delimited import DelimitedFile, write_delimited
from wcp.data.formats.layout import Changes
from wcp.data.formats.text_files import read_text
from wcp.data.formats.workbooks import Workbook, write_workbook
from wcp.data.parsing.cells import sample
from wcp.data.photo_columns import without_image_bytes
from wcp.storage.files import replacing

JSON = (".jsonl", ".ndjson", ".json")
_NOT_DELIMITED = (".parquet", *JSON, *workbooks.SUFFIXES)
SUFFIXES = (".csv", ".tsv", *_NOT_DELIMITED)


@dataclass
class Records:
    """A table with nothing around it."""

    table: pd.DataFrame


TableFile = Records | DelimitedFile | Workbook


def open_table(path: Path, encoding: str | None = None, sheet: str | None = None) -> TableFile:
    """The file at `path`. Cells of a text file stay text, as they were spelled."""
    if path.stat().st_size == 0:
        raise InputError(f"{path} is empty.")
    try:
        file = _read(path, encoding, sheet)
    except InputError:
        raise
    except Exception as error:  # each format's library has its own failures
        raise InputError(f"Cannot read {path}: {str(error).strip()}") from error
    limits.refuse_beyond(limits.COLUMNS, file.table.shape[1], f"columns in {path}")
    if file.table.empty:
        raise InputError(f"{path} has no rows of data.")
    return file


def _read(path: Path, encoding: str | None, sheet: str | None) -> TableFile:
    suffix = path.suffix.lower()
    if suffix in workbooks.SUFFIXES:
        return Workbook.read(path, sheet)
    if suffix in JSON:
        return of_json(path, read_text(path, encoding).strip())
    return (
        of_arrow(pq.read_table(path))
        if suffix == ".parquet"
        else DelimitedFile.read(path, encoding)
    )


def of_arrow(stored: pa.Table) -> Records:
    table = stored.to_pandas(integer_object_nulls=True).reset_index(drop=True)
    # The Hub stores classes as numbers, their names in the schema, and −1 for no label.
    described = json.loads((stored.schema.metadata or {}).get(b"huggingface", b"{}"))
    for name, feature in described.get("info", {}).get("features", {}).items():
        if isinstance(feature, dict) and feature.get("names") and name in table:
            table[name] = table[name].map(dict(enumerate(feature["names"])))
    return Records(table)


def of_json(path: Path, text: str) -> Records:
    if text.startswith("["):
        records = json.loads(text)
    else:
        records = []
        for number, line in enumerate(text.split("\n"), 1):
            try:
                records += [json.loads(line)] if line.strip() else []
            except json.JSONDecodeError as error:
                raise InputError(f"{path}, line {number}, is not JSON: {error.msg}.") from error
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f"{path} must hold one JSON object per row.")
    return Records(pd.DataFrame(records, dtype=object))


def write_table(table: pd.DataFrame, path: Path, choices: Sequence[str] = ()) -> None:
    """Write in the format that the suffix names, as CSV if it names none.

    A workbook offers the `choices` for its first column.
    """
    with replacing(path) as draft:
        write_as(table, draft, path.suffix, choices=choices)


def write_as(
    table: pd.DataFrame, path: Path, suffix: str, header: bool = True, choices: Sequence[str] = ()
) -> None:
    if (suffix := suffix.lower()) == ".parquet":
        _write_parquet(table, path)
    elif suffix in JSON:
        _write_json(table, path, lines=suffix != ".json")
    elif suffix == ".xlsx":
        write_workbook(_with_lists_spelled(table), path, choices)
    elif suffix in workbooks.SUFFIXES:
        raise InputError(f"wcp cannot write {suffix} files. Name an .xlsx or a .csv file.")
    else:
        top, separator = [table.columns] * header, "\t" if suffix == ".tsv" else ","
        write_delimited(top, _with_lists_spelled(table), path, separator, bom=False)


def write_changed(file: TableFile, changes: Changes, path: Path) -> None:
    """Write `file` with `changes`. In its own format, all that surrounds its table is kept."""
    suffix = path.suffix.lower()
    if isinstance(file, DelimitedFile) and suffix not in _NOT_DELIMITED:
        with replacing(path) as draft:
            file.write_with(changes, draft, "\t" if suffix == ".tsv" else file.separator)
    elif isinstance(file, Workbook) and file.can_become(suffix):
        with replacing(path) as draft:
            file.write_with(changes, draft)
    else:
        table = file.table.copy(deep=False)
        for name, values in changes.items():
            old = table[name] if name in table else pd.Series(None, table.index, object)
            table[name] = old.astype(object).mask(table.index.isin(values.index), values)
        write_table(table if suffix == ".parquet" else without_image_bytes(table), path)


def _with_lists_spelled(table: pd.DataFrame) -> pd.DataFrame:
    """NumPy would print a long array in part, and to few digits."""

    def spelled(cell: Any) -> Any:
        return json.dumps(cell.tolist(), default=str) if isinstance(cell, np.ndarray) else cell

    table = table.copy(deep=False)
    for name in table.columns[table.dtypes == "object"]:
        if any(isinstance(cell, np.ndarray) for cell in sample(table[name], 20)):
            table[name] = table[name].map(spelled)
    return table


def _write_json(table: pd.DataFrame, path: Path, lines: bool) -> None:
    """pandas would round the numbers and drop the dates' zones."""

    def plain(cell: Any) -> Any:
        if isinstance(cell, np.ndarray | np.generic):
            return cell.tolist()
        return cell.isoformat() if isinstance(cell, date | time) else str(cell)

    rows, names = table.astype(object).to_numpy(na_value=None), list(map(str, table.columns))
    encoder = json.JSONEncoder(default=plain, separators=(",", ":"))
    records = (encoder.encode(dict(zip(names, row, strict=True))) for row in rows)
    path.write_text("\n".join(records) + "\n" if lines else f"[{','.join(records)}]", "utf-8")


def _write_parquet(table: pd.DataFrame, path: Path) -> None:
    def column(values: pd.Series) -> pa.Array:
        try:
            return pa.array(values, from_pandas=True)
        except (pa.ArrowInvalid, pa.ArrowTypeError):  # a sheet's column of numbers and words
            return pa.array(values.astype("string"), from_pandas=True)

    pq.write_table(pa.table({str(name): column(table[name]) for name in table}), path)

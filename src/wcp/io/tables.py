"""Table files of every format, in and out."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from wcp.common import InputError, limits
from wcp.io import workbooks
from wcp.io.delimited import DelimitedFile, encoding_of, write_delimited
from wcp.io.files import replacing
from wcp.io.layout import Changes
from wcp.io.sheets import without_image_bytes
from wcp.io.workbooks import Workbook

_JSON = (".jsonl", ".ndjson", ".json")


@dataclass
class Records:
    """A table with nothing around it."""

    table: pd.DataFrame


TableFile = Records | DelimitedFile | Workbook


def open_table(path: Path) -> TableFile:
    """The file at `path`. Cells of a text file stay text, as they were spelled."""
    if path.stat().st_size == 0:
        raise InputError(f"{path} is empty.")
    try:
        file = _READERS.get(path.suffix.lower(), DelimitedFile.read)(path)
    except InputError:
        raise
    except Exception as error:  # each format's library has its own failures
        raise InputError(f"Cannot read {path}: {str(error).strip()}") from error
    limits.refuse_beyond(limits.COLUMNS, file.table.shape[1], f"columns in {path}")
    if file.table.empty:
        raise InputError(f"{path} has no rows of data.")
    return file


def _read_parquet(path: Path) -> Records:
    stored = pq.read_table(path)
    table = stored.to_pandas(integer_object_nulls=True).reset_index(drop=True)
    # The Hub stores classes as numbers, their names in the schema, and −1 for no label.
    described = json.loads((stored.schema.metadata or {}).get(b"huggingface", b"{}"))
    for name, feature in described.get("info", {}).get("features", {}).items():
        if isinstance(feature, dict) and feature.get("names") and name in table:
            table[name] = table[name].map(dict(enumerate(feature["names"])))
    return Records(table)


def _read_json(path: Path) -> Records:
    text = path.read_text(encoding_of(path)).lstrip("\ufeff").strip()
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


_READERS: dict[str, Callable[[Path], TableFile]] = {".parquet": _read_parquet}
_READERS |= dict.fromkeys(_JSON, _read_json) | dict.fromkeys(workbooks.SUFFIXES, Workbook.read)
SUFFIXES = (".csv", ".tsv", *_READERS)


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write in the format that the suffix names, as CSV if it names none."""
    suffix = path.suffix.lower()
    with replacing(path) as draft:
        if suffix == ".parquet":
            _write_parquet(table, draft)
        elif suffix in _JSON:
            exactly = {"date_format": "iso", "double_precision": 15}
            table.to_json(draft, orient="records", lines=suffix != ".json", **exactly)
        elif suffix == ".xlsx":
            as_typed = {"options": {"strings_to_formulas": False, "strings_to_urls": False}}
            with draft.open("wb") as file:
                table.to_excel(file, index=False, engine="xlsxwriter", engine_kwargs=as_typed)
        elif suffix in workbooks.SUFFIXES:
            raise InputError(f"wcp cannot write {suffix} files. Name an .xlsx or a .csv file.")
        else:
            separator = "\t" if suffix == ".tsv" else ","
            write_delimited([table.columns], table, draft, separator, bom=False)


def write_changed(file: TableFile, changes: Changes, path: Path) -> None:
    """Write `file` with `changes`. In its own format, all that surrounds its table is kept."""
    suffix = path.suffix.lower()
    if isinstance(file, DelimitedFile) and suffix not in _READERS:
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


def _write_parquet(table: pd.DataFrame, path: Path) -> None:
    def column(values: pd.Series) -> pa.Array:
        try:
            return pa.array(values, from_pandas=True)
        except (pa.ArrowInvalid, pa.ArrowTypeError):  # a sheet's column of numbers and words
            return pa.array(values.astype("string"), from_pandas=True)

    pq.write_table(pa.table({str(name): column(table[name]) for name in table}), path)

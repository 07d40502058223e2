"""Table files as people save them, and as spreadsheets can safely open them."""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from wcp import limits
from wcp.data.layout import find_header, spelled_rows, tidy
from wcp.errors import InputError
from wcp.files import replacing
from wcp.progress import log

SUFFIXES = (".csv", ".tsv", ".parquet", ".jsonl", ".ndjson", ".json", ".xlsx")
_SAMPLE_ROWS = 200
# What a spreadsheet would run as a formula. A leading apostrophe makes it text.
_FORMULA = r"'*[=+\-@\t\r][\s\S]"
_SIGNED_NUMBER = r"[+-][\d.,]+(?:[eE][+-]?\d+)?%?"


def read_table(path: Path) -> pd.DataFrame:
    """The table in `path`. Cells of a text file stay text, as they were spelled."""
    reader = _READERS.get(path.suffix.lower(), _read_delimited)
    if path.stat().st_size == 0:
        raise InputError(f"{path} is empty.")
    try:
        table = reader(path)
    except InputError:
        raise
    except Exception as error:  # each format's library has its own failures
        raise InputError(f"Cannot read {path}: {str(error).strip()}") from error
    limits.refuse_beyond(limits.COLUMNS, table.shape[1], f"columns in {path}")
    if table.empty:
        raise InputError(f"{path} has no rows of data.")
    return table


def _read_parquet(path: Path) -> pd.DataFrame:
    stored = pq.read_table(path)
    table = stored.to_pandas(integer_object_nulls=True).reset_index(drop=True)
    # The Hub stores classes as numbers, their names in the schema, and −1 for no label.
    described = json.loads((stored.schema.metadata or {}).get(b"huggingface", b"{}"))
    for name, feature in described.get("info", {}).get("features", {}).items():
        if isinstance(feature, dict) and feature.get("names") and name in table:
            table[name] = table[name].map(dict(enumerate(feature["names"])))
    return table


def _read_json(path: Path) -> pd.DataFrame:
    text = path.read_text(_encoding(path)).lstrip("\ufeff").strip()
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
    return pd.DataFrame(records, dtype=object)


def _read_workbook(path: Path) -> pd.DataFrame:
    options: dict[str, Any] = {"dtype": object, "keep_default_na": False, "na_values": ["", " "]}
    sheets = pd.read_excel(path, None, header=None, engine="calamine", **options)
    name = max(sheets, key=lambda sheet: sheets[sheet].size)
    if sum(not sheet.empty for sheet in sheets.values()) > 1:
        log.warning(f"Reading {name!r}, the largest sheet of {path}.")
    cells = sheets[name]
    sample = spelled_rows(cells.head(_SAMPLE_ROWS))
    header = find_header(sample, path)
    return tidy(cells.iloc[header + 1 :], sample[header], path)


def _encoding(path: Path) -> str:
    guess = charset_normalizer.from_path(
        path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0
    ).best()
    if guess is None:
        raise InputError(
            f"{path} is not a table in a known format or encoding. Save it as UTF-8 CSV."
        )
    return "utf-8-sig" if guess.encoding == "utf_8" else guess.encoding


def _read_delimited(path: Path) -> pd.DataFrame:
    encoding = _encoding(path)
    with path.open(encoding=encoding, newline="") as file:
        lines = list(islice(file, _SAMPLE_ROWS))
    separator = _find_separator(lines)
    sample = _split(lines, separator)
    header = find_header(sample, path)
    width = max(len(row) for row in sample[header:])
    limits.refuse_beyond(limits.COLUMNS, width, f"columns in {path}")
    with pd.read_csv(
        path,
        sep=separator,
        encoding=encoding,
        names=range(width),
        dtype="string[pyarrow]",
        keep_default_na=False,
        na_values=[""],
        skipinitialspace=True,
        skip_blank_lines=False,
        chunksize=max(1, 2_000_000 // width),  # bounds the Python strings alive at once
    ) as chunks:
        cells = pd.concat(chunks).iloc[header + 1 :]
    table = tidy(cells.apply(_unescaped), _unescaped(pd.Series(sample[header])).tolist(), path)
    table.attrs["separator"] = separator
    return table


def _split(lines: Sequence[str], separator: str) -> list[list[str]]:
    csv.field_size_limit(2**31 - 1)
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def _find_separator(lines: Sequence[str]) -> str:
    def regularity(separator: str) -> tuple[float, int]:
        widths = [len(row) for row in _split(lines, separator) if any(map(str.strip, row))]
        width, rows = (Counter(w for w in widths if w > 1).most_common(1) or [(1, 0)])[0]
        # The header counts for much: it has no decimal commas, and no sentences.
        return rows / max(1, len(widths)) + (widths[:1] == [width] and width > 1), width

    scores = {separator: regularity(separator) for separator in ("\t", ";", ",", "|")}
    best = max(scores, key=scores.__getitem__)
    if scores[best][0] >= 0.6:
        return best
    return " " if regularity(" ") >= (2, 3) else "\x1f"  # the latter splits nothing: one column


def _unescaped(column: pd.Series) -> pd.Series:
    if not column.str.startswith("'").any():
        return column
    return column.mask(column.str.match(f"'{_FORMULA}").fillna(False), column.str[1:])


def escaped(column: pd.Series) -> pd.Series:
    """The cells, such that a spreadsheet takes none for a formula. Reading undoes it."""
    if pd.api.types.is_numeric_dtype(column):
        return column
    text = column.astype("string")
    risky = text.str.match(_FORMULA) & ~text.str.fullmatch(_SIGNED_NUMBER)
    return text.mask(risky.fillna(False), "'" + text)


def write_table(table: pd.DataFrame, path: Path, separator: str | None = None) -> None:
    """Write in the format that the suffix names, as CSV if it names none."""
    suffix = path.suffix.lower()
    with replacing(path) as draft:
        if suffix == ".parquet":
            _write_parquet(table, draft)
        elif suffix in (".jsonl", ".ndjson", ".json"):
            lines = suffix != ".json"
            table.to_json(
                draft, orient="records", lines=lines, date_format="iso", double_precision=15
            )
        elif suffix == ".xlsx":
            as_typed = {"options": {"strings_to_formulas": False, "strings_to_urls": False}}
            with draft.open("wb") as file:
                table.to_excel(file, index=False, engine="xlsxwriter", engine_kwargs=as_typed)
        else:
            header = escaped(pd.Series(table.columns, dtype="string")).tolist()
            separator = "\t" if suffix == ".tsv" else separator
            mark = separator if separator and re.fullmatch(r"[\t;|]", separator) else ","
            table.apply(escaped).to_csv(draft, sep=mark, index=False, header=header)


def _write_parquet(table: pd.DataFrame, path: Path) -> None:
    def column(values: pd.Series) -> pa.Array:
        try:
            return pa.array(values, from_pandas=True)
        except (pa.ArrowInvalid, pa.ArrowTypeError):  # a sheet's column of numbers and words
            return pa.array(values.astype("string"), from_pandas=True)

    pq.write_table(pa.table({str(name): column(table[name]) for name in table}), path)


_READERS: dict[str, Callable[[Path], pd.DataFrame]] = {
    ".parquet": _read_parquet,
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _read_json),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), _read_workbook),
}

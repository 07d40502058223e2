"""Tables as JSON: an array of objects, or one object a line."""

import json
import re
from datetime import date, time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wcp.common import InputError

SUFFIXES = (".jsonl", ".ndjson", ".json")

# This matches the escape of a surrogate that lacks its other half, as a truncated emoji does.
_LONE_SURROGATE = re.compile(
    r"\\u[dD](?:[89abAB]..(?!\\u[dD][c-fC-F])|(?<!\\u[dD][89abAB]..\\u[dD])[c-fC-F])"
)


def parse_json(text: str, path: Path) -> pd.DataFrame:
    """Parse `text`, which comes from the file at `path`, into columns of Python objects."""
    text = text.strip()
    records = json.loads(text) if text.startswith("[") else _parse_lines(text, path)
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f"{path} must hold one JSON object per row.")
    if _LONE_SURROGATE.search(text):
        # JSON allows what UTF-8 does not. Failing here lets the message name the file.
        json.dumps(records, ensure_ascii=False).encode()
    return pd.DataFrame(records, dtype=object)


def _parse_lines(text: str, path: Path) -> list[Any]:
    records = []
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            continue
        try:
            records.append(json.loads(line))
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {number}, is not JSON: {error.msg}.") from error
    return records


def write_json(table: pd.DataFrame, path: Path, lines: bool) -> None:
    """Write one object a line, or else one array of them."""
    # `DataFrame.to_json` would round the numbers and drop the dates' zones.
    encoder = json.JSONEncoder(default=_as_json_value, separators=(",", ":"))
    names = [str(name) for name in table.columns]
    rows = table.astype(object).to_numpy(na_value=None)
    records = (encoder.encode(dict(zip(names, row, strict=True))) for row in rows)
    text = "\n".join(records) + "\n" if lines else f"[{','.join(records)}]"
    path.write_text(text, encoding="utf-8")


def _as_json_value(cell: Any) -> Any:
    if isinstance(cell, np.ndarray | np.generic):
        return cell.tolist()
    if isinstance(cell, date | time):
        return cell.isoformat()
    return str(cell)

"""The names of the classes as the command gets them: typed, or in a file."""

import json
import re
from pathlib import Path

from wcp.common import InputError
from wcp.data.examples import name_key
from wcp.data.formats.tables import SUFFIXES, open_table
from wcp.data.formats.text_files import read_text
from wcp.data.parsing.cells import as_text

_HEADINGS = ("name", "names", "class", "classes", "label", "labels", "tag", "tags", "category")


def read_classes(given: str, encoding: str | None = None) -> dict[str, str]:
    """Names with their descriptions: from "a,b", from lines of `name: description`, or a table."""
    path = Path(given[:4000])
    if "," in given and (len(given) > 250 or not path.is_file()):
        return _of_lines(given.split(","))
    if not path.is_file():
        raise InputError(f"There is no file {given}. Or list the classes with commas between.")
    if path.suffix.lower() == ".json":
        listed = json.loads(read_text(path, encoding))
        return listed if isinstance(listed, dict) else dict.fromkeys(map(str, listed), "")
    if path.suffix.lower() not in SUFFIXES:
        return _of_lines(read_text(path, encoding).splitlines())
    table = open_table(path, encoding).table.iloc[:, :2]
    rows = [list(table), *table.apply(as_text).fillna("").to_numpy().tolist()]
    named = rows[name_key(rows[0][0]) in _HEADINGS :]
    return {row[0]: "".join(row[1:]) for row in named if row[0]}


def _of_lines(lines: list[str]) -> dict[str, str]:
    parts = (re.split(r":\s|\t", line.strip(), maxsplit=1) for line in lines if line.strip())
    return {name.strip(): "".join(description).strip() for name, *description in parts}

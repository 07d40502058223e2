"""The names of the classes as the command gets them: typed, or in a file."""

import json
import re
from pathlib import Path

from wcp.common import InputError
from wcp.data.examples import name_key
from wcp.data.formats.errors import reading
from wcp.data.formats.tables import SUFFIXES, open_table
from wcp.data.formats.text_files import read_text
from wcp.data.parsing.cells import as_text

# A table whose first cell is none of these has no header, and starts with a class.
_HEADINGS = ("name", "names", "class", "classes", "label", "labels", "tag", "tags", "category")
# A longer text with commas is surely a list, and may be too long to look up as a file.
_MAX_FILE_NAME = 250
_MAX_PATH = 4000


def read_classes(given: str, encoding: str | None = None) -> dict[str, str]:
    """Map the names of classes to their descriptions, which may be empty.

    `given` is a list such as "a,b", or the path of a file. That is JSON, a table of names and
    descriptions, or text with a `name: description` a line.
    """
    path = Path(given[:_MAX_PATH])
    if "," in given and (len(given) > _MAX_FILE_NAME or not path.is_file()):
        return _from_lines(given.split(","))
    if not path.is_file():
        raise InputError(f"There is no file {given}. Or list the classes with commas between.")
    suffix = path.suffix.lower()
    with reading(path):
        if suffix == ".json":
            return _from_json(path, encoding)
        if suffix in SUFFIXES:
            return _from_table(path, encoding)
        return _from_lines(read_text(path, encoding).splitlines())


def _from_json(path: Path, encoding: str | None) -> dict[str, str]:
    classes = json.loads(read_text(path, encoding))
    if isinstance(classes, dict):
        return classes
    if isinstance(classes, list):
        return {str(name): "" for name in classes}
    raise InputError(f"{path} must hold a list of names, or an object of names and descriptions.")


def _from_table(path: Path, encoding: str | None) -> dict[str, str]:
    table = open_table(path, encoding).table.iloc[:, :2]
    header = list(table)
    rows = table.apply(as_text).fillna("").to_numpy().tolist()
    if name_key(header[0]) not in _HEADINGS:
        rows.insert(0, header)
    return {name: "".join(description) for name, *description in rows if name}


def _from_lines(lines: list[str]) -> dict[str, str]:
    entries = (re.split(r":\s|\t", line.strip(), maxsplit=1) for line in lines if line.strip())
    return {name.strip(): "".join(description).strip() for name, *description in entries}

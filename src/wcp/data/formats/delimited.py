"""CSV and its kin: read with every cell as it was spelled, and written safe for a spreadsheet."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from wcp.common import InputError, limits
from wcp.data.formats.layout import SAMPLE_ROWS, Changes, Layout, find_header, tidy
from wcp.data.formats.text_files import read_text
from wcp.data.parsing.cells import TEXT
from wcp.data.parsing.numbers import plain_numbers

_SEPARATORS = ("\t", ";", ",", "|")
# What a spreadsheet would run as a formula. A leading apostrophe makes it text.
_FORMULA = r"'*[=+\-@\t\r][\s\S]"
_ESCAPED = f"^'({_FORMULA})"
_SIGNED_NUMBER = r"[+-][\d.,]+(?:[eE][+-]?\d+)?%?"


@dataclass
class DelimitedFile:
    """A file's `table`, and all that is needed to write the file again around it."""

    table: pd.DataFrame
    layout: Layout
    top: list[list[str]]  # any title, and then the header
    body: pd.DataFrame  # every row below the header, by its place in the file
    separator: str
    plain_utf8: bool

    @classmethod
    def read(
        cls,
        path: Path,
        encoding: str | None = None,
        piece: bytes | None = None,
        ends: tuple[bool, bool] = (True, True),
    ) -> "DelimitedFile":
        """Or a `piece` of it under its header, which has the file's two `ends` or not."""
        content = read_text(path, encoding, piece).encode()
        lines = list(islice(_lines(content), SAMPLE_ROWS))
        separator, header = cls.outline("".join(lines), path)
        width = max(len(row) for row in islice(_rows(lines, separator), header, None))
        limits.refuse_beyond(limits.COLUMNS, width, f"columns in {path}")

        above = _rows(lines, separator)
        top = [[re.sub(_ESCAPED, r"\1", cell) for cell in row] for row in islice(above, header + 1)]
        body = _read_quickly(content, separator, width, above.line_num)
        if body is None:
            body = _read(path, content, separator, width, len(top))
        body.index = pd.RangeIndex(len(top), len(top) + len(body))
        for place, column in body.items():
            if _any_starts_with(column.array.__arrow_array__(), "'"):
                body[place] = column.str.replace(_ESCAPED, r"\1", regex=True)
        table, layout = tidy(body, header, top[-1], path, ends)
        return cls(table, layout, top, body, separator, len(content) == path.stat().st_size)

    @staticmethod
    def outline(start: str, path: Path) -> tuple[str, int]:
        """The separator, and the header's row."""
        lines = list(_lines(start.encode()))
        separator = _find_separator(lines)
        return separator, find_header(list(_rows(lines, separator)), path)

    def write_with(self, changes: Changes, path: Path, separator: str) -> None:
        top, body = [*self.top], self.body.copy(deep=False)
        for name, place in self.layout.places_of(changes).items():
            if place not in body:
                top[-1] = [*top[-1], *[""] * (place - len(top[-1])), name]
                body[place] = pd.Series(index=body.index, dtype=TEXT)
            new = changes[name].astype(TEXT).set_axis(self.layout.rows[changes[name].index])
            body[place] = body[place].mask(body.index.isin(new.index), new)
        separator = separator if separator in _SEPARATORS else ","
        # A spreadsheet takes a file for UTF-8 only if it starts with the byte order mark.
        write_delimited(top, body, path, separator, bom=not self.plain_utf8)


def _lines(content: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def _rows(lines: Iterable[str], separator: str) -> Any:
    csv.field_size_limit(2**31 - 1)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def records(lines: Iterable[str], separator: str) -> Iterator[str]:
    """Each row as it is spelled. A quoted cell may span lines."""
    taken: list[str] = []
    for _ in _rows((taken.append(line) or line for line in lines), separator):  # type: ignore[func-returns-value]
        yield "".join(taken)
        taken.clear()


def _find_separator(lines: Sequence[str]) -> str:
    def regularity(separator: str) -> tuple[float, int]:
        if not any(separator in line for line in lines):
            return 0, 1
        widths = [len(row) for row in _rows(lines, separator) if any(map(str.strip, row))]
        width, rows = (Counter(w for w in widths if w > 1).most_common(1) or [(1, 0)])[0]
        # The header counts for much: it has no decimal commas, and no sentences.
        return rows / max(1, len(widths)) + (widths[:1] == [width] and width > 1), width

    scores = {separator: regularity(separator) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    if scores[best][0] >= 0.6:
        return best
    return " " if regularity(" ") >= (2, 3) else "\x1f"  # the latter splits nothing: one column


def _read_quickly(content: bytes, separator: str, width: int, skipped: int) -> pd.DataFrame | None:
    """What `_read` gives, by Arrow; None unless the cells were written as a program would."""
    names = [str(place) for place in range(width)]
    reading = ReadOptions(column_names=names, skip_rows=skipped)
    reading.block_size = max(1 << 20, 16_384 * width)  # small blocks of a wide file are overhead
    parsing = ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=False)
    as_text = dict.fromkeys(names, pa.large_string())
    converting = ConvertOptions(column_types=as_text, null_values=[""], strings_can_be_null=True)
    try:
        cells = read_csv(pa.BufferReader(content), reading, parsing, converting)
    except pa.ArrowInvalid:
        return None
    # Arrow misses a quote that follows a space, and lets an unclosed one swallow all later rows.
    padded = any(_any_starts_with(column, " ") for column in cells.columns)
    if padded or len(cells) == 0 or set(cells[-1][-1].as_py() or "") & set("\r\n"):
        return None
    columns = (pd.arrays.ArrowStringArray(column) for column in cells.columns)
    return pd.DataFrame(dict(enumerate(columns)), copy=False)


def _read(path: Path, content: bytes, separator: str, width: int, skipped: int) -> pd.DataFrame:
    parts = []
    with _lines(content) as file:
        # An unclosed quote would swallow this last line too.
        rows = islice(_rows(chain(file, ["end"]), separator), skipped, None)
        while chunk := list(islice(rows, 1 + 100_000 // width)):  # bounds the strings alive
            columns = (pd.array(pa.array(c, "large_string"), TEXT) for c in zip_longest(*chunk))
            parts.append(pd.DataFrame(dict(enumerate(columns)), range(len(chunk))))
            last = chunk[-1]
    if not parts or last != ["end"]:
        raise InputError(f"A quote in {path} is never closed.")
    cells = pd.concat([pd.DataFrame(columns=range(width), dtype=TEXT), *parts], ignore_index=True)
    return cells.mask(cells == "").iloc[:-1]


def _holds(cells: pa.ChunkedArray, character: str) -> bool:
    return any(character.encode() in bytes(chunk.buffers()[2] or b"") for chunk in cells.chunks)


def _any_starts_with(cells: pa.ChunkedArray, prefix: str) -> bool:
    # The raw bytes rule out most columns ten times sooner.
    return _holds(cells, prefix) and bool(pc.any(pc.starts_with(cells, prefix)).as_py())


def escaped(column: pd.Series) -> pd.Series:
    """The cells as text that a spreadsheet takes for no formula. Reading undoes it."""
    if column.dtype.kind in "iuf":  # Arrow spells numbers five times as fast
        return pd.Series(pa.array(column).cast(pa.large_string()), column.index, TEXT)
    text = column.astype(TEXT)
    numbers = plain_numbers(text)
    if numbers is not None and np.isfinite(numbers).sum() == text.count():
        return text
    risky = text.str.match(_FORMULA) & ~text.str.fullmatch(_SIGNED_NUMBER)
    return text.mask(risky.fillna(False), "'" + text)


def write_delimited(top: list, body: pd.DataFrame, path: Path, separator: str, bom: bool) -> None:
    """The rows of `top`, which may differ in length, and then those of `body`."""

    def fields(column: pd.Series) -> pd.Series:
        text, special = escaped(column).fillna(""), f'{separator}"\r\n'
        if not any(_holds(text.array.__arrow_array__(), character) for character in special):
            return text
        return text.mask(text.str.contains(f"[{special}]"), '"' + text.str.replace('"', '""') + '"')

    columns = [pa.array(fields(column)) for _, column in body.items()]
    lines = pc.binary_join_element_wise(*columns, pa.scalar(separator, pa.large_string()))
    with path.open("w", encoding="utf_8_sig" if bom else "utf_8", newline="") as file:
        file.writelines(separator.join(fields(pd.Series(row, dtype=TEXT))) + "\n" for row in top)
        for start in range(0, len(lines), 4096):
            file.write("\n".join(lines[start : start + 4096].to_pylist()) + "\n")

"""Splitting delimited text into cells, each of which stays as it was spelled."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from wcp.common import InputError
from wcp.data.formats.layout import find_header
from wcp.data.parsing.cells import TEXT

SEPARATORS = ("\t", ";", ",", "|")
# No text has this control character, so it leaves each line as one cell.
_NO_SEPARATOR = "\x1f"
# A separator must split at least this share of the rows alike, unless the header agrees with it.
_MIN_REGULARITY = 0.6
# This is the largest limit that the csv module takes on every system.
_MAX_FIELD_SIZE = 2**31 - 1
# The slow parser converts this many cells at a time, which bounds the Python strings alive.
_CELLS_PER_BATCH = 100_000
_SENTINEL = "end"


class Outline(NamedTuple):
    """A file's separator, and the index of the row that is its header."""

    separator: str
    header_row: int


class _Regularity(NamedTuple):
    # This is the share of rows that have the usual width, plus 1 if the first row has it.
    score: float
    width: int


def find_outline(start: str, path: Path) -> Outline:
    """Find the separator and the header from the first lines of the file at `path`."""
    lines = list(open_lines(start.encode()))
    separator = _find_separator(lines)
    return Outline(separator, find_header(list(csv_reader(lines, separator)), path))


def open_lines(content: bytes) -> io.TextIOWrapper:
    """Open UTF-8 `content` as lines that keep their own endings."""
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="")


def csv_reader(lines: Iterable[str], separator: str) -> Any:
    """Make a `csv.reader` that takes cells of any size, and spaces before a quote."""
    csv.field_size_limit(_MAX_FIELD_SIZE)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def raw_rows(lines: Iterable[str], separator: str) -> Iterator[str]:
    """Yield each row as it is spelled. A row with a quoted cell may span lines."""
    consumed: list[str] = []

    def recorded_lines() -> Iterator[str]:
        for line in lines:
            consumed.append(line)
            yield line

    for _ in csv_reader(recorded_lines(), separator):
        yield "".join(consumed)
        consumed.clear()


def _find_separator(lines: Sequence[str]) -> str:
    regularities = {separator: _regularity(lines, separator) for separator in SEPARATORS}
    best = max(regularities, key=regularities.__getitem__)
    if regularities[best].score >= _MIN_REGULARITY:
        return best
    # Sentences have spaces too, so those must split every row alike, and into several cells.
    by_spaces = _regularity(lines, " ")
    if by_spaces.score >= 2 and by_spaces.width >= 3:
        return " "
    return _NO_SEPARATOR


def _regularity(lines: Sequence[str], separator: str) -> _Regularity:
    """Measure how evenly `separator` splits the lines."""
    widths = []
    if any(separator in line for line in lines):
        widths = [len(row) for row in csv_reader(lines, separator) if any(map(str.strip, row))]
    rows_by_width = Counter(width for width in widths if width > 1)
    if not rows_by_width:
        return _Regularity(score=0, width=1)
    width, rows = rows_by_width.most_common(1)[0]
    score = rows / len(widths)
    # The header counts for much, since it has no decimal commas and no sentences.
    if widths[0] == width:
        score += 1
    return _Regularity(score, width)


def parse_with_arrow(
    content: bytes, separator: str, width: int, skipped_lines: int
) -> pd.DataFrame | None:
    """Do what `parse_with_csv` does, far quicker. Give None unless the file is well formed."""
    names = [str(index) for index in range(width)]
    read_options = ReadOptions(
        column_names=names,
        skip_rows=skipped_lines,
        # Small blocks of a wide file are mostly overhead.
        block_size=max(1 << 20, 16_384 * width),
    )
    parse_options = ParseOptions(
        delimiter=separator, newlines_in_values=True, ignore_empty_lines=False
    )
    convert_options = ConvertOptions(
        column_types=dict.fromkeys(names, pa.large_string()),
        null_values=[""],
        strings_can_be_null=True,
    )
    try:
        cells = read_csv(pa.BufferReader(content), read_options, parse_options, convert_options)
    except pa.ArrowInvalid:
        return None
    # Arrow misses a quote that follows a space.
    if len(cells) == 0 or any(any_starts_with(column, " ") for column in cells.columns):
        return None
    # It also lets an unclosed quote swallow all later rows.
    last_cell = cells[-1][-1].as_py() or ""
    if "\n" in last_cell or "\r" in last_cell:
        return None
    columns = (pd.arrays.ArrowStringArray(column) for column in cells.columns)
    return pd.DataFrame(dict(enumerate(columns)), copy=False)


def parse_with_csv(
    content: bytes, separator: str, width: int, skipped_rows: int, path: Path
) -> pd.DataFrame:
    """Parse rows of any length into at least `width` columns of text, with blanks missing."""
    batches = []
    last_row = None
    batch_size = 1 + _CELLS_PER_BATCH // width
    with open_lines(content) as file:
        # An unclosed quote would swallow this added line too.
        rows = islice(csv_reader(chain(file, [_SENTINEL]), separator), skipped_rows, None)
        while batch := list(islice(rows, batch_size)):
            batches.append(_as_frame(batch))
            last_row = batch[-1]
    if last_row != [_SENTINEL]:
        raise InputError(f"A quote in {path} is never closed.")
    all_columns = pd.DataFrame(columns=range(width), dtype=TEXT)
    cells = pd.concat([all_columns, *batches], ignore_index=True)
    return cells.mask(cells == "").iloc[:-1]


def _as_frame(rows: list[list[str]]) -> pd.DataFrame:
    columns = (pd.array(pa.array(cells, pa.large_string()), TEXT) for cells in zip_longest(*rows))
    return pd.DataFrame(dict(enumerate(columns)), index=range(len(rows)))


def may_contain(cells: pa.ChunkedArray, character: str) -> bool:
    """Search a column's raw bytes, which rules out most columns ten times sooner than its cells."""
    # The third buffer of an array of strings holds their characters.
    return any(character.encode() in bytes(chunk.buffers()[2] or b"") for chunk in cells.chunks)


def any_starts_with(cells: pa.ChunkedArray, character: str) -> bool:
    """Tell whether some cell starts with `character`."""
    return may_contain(cells, character) and bool(pc.any(pc.starts_with(cells, character)).as_py())

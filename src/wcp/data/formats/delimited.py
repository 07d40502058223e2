"""CSV and its kin: read with every cell as it was spelled, and written safe for a spreadsheet."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wcp.common import limits
from wcp.data.formats import csv_parsing
from wcp.data.formats.layout import SAMPLE_ROWS, WHOLE_FILE, Changes, Ends, Layout, extract_table
from wcp.data.formats.text_files import read_text
from wcp.data.parsing.cells import TEXT
from wcp.data.parsing.numbers import plain_numbers

# A spreadsheet would run such a cell as a formula. A leading apostrophe makes it text.
_FORMULA = r"'*[=+\-@\t\r][\s\S]"
_ESCAPED_FORMULA = f"^'({_FORMULA})"
_SIGNED_NUMBER = r"[+-][\d.,]+(?:[eE][+-]?\d+)?%?"
_LINES_PER_WRITE = 4096


@dataclass
class DelimitedFile:
    """A text file's table, and all that is needed to write the file again around it.

    Attributes
    ----------
    table : DataFrame
        The data, as text.
    layout : Layout
        Where the table lies in the file.
    top_rows : list of list of str
        Any title, and then the header.
    body : DataFrame
        Every row below the header, indexed by its position in the file.
    separator : str
        The character between cells.
    is_plain_utf8 : bool
        Whether the file is UTF-8 with no byte order mark.
    """

    table: pd.DataFrame
    layout: Layout
    top_rows: list[list[str]]
    body: pd.DataFrame
    separator: str
    is_plain_utf8: bool

    @classmethod
    def read(
        cls,
        path: Path,
        encoding: str | None = None,
        chunk: bytes | None = None,
        ends: Ends = WHOLE_FILE,
    ) -> Self:
        """Read the file at `path`, or only a `chunk` of its rows that is given with the header."""
        content = read_text(path, encoding, chunk).encode()
        lines = list(islice(csv_parsing.open_lines(content), SAMPLE_ROWS))
        separator, header_row = csv_parsing.find_outline("".join(lines), path)
        rows_from_header = islice(csv_parsing.csv_reader(lines, separator), header_row, None)
        width = max(map(len, rows_from_header))
        limits.refuse_beyond(limits.COLUMNS, width, f"columns in {path}")

        reader = csv_parsing.csv_reader(lines, separator)
        top_rows = [_unescape_row(row) for row in islice(reader, header_row + 1)]
        body = csv_parsing.parse_with_arrow(content, separator, width, reader.line_num)
        if body is None:
            body = csv_parsing.parse_with_csv(content, separator, width, len(top_rows), path)
        body.index = pd.RangeIndex(len(top_rows), len(top_rows) + len(body))
        _unescape_in_place(body)

        table, layout = extract_table(body, top_rows[-1], header_row, path, ends)
        return cls(
            table=table,
            layout=layout,
            top_rows=top_rows,
            body=body,
            separator=separator,
            is_plain_utf8=len(content) == path.stat().st_size,
        )

    def write_with(self, changes: Changes, path: Path, separator: str) -> None:
        """Write the file to `path` with `changes`, and with all that surrounds its table."""
        header = list(self.top_rows[-1])
        body = self.body.copy(deep=False)
        for name, column in self.layout.column_indices(changes).items():
            if column not in body:
                header += [""] * (column - len(header))
                header.append(name)
                body[column] = pd.Series(index=body.index, dtype=TEXT)
            rows = self.layout.rows[changes[name].index]
            values = changes[name].astype(TEXT).set_axis(rows)
            body[column] = body[column].mask(body.index.isin(rows), values)
        if separator not in csv_parsing.SEPARATORS:
            separator = ","
        top_rows = [*self.top_rows[:-1], header]
        # A spreadsheet takes a file for UTF-8 only if it starts with the byte order mark.
        write_delimited(top_rows, body, path, separator, bom=not self.is_plain_utf8)


def _unescape_row(row: list[str]) -> list[str]:
    return [re.sub(_ESCAPED_FORMULA, r"\1", cell) for cell in row]


def _unescape_in_place(body: pd.DataFrame) -> None:
    for index, column in body.items():
        if csv_parsing.any_starts_with(column.array.__arrow_array__(), "'"):
            body[index] = column.str.replace(_ESCAPED_FORMULA, r"\1", regex=True)


def escape_formulas(column: pd.Series) -> pd.Series:
    """Convert the cells to text that a spreadsheet takes for no formula. Reading undoes it."""
    if column.dtype.kind in "iuf":
        # Arrow formats numbers five times as fast as pandas.
        strings = pa.array(column).cast(pa.large_string())
        return pd.Series(strings, index=column.index, dtype=TEXT)
    text = column.astype(TEXT)
    numbers = plain_numbers(text)
    if numbers is not None and np.isfinite(numbers).sum() == text.count():
        return text
    is_formula = text.str.match(_FORMULA) & ~text.str.fullmatch(_SIGNED_NUMBER)
    return text.mask(is_formula.fillna(False), "'" + text)


def write_delimited(
    top_rows: Sequence[Sequence[str]], body: pd.DataFrame, path: Path, separator: str, bom: bool
) -> None:
    """Write `top_rows`, which may differ in length, and then `body`, as UTF-8."""
    columns = [pa.array(_as_fields(column, separator)) for _, column in body.items()]
    lines = pc.binary_join_element_wise(*columns, pa.scalar(separator, pa.large_string()))
    with path.open("w", encoding="utf_8_sig" if bom else "utf_8", newline="") as file:
        for row in top_rows:
            fields = _as_fields(pd.Series(row, dtype=TEXT), separator)
            file.write(separator.join(fields) + "\n")
        for start in range(0, len(lines), _LINES_PER_WRITE):
            batch = lines[start : start + _LINES_PER_WRITE]
            file.write("\n".join(batch.to_pylist()) + "\n")


def _as_fields(column: pd.Series, separator: str) -> pd.Series:
    """Escape the cells, and quote those that need it."""
    text = escape_formulas(column).fillna("")
    special = f'{separator}"\r\n'
    strings = text.array.__arrow_array__()
    if not any(csv_parsing.may_contain(strings, character) for character in special):
        return text
    quoted = '"' + text.str.replace('"', '""') + '"'
    return text.mask(text.str.contains(f"[{special}]"), quoted)

"""Numbers as people spell them: with decimal commas, grouped thousands and currency signs."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from wcp.common import InputError
from wcp.data.parsing.cells import (
    STRAY_SHARE,
    TEXT,
    as_text,
    clean_text,
    is_text,
    report_strays,
    sample,
    with_ascii_digits,
)

# These are currencies, the percent sign, and the apostrophes and spaces that group thousands.
_SYMBOLS = "[$€£¥₹%'’ \u00a0\u202f]|^(?:USD|EUR|GBP|CHF)|(?:USD|EUR|GBP|CHF)$"
# Accountants write -5 as (5) or as 5-.
_ACCOUNTING_NEGATIVE = r"^\((.+)\)$|^(.+)-$"
_OTHER_MARK = {".": ",", ",": "."}
# Read as a decimal, an ambiguous cell such as 999,999 is always below this.
_ABOVE_ANY_AMBIGUOUS = 1000.0
# A table's decimal mark is sought in this many rows, and as many columns.
_SAMPLE_SIZE = 200


def _number_pattern(decimal: str, thousands: str) -> str:
    # India groups by twos, as in 12,34,567.
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}]\d{{2,3}})*[{thousands}]\d{{3}})"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    return rf"[+-]?(?:{digits}(?:[eE][+-]?\d+)?|(?i:inf|infinity))"


_NUMBER_BY_MARK = {
    ".": _number_pattern(decimal=".", thousands=","),
    ",": _number_pattern(decimal=",", thousands="."),
}


def looks_numeric(cell: str) -> bool:
    """Tell whether one cell is a number, with either decimal mark."""
    return any(re.fullmatch(pattern, cell.strip()) for pattern in _NUMBER_BY_MARK.values())


def holds_numbers(cells: pd.Series) -> bool:
    """Tell whether nearly all of a sample of strings are numbers."""
    if cells.str.fullmatch(_NUMBER_BY_MARK["."]).all():
        return True
    return _is_number(cells).mean() >= 1 - STRAY_SHARE


def non_numbers(column: pd.Series) -> pd.Series:
    """Give the cells that are neither missing nor a number."""
    text = clean_text(column).dropna()
    return text[~_is_number(text)]


def decimal_mark(table: pd.DataFrame) -> str | None:
    """Give the decimal mark that the table's first numbers show, or None if they show none."""
    head = table.iloc[:_SAMPLE_SIZE]
    names = _text_columns(head)[:_SAMPLE_SIZE]
    cells = pd.Series(head[names].to_numpy(object).ravel(), dtype=TEXT)
    is_valid = _valid_by_mark(_strip_symbols(as_text(cells)))
    with_point = is_valid["."].sum()
    with_comma = is_valid[","].sum()
    if with_point == with_comma:
        return None
    return "." if with_point > with_comma else ","


def disambiguate_numbers(table: pd.DataFrame, mark: str | None) -> pd.DataFrame:
    """Rewrite ambiguous numbers so that `mark` is plainly their decimal mark.

    With a point, 1,234 becomes 1,234.0, and with a comma it becomes 1,2340. A table that shows a
    decimal mark of its own is left alone.
    """
    if mark is None or decimal_mark(table):
        return table
    table = table.copy(deep=False)
    # A point is the default, so 1.234 needs rewriting only for a decimal comma.
    ambiguous_marks = ",." if mark == "," else ","
    for name in _text_columns(table):
        if not table[name].str.contains(f"[{ambiguous_marks}]").any():
            continue
        if not _holds_ambiguous_numbers(table[name]):
            continue
        for ambiguous_mark in ambiguous_marks:
            suffix = "0" if ambiguous_mark == mark else f"{mark}0"
            pattern = rf"^(\D*[1-9]\d{{0,2}}[{ambiguous_mark}]\d{{3}})(\D*)$"
            cells = table[name].astype(object)  # Arrow's patterns have no \g.
            table[name] = cells.str.replace(pattern, rf"\g<1>{suffix}\2", regex=True)
    return table


def plain_numbers(column: pd.Series) -> np.ndarray | None:
    """Parse into float64 if each cell is blank or a number as programs write it, or give None."""

    def parse(cells: pd.Series) -> np.ndarray:
        is_string = isinstance(cells.dtype, pd.StringDtype)
        return _cast_to_float(cells if is_string else as_text(cells))

    try:
        # Arrow's cast goes on to the end after it has failed, so a few cells are tried first.
        parse(column.iloc[:100])
        return parse(column)
    except pa.ArrowInvalid:
        return None


@dataclass(frozen=True)
class NumberFormat:
    """The way in which a column reads 1,234 and 1.234. No other spelling is ambiguous.

    Attributes
    ----------
    decimal : str
        The column's decimal mark.
    grouped_below : float
        The other mark groups thousands in a cell that, as a decimal, would be smaller than this.
    """

    decimal: str = "."
    grouped_below: float = _ABOVE_ANY_AMBIGUOUS

    @classmethod
    def fit(cls, column: pd.Series, table_mark: str | None) -> tuple[Self, np.ndarray]:
        """Find a column's format, and give it with the values. `table_mark` settles a doubt."""
        mark = "."
        has_grouping = False
        values = _read_directly(column, table_mark)
        if values is None:
            mark, has_grouping = _detect_marks(clean_text(column), table_mark)
            values = cls(decimal=mark).read(column)
        stride = 1 + len(values) // 10_000
        magnitudes = np.abs(values[::stride])
        if has_grouping or np.isnan(magnitudes).all():
            return cls(decimal=mark), values
        return cls(decimal=mark, grouped_below=_grouping_bound(magnitudes)), values

    def read(self, column: pd.Series) -> np.ndarray:
        """Parse into float64, with NaN for what is missing. No cell's value depends on another."""
        numbers = _read_directly(column, self.decimal)
        if numbers is not None:
            return numbers
        text = clean_text(column)
        if self.decimal == ",":
            # A point could group thousands here, so the quick cast must fail on it.
            numbers = plain_numbers(text.str.replace(".", "_").str.replace(",", "."))
        else:
            numbers = plain_numbers(text)
        return self._read_formatted(text) if numbers is None else numbers

    def _read_formatted(self, text: pd.Series) -> np.ndarray:
        """Parse cells that may have symbols, grouped thousands or the other decimal mark."""
        bare = _strip_symbols(text)
        is_valid = _valid_by_mark(bare)
        report_strays(text, is_valid["."] | is_valid[","], "numbers")

        def read_with(mark: str) -> np.ndarray:
            ungrouped = bare.where(is_valid[mark]).str.replace(_OTHER_MARK[mark], "")
            return _cast_to_float(ungrouped.str.replace(",", "."))

        own = read_with(self.decimal)
        other = read_with(_OTHER_MARK[self.decimal])
        is_too_large_to_be_grouped = (abs(other) < abs(own)) & (abs(other) >= self.grouped_below)
        values = np.where(np.isnan(own) | is_too_large_to_be_grouped, other, own)
        is_percentage = text.str.endswith("%").fillna(False)
        return values / np.where(is_percentage, 100, 1)


def _grouping_bound(magnitudes: np.ndarray) -> float:
    """Choose `grouped_below` for a column that has never had the other mark.

    A later cell with that mark should mean whatever suits the values seen. Whole numbers may grow
    tenfold before it is read as a fraction. Other numbers must shrink tenfold before it is not.
    """
    are_whole = np.array_equal(magnitudes, magnitudes.round(), equal_nan=True)
    bound = np.nanmax(magnitudes) / 100 if are_whole else np.nanmin(magnitudes) / 10
    return float(min(bound, _ABOVE_ANY_AMBIGUOUS))


def _read_directly(column: pd.Series, mark: str | None) -> np.ndarray | None:
    """Give the values if no cell needs cleaning up, and else None."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan)
    return None if mark == "," else plain_numbers(column)


def _detect_marks(text: pd.Series, table_mark: str | None) -> tuple[str, bool]:
    """Find a column's decimal mark, and whether the other mark groups thousands in it."""
    bare = _strip_symbols(text.dropna().drop_duplicates())
    is_valid = _valid_by_mark(bare)
    need_point = bare[is_valid["."] & ~is_valid[","]]
    need_comma = bare[is_valid[","] & ~is_valid["."]]
    if len(need_point) and len(need_comma):
        raise InputError(
            f"Column {text.name!r} mixes decimal marks, "
            f"as in {need_point.iloc[0]} and {need_comma.iloc[0]}."
        )
    known_mark = table_mark
    if len(need_point):
        known_mark = "."
    elif len(need_comma):
        known_mark = ","

    mark = known_mark or "."
    grouped = bare[is_valid[mark] & bare.str.contains(_OTHER_MARK[mark], regex=False)]
    if known_mark is None and len(grouped):
        raise InputError(
            f"In column {text.name!r}, {grouped.iloc[0]} could have a decimal comma or a "
            "thousands separator. Save it with a decimal point and no separator."
        )
    return mark, len(grouped) > 0


def _holds_ambiguous_numbers(column: pd.Series) -> bool:
    """Tell whether a column is numbers, and none of them shows its decimal mark."""
    text = clean_text(column)
    is_valid = _valid_by_mark(_strip_symbols(text))
    return is_valid["."].equals(is_valid[","]) and holds_numbers(sample(text))


def _text_columns(table: pd.DataFrame) -> list[str]:
    return [
        name for name, dtype in table.dtypes.items() if dtype.kind == "O" and is_text(table[name])
    ]


def _strip_symbols(text: pd.Series) -> pd.Series:
    """Remove currencies and the like, and write the minus and the digits in ASCII."""
    text = text.str.replace(_SYMBOLS, "", regex=True).str.replace("−", "-")
    text = text.str.replace(_ACCOUNTING_NEGATIVE, r"-\1\2", regex=True)
    return with_ascii_digits(text)


def _valid_by_mark(text: pd.Series) -> dict[str, pd.Series]:
    """Tell, for each decimal mark, which cells are numbers if read with it."""
    return {
        mark: text.str.fullmatch(pattern).fillna(False) for mark, pattern in _NUMBER_BY_MARK.items()
    }


def _is_number(text: pd.Series) -> pd.Series:
    is_valid = _valid_by_mark(_strip_symbols(text))
    return is_valid["."] | is_valid[","]


def _cast_to_float(text: pd.Series) -> np.ndarray:
    return np.asarray(pa.array(text).cast(pa.float64()))

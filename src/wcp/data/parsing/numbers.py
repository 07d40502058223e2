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
    is_text,
    present,
    report_strays,
    sample,
)

_DECORATION = "[$€£¥₹%'’ \u00a0\u202f]|^(?:USD|EUR|GBP|CHF)|(?:USD|EUR|GBP|CHF)$"
_OTHER = {".": ",", ",": "."}
_ALWAYS = 1000.0  # above any number that one mark could either part or group


def _number_pattern(decimal: str, thousands: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}]\d{{2,3}})*[{thousands}]\d{{3}})"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    return rf"[+-]?(?:{digits}(?:[eE][+-]?\d+)?|(?i:inf|infinity))"


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def looks_numeric(cell: str) -> bool:
    return any(re.fullmatch(pattern, cell.strip()) for pattern in _NUMBER.values())


def _undecorated(text: pd.Series) -> pd.Series:
    text = text.str.replace(_DECORATION, "", regex=True).str.replace("−", "-")
    return text.str.replace(r"^\((.+)\)$|^(.+)-$", r"-\1\2", regex=True)


def _fits(text: pd.Series) -> dict[str, pd.Series]:
    return {mark: text.str.fullmatch(pattern).fillna(False) for mark, pattern in _NUMBER.items()}


def holds_numbers(cells: pd.Series) -> bool:
    if cells.str.fullmatch(_NUMBER["."]).all():
        return True
    fits = _fits(_undecorated(cells))
    return (fits["."] | fits[","]).mean() >= 1 - STRAY_SHARE


def non_numbers(column: pd.Series) -> pd.Series:
    """The cells that are neither missing nor a number."""
    text = present(column).dropna()
    fits = _fits(_undecorated(text))
    return text[~(fits["."] | fits[","])]


def _spelled(table: pd.DataFrame) -> list[str]:
    wordy = (name for name, kind in table.dtypes.items() if kind.kind == "O")
    return [name for name in wordy if is_text(table[name])]


def decimal_mark(table: pd.DataFrame) -> str | None:
    """The decimal mark that the table's first numbers show, if they show one."""
    cells = table.iloc[:200][_spelled(table.iloc[:200])[:200]].to_numpy(object).ravel()
    fits = _fits(_undecorated(as_text(pd.Series(cells, dtype=TEXT))))
    lead = int(fits["."].sum()) - int(fits[","].sum())
    return None if lead == 0 else "." if lead > 0 else ","


def settled(table: pd.DataFrame, mark: str | None) -> pd.DataFrame:
    """Where a table shows no decimal mark, 1,234 is spelled out so that only `mark` can be it."""
    if mark is None or decimal_mark(table):
        return table
    table, marks = table.copy(deep=False), ",." if mark == "," else ","
    for name in _spelled(table):
        if not table[name].str.contains(f"[{marks}]").any():
            continue
        fits = _fits(_undecorated(present(table[name])))
        if fits["."].equals(fits[","]) and holds_numbers(sample(present(table[name]))):
            for found in marks:
                ending = "0" if found == mark else f"{mark}0"
                pattern = rf"^(\D*[1-9]\d{{0,2}}[{found}]\d{{3}})(\D*)$"
                cells = table[name].astype(object)  # Arrow's patterns have no \g
                table[name] = cells.str.replace(pattern, rf"\g<1>{ending}\2", regex=True)
    return table


@dataclass(frozen=True)
class NumberFormat:
    """How a column reads 1,234 and 1.234. Every other spelling says for itself what it means."""

    decimal: str = "."
    # The other mark groups thousands in a cell that, as a decimal, would be smaller than this.
    grouped_below: float = _ALWAYS

    @classmethod
    def fit(cls, column: pd.Series, table_mark: str | None) -> tuple[Self, np.ndarray]:
        """The column's format, and its values."""
        mark, groups, values = ".", False, _as_they_are(column, table_mark)
        if values is None:
            mark, groups = _marks_in(present(column), table_mark)
            values = cls(mark).read(column)
        sizes = np.abs(values[:: 1 + len(values) // 10_000])
        if groups or np.isnan(sizes).all():
            return cls(mark), values
        # The other mark is new to the column, so a cell with it means what suits the values seen.
        # Whole numbers may grow tenfold before it is a fraction; others must shrink tenfold.
        whole = np.array_equal(sizes, sizes.round(), equal_nan=True)
        bound = np.nanmax(sizes) / 100 if whole else np.nanmin(sizes) / 10
        return cls(mark, float(min(bound, _ALWAYS))), values

    def read(self, column: pd.Series) -> np.ndarray:
        """Float64, with NaN for what is missing. No cell's value depends on another's."""
        if (numbers := _as_they_are(column, self.decimal)) is not None:
            return numbers
        text = usual = present(column)
        if self.decimal == ",":  # a point could then part thousands, and the cast must fail on it
            usual = text.str.replace(".", "_").str.replace(",", ".")
        numbers = plain_numbers(usual)
        return self._decorated(text) if numbers is None else numbers

    def _decorated(self, text: pd.Series) -> np.ndarray:
        bare = _undecorated(text)
        fits = _fits(bare)
        report_strays(text, fits["."] | fits[","], "numbers")
        plain = {mark: bare.where(fits[mark]).str.replace(_OTHER[mark], "") for mark in _OTHER}
        readings = {mark: _cast(cells.str.replace(",", ".")) for mark, cells in plain.items()}
        own, other = readings[self.decimal], readings[_OTHER[self.decimal]]
        foreign = np.isnan(own) | ((abs(other) < abs(own)) & (abs(other) >= self.grouped_below))
        percent = text.str.endswith("%").fillna(False)
        return np.where(foreign, other, own) / np.where(percent, 100, 1)


def _as_they_are(column: pd.Series, mark: str | None) -> np.ndarray | None:
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan)
    return None if mark == "," else plain_numbers(column)


def _marks_in(text: pd.Series, table_mark: str | None) -> tuple[str, bool]:
    """A column's decimal mark, and whether the other one occurs in it."""
    bare = _undecorated(text.dropna().drop_duplicates())
    fits = _fits(bare)
    only = {mark: bare[fits[mark] & ~fits[other]] for mark, other in _OTHER.items()}
    if len(only["."]) and len(only[","]):
        first, second = (cells.iloc[0] for cells in only.values())
        raise InputError(f"Column {text.name!r} mixes decimal marks, as in {first} and {second}.")
    mark = next((mark for mark, cells in only.items() if len(cells)), table_mark)
    grouped = bare[fits[mark or "."] & bare.str.contains(_OTHER[mark or "."], regex=False)]
    if mark is None and len(grouped):
        raise InputError(
            f"In column {text.name!r}, {grouped.iloc[0]} could have a decimal comma or a "
            "thousands separator. Save it with a decimal point and no separator."
        )
    return mark or ".", len(grouped) > 0


def plain_numbers(column: pd.Series) -> np.ndarray | None:
    """The column as float64 if every cell is blank or a number as a program writes it."""
    try:
        for part in (column.iloc[:100], column):  # a cast goes on to the end after it has failed
            numbers = _cast(part if isinstance(part.dtype, pd.StringDtype) else as_text(part))
    except pa.ArrowInvalid:
        return None
    return numbers


def _cast(text: pd.Series) -> np.ndarray:
    return np.asarray(pa.array(text).cast(pa.float64()))

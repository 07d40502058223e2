"""Dates as people spell them."""

import warnings

import numpy as np
import pandas as pd

from wcp.common import InputError, log
from wcp.io.cells import STRAY_SHARE, as_text, by_distinct, present, report_strays

_IN_FIGURES = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}"
_DAY_AND_MONTH = r"\d{1,2}\w{0,2}[-. ]+[A-Za-z]{3,9}|[A-Za-z]{3,9}\.? \d{1,2}\w{0,2}"
_DATE = rf"(?:{_IN_FIGURES}|(?:\w+,? )?(?:{_DAY_AND_MONTH})[-,. ]+\d{{2,4}})(?:[ T,].*)?"
_DAY_OR_MONTH_FIRST = r"^(\d{1,2})[-/.](\d{1,2})[-/.]\d{2,4}"


def holds_dates(cells: pd.Series) -> bool:
    if cells.str.fullmatch(_DATE).mean() < 1 - STRAY_SHARE:
        return False
    return _parse_dates(cells.iloc[:50], False).notna().mean() >= 1 - STRAY_SHARE


def day_comes_first(column: pd.Series, known: bool | None = None) -> bool | None:
    """How to read 01/02/2024, going by the column's other dates; None if it has none like it."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return None
    text = as_text(column).str[:10].drop_duplicates()  # without their times, few are distinct
    parts = text.str.extract(_DAY_OR_MONTH_FIRST).dropna().astype(int)
    day_first, month_first = (parts > 12).any().tolist()
    unclear = text[parts.index[parts[0] != parts[1]]]
    if day_first != month_first:
        return day_first
    if unclear.empty or (known is not None and not day_first):
        return known
    if not day_first and "." in unclear.iloc[0][:3]:
        return True  # nobody writes month.day.year
    where = f"In column {column.name!r}, dates such as {unclear.iloc[0]}"
    raise InputError(f"{where} could have the day or the month first. Write them as YYYY-MM-DD.")


def read_dates(column: pd.Series, day_first: bool | None) -> np.ndarray:
    """Days since 1970, weekday and month. With no `day_first`, the dates must show their order."""
    if pd.api.types.is_datetime64_any_dtype(column):
        dates = pd.to_datetime(column, utc=True)
    else:
        text = present(column)
        swap = bool(day_comes_first(column)) if day_first is None else day_first
        dates = by_distinct(text, lambda distinct: _parse_dates(distinct, swap))
        if _contrary(text, swap).any():
            log.warning(f"Dates in {column.name!r} differ in order. Unclear ones follow training.")
        report_strays(text, dates.notna(), "dates")
    days = (dates - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)
    parts = days, dates.dt.day_of_week, dates.dt.month
    return np.stack([part.to_numpy(float) for part in parts], 1)


def _contrary(text: pd.Series, day_first: bool) -> pd.Series:
    """The dates whose month would be over 12."""
    return text.str.match(r"\d\d?[-/.]" * day_first + r"(?:1[3-9]|[23]\d)[-/.]").fillna(False)


def _parse_dates(text: pd.Series, day_first: bool) -> pd.Series:
    # Read apart are 2024-01-02, whose fields `dayfirst` would swap, and contrary dates,
    # since pandas would read all that follow the first of them in its order.
    year_first = text.str.match(r"\d{4}").fillna(False)
    contrary = _contrary(text, day_first)
    dates = _dates(text.mask(year_first | contrary), None, day_first)
    dates = dates.mask(contrary, _dates(text.where(contrary), None, not day_first))
    return dates.mask(year_first, _dates(text.where(year_first), "ISO8601", day_first=False))


def _dates(text: pd.Series, usual_form: str | None, day_first: bool) -> pd.Series:
    """With no `usual_form`, it is that of the first cell."""

    def parsed(cells: pd.Series, form: str | None) -> pd.Series:
        dates = pd.to_datetime(cells, format=form, dayfirst=day_first, utc=True, errors="coerce")
        return dates.dt.as_unit("us")

    # Cells of one form are read at once; "mixed" takes each alone, and slowly.
    with warnings.catch_warnings(action="ignore"):
        alike = parsed(text, usual_form)
        return alike.fillna(parsed(text.where(alike.isna()), "mixed"))

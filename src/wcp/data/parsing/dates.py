"""Dates as people spell them."""

import re
import warnings

import numpy as np
import pandas as pd

from wcp.common import InputError, log
from wcp.data.parsing.cells import STRAY_SHARE, as_text, by_distinct, present, report_strays, sample

_IN_FIGURES = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}"
_DAY_AND_MONTH = r"\d{1,2}\w{0,2}[-. ]+[A-Za-z]{3,9}|[A-Za-z]{3,9}\.? \d{1,2}\w{0,2}"
_DATE = rf"(?:{_IN_FIGURES}|(?:\w+,? )?(?:{_DAY_AND_MONTH})[-,. ]+\d{{2,4}})(?:[ T,].*)?"
_DAY_OR_MONTH_FIRST = r"^(\d{1,2})[-/.](\d{1,2})[-/.]\d{2,4}"
_ZONE = r"\d:\d\d(?:[:.]\d+)* ?(?:Z|UTC|GMT|([+-])(\d\d):?(\d\d)?)$"

# A spreadsheet counts days from 1899-12-30. Smaller counts than these are more often years.
SERIALS = range(2200, 100_000)
_SERIAL_OF_1970 = 25_569
_SERIAL = r"(?:2[2-9]\d\d|[3-9]\d{3}|[1-9]\d{4})(?:[.,]\d+)?"
_DATE_NAME = re.compile(
    r"(?i:(^|[\W_])(date|datum|fecha|dob|born|birthday|timestamp|created|updated)($|[\W_])"
    r"|(birth|date)(date|time)$|ed[_ ](at|on)$)|[a-z](Date|edAt|edOn)$"
)


def holds_serials(column: pd.Series) -> bool:
    """Whether a column of numbers is dates that lost their format, as its name must say."""
    if not _DATE_NAME.search(str(column.name)):
        return False
    return bool(present(sample(column)).dropna().str.fullmatch(_SERIAL).all())


def with_serials(column: pd.Series) -> pd.Series:
    """A column of numbers, with any date in it as a spreadsheet would count it."""
    text = present(column)
    dated = text.str.fullmatch(_DATE).fillna(False)
    if not dated.any():
        return column
    days = pd.Series(read_dates(text.where(dated), None)[:, 0] + _SERIAL_OF_1970, text.index)
    return text.mask(dated, days.map("{:.6f}".format))


def holds_dates(cells: pd.Series) -> bool:
    spelled = cells.str.fullmatch(_DATE)
    if not spelled.any() or (spelled | cells.str.fullmatch(_SERIAL)).mean() < 1 - STRAY_SHARE:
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


def zone_of(column: pd.Series) -> float:
    """By how many hours the column's clocks are usually ahead of UTC."""
    zones = as_text(sample(column, 50)).str.extract(_ZONE).fillna("0").replace("", "0")
    signs, hours, minutes = zones.to_numpy(object).T
    ahead = np.where(signs == "-", -1, 1) * (hours.astype(float) + minutes.astype(float) / 60)
    return float(np.quantile(ahead, 0.5, method="lower")) if len(ahead) else 0.0


def read_dates(column: pd.Series, day_first: bool | None, zone: float = 0.0) -> np.ndarray:
    """Days since 1970, weekday, month and hour; those of a date with a zone as they are in `zone`.

    With no `day_first`, the dates must show their order.
    """
    if pd.api.types.is_datetime64_any_dtype(column):
        dates, zoned = pd.to_datetime(column, utc=True), column.dt.tz is not None
    else:
        text = present(column)
        swap = bool(day_comes_first(column)) if day_first is None else day_first
        dates = by_distinct(text, lambda distinct: _parse_dates(distinct, swap))
        if _contrary(text, swap).any():
            log.warning(f"Dates in {column.name!r} differ in order. Unclear ones follow training.")
        report_strays(text, dates.notna(), "dates")
        zoned = bool(zone) and (text.str.count(_ZONE) > 0).to_numpy(bool, na_value=False)
    dates += pd.to_timedelta(np.broadcast_to(zone * zoned, len(dates)), "h").as_unit("s")
    days = (dates - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)
    parts = days, dates.dt.day_of_week, dates.dt.month, dates.dt.hour + dates.dt.minute / 60
    return np.stack([part.to_numpy(float, na_value=np.nan) for part in parts], 1)


def _contrary(text: pd.Series, day_first: bool) -> pd.Series:
    """The dates whose month would be over 12."""
    return text.str.match(r"\d\d?[-/.]" * day_first + r"(?:1[3-9]|[23]\d)[-/.]").fillna(False)


def _parse_dates(text: pd.Series, day_first: bool) -> pd.Series:
    # Read apart are 2024-01-02, whose fields `dayfirst` would swap, and contrary dates,
    # since pandas would read all that follow the first of them in its order.
    if (counted := text.str.fullmatch(_SERIAL).fillna(False)).any():
        days = text.where(counted).str.replace(",", ".").astype("Float64") - _SERIAL_OF_1970
        dates = pd.to_datetime((days * 86_400).round().astype("Int64"), unit="s", utc=True)
        return _parse_dates(text.mask(counted), day_first).mask(counted, dates.dt.as_unit("us"))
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

"""Dates as people spell them, and as the serial numbers that spreadsheets store."""

import re
import warnings

import numpy as np
import pandas as pd

from wcp.common import InputError, log
from wcp.data.parsing.cells import (
    STRAY_SHARE,
    as_text,
    clean_text,
    parse_distinct,
    report_strays,
    sample,
    with_ascii_digits,
)

_IN_FIGURES = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}"
_DAY_AND_MONTH_NAME = r"\d{1,2}\w{0,2}[-. ]+[A-Za-z]{3,9}|[A-Za-z]{3,9}\.? \d{1,2}\w{0,2}"
# A weekday may come first, as in "Mon, 3rd May 2024".
_IN_WORDS = rf"(?:\w+,? )?(?:{_DAY_AND_MONTH_NAME})[-,. ]+\d{{2,4}}"
# A time may follow the date.
_DATE = rf"(?:{_IN_FIGURES}|{_IN_WORDS})(?:[ T,].*)?"
_DAY_OR_MONTH_FIRST = r"^(\d{1,2})[-/.](\d{1,2})[-/.]\d{2,4}"
_FIRST_FIELD_OVER_12 = r"(?:1[3-9]|[23]\d)[-/.]"
_SECOND_FIELD_OVER_12 = rf"\d\d?[-/.]{_FIRST_FIELD_OVER_12}"
# The groups are the sign, the hours and the minutes of the offset from UTC.
_ZONE = r"\d:\d\d(?:[:.]\d+)* ?(?:Z|UTC|GMT|([+-])(\d\d):?(\d\d)?)$"

# A spreadsheet counts days from 1899-12-30. Smaller counts than these are more often years.
SERIALS = range(2200, 100_000)
_SERIAL = r"(?:2[2-9]\d\d|[3-9]\d{3}|[1-9]\d{4})(?:[.,]\d+)?"
_SERIAL_OF_1970 = 25_569
_SECONDS_PER_DAY = 86_400
# This matches names such as "date", "birthdate", "shipped_on" and "createdAt".
_DATE_COLUMN_NAME = re.compile(
    r"(?i:(^|[\W_])(date|datum|fecha|dob|born|birthday|timestamp|created|updated)($|[\W_])"
    r"|(birth|date)(date|time)$|ed[_ ](at|on)$)|[a-z](Date|edAt|edOn)$"
)


def holds_serials(column: pd.Series) -> bool:
    """Tell whether a column of numbers is dates that lost their format. Its name must say so."""
    if not _DATE_COLUMN_NAME.search(str(column.name)):
        return False
    text = clean_text(sample(column)).dropna()
    return bool(text.str.fullmatch(_SERIAL).all())


def dates_to_serials(column: pd.Series) -> pd.Series:
    """Replace any date in a column of numbers by its serial number."""
    text = clean_text(column)
    is_date = text.str.fullmatch(_DATE).fillna(False)
    if not is_date.any():
        return column
    days = read_dates(text.where(is_date), day_first=None)[:, 0]
    serials = pd.Series(days + _SERIAL_OF_1970, index=text.index)
    return text.mask(is_date, serials.map("{:.6f}".format))


def holds_dates(cells: pd.Series) -> bool:
    """Tell whether nearly all of a sample of strings are dates. Some may be serial numbers."""
    is_date = cells.str.fullmatch(_DATE)
    if not is_date.any():
        return False
    if (is_date | cells.str.fullmatch(_SERIAL)).mean() < 1 - STRAY_SHARE:
        return False
    dates = _parse_dates(cells.iloc[:50], day_first=False)
    return dates.notna().mean() >= 1 - STRAY_SHARE


def day_comes_first(column: pd.Series, known: bool | None = None) -> bool | None:
    """Decide how to read 01/02/2024, going by the column's other dates.

    Parameters
    ----------
    column : Series
        The dates.
    known : bool or None
        The order that was found earlier, which holds unless these dates show another.

    Returns
    -------
    bool or None
        None if no order is known and no date needs one.

    Raises
    ------
    InputError
        If a date could be read in both ways, and nothing decides between them.
    """
    if pd.api.types.is_datetime64_any_dtype(column):
        return None
    # Without their times, few dates are distinct.
    text = as_text(column).str[:10].drop_duplicates()
    fields = text.str.extract(_DAY_OR_MONTH_FIRST).dropna().astype(int)
    shows_day_first, shows_month_first = (fields > 12).any().tolist()
    if shows_day_first != shows_month_first:
        return shows_day_first

    ambiguous = text[fields.index[fields[0] != fields[1]]]
    if ambiguous.empty:
        return known
    example = ambiguous.iloc[0]
    shows_both_orders = shows_day_first and shows_month_first
    if not shows_both_orders:
        if known is not None:
            return known
        if "." in example[:3]:
            return True  # Nobody writes month.day.year.
    raise InputError(
        f"In column {column.name!r}, dates such as {example} could have the day or the month "
        "first. Write them as YYYY-MM-DD."
    )


def utc_offset(column: pd.Series) -> float:
    """Give the median offset of the column's times from UTC, in hours."""
    zones = as_text(sample(column, 50)).str.extract(_ZONE).fillna("0").replace("", "0")
    if zones.empty:
        return 0.0
    signs, hours, minutes = zones.to_numpy(object).T
    offsets = np.where(signs == "-", -1, 1) * (hours.astype(float) + minutes.astype(float) / 60)
    return float(np.quantile(offsets, 0.5, method="lower"))


def read_dates(column: pd.Series, day_first: bool | None, zone: float = 0.0) -> np.ndarray:
    """Parse dates into numbers.

    Parameters
    ----------
    column : Series
        Dates, as timestamps or as text.
    day_first : bool or None
        How to read 01/02/2024. With None, the dates themselves must show their order.
    zone : float
        The offset from UTC, in hours, to which dates that name a zone are converted.

    Returns
    -------
    ndarray of shape (rows, 4)
        The days since 1970, the weekday, the month and the hour. A missing date gives NaN.
    """
    if pd.api.types.is_datetime64_any_dtype(column):
        dates = pd.to_datetime(column, utc=True)
        has_zone = np.full(len(column), column.dt.tz is not None)
    else:
        text = clean_text(column)
        if day_first is None:
            day_first = bool(day_comes_first(column))
        dates = _parse_column(text, day_first)
        has_zone = np.zeros(len(column), dtype=bool)
        if zone:  # At UTC the slow search would change nothing.
            has_zone = (text.str.count(_ZONE) > 0).to_numpy(bool, na_value=False)
    dates += pd.to_timedelta(zone * has_zone, unit="h").as_unit("s")

    days = (dates - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)
    hours = dates.dt.hour + dates.dt.minute / 60
    features = [days, dates.dt.day_of_week, dates.dt.month, hours]
    return np.stack([feature.to_numpy(float, na_value=np.nan) for feature in features], axis=1)


def _parse_column(text: pd.Series, day_first: bool) -> pd.Series:
    """Parse a whole column, and report the cells that do not fit."""
    dates = parse_distinct(text, lambda distinct: _parse_dates(distinct, day_first))
    if _has_other_order(text, day_first).any():
        log.warning(f"Dates in {text.name!r} differ in order. Unclear ones follow training.")
    report_strays(text, dates.notna(), "dates")
    return dates


def _has_other_order(text: pd.Series, day_first: bool) -> pd.Series:
    """Mark the dates whose month would be over 12 in this order."""
    pattern = _SECOND_FIELD_OVER_12 if day_first else _FIRST_FIELD_OVER_12
    return text.str.match(pattern).fillna(False)


def _parse_dates(text: pd.Series, day_first: bool) -> pd.Series:
    """Parse spelled dates and serial numbers into timestamps in UTC."""
    is_serial = text.str.fullmatch(_SERIAL).fillna(False)
    if not is_serial.any():
        return _parse_spelled_dates(text, day_first)
    dates = _parse_spelled_dates(text.mask(is_serial), day_first)
    return dates.mask(is_serial, _parse_serials(text.where(is_serial)))


def _parse_serials(text: pd.Series) -> pd.Series:
    days = with_ascii_digits(text).str.replace(",", ".").astype("Float64") - _SERIAL_OF_1970
    seconds = (days * _SECONDS_PER_DAY).round().astype("Int64")
    return pd.to_datetime(seconds, unit="s", utc=True).dt.as_unit("us")


def _parse_spelled_dates(text: pd.Series, day_first: bool) -> pd.Series:
    # These are parsed apart, because `dayfirst` would swap the fields of 2024-01-02.
    is_iso = text.str.match(r"\d{4}").fillna(False)
    # So are these, because pandas would read all that follow the first of them in its order.
    is_swapped = _has_other_order(text, day_first)

    dates = _to_datetime(text.mask(is_iso | is_swapped), day_first=day_first)
    swapped_dates = _to_datetime(text.where(is_swapped), day_first=not day_first)
    iso_dates = _to_datetime(text.where(is_iso), day_first=False, usual_format="ISO8601")
    return dates.mask(is_swapped, swapped_dates).mask(is_iso, iso_dates)


def _to_datetime(text: pd.Series, day_first: bool, usual_format: str | None = None) -> pd.Series:
    """Parse dates that mostly have one format, which by default is that of the first."""

    def parse(cells: pd.Series, date_format: str | None) -> pd.Series:
        dates = pd.to_datetime(
            cells, format=date_format, dayfirst=day_first, utc=True, errors="coerce"
        )
        return dates.dt.as_unit("us")

    with warnings.catch_warnings(action="ignore"):
        dates = parse(text, usual_format)
        # "mixed" parses each cell alone, and slowly, so it gets only those that are left.
        return dates.fillna(parse(text.where(dates.isna()), "mixed"))

"""Lengths of time and times of day, as seconds."""

import numpy as np
import pandas as pd

from wcp.data.parsing.cells import (
    STRAY_SHARE,
    clean_text,
    parse_distinct,
    report_strays,
    with_ascii_digits,
)

_MINUTE = 60
_HOUR = 3600
_DAY = 86_400
_SECONDS_PER_UNIT = {
    r"w(?:eeks?|ks?)?": 7 * _DAY,
    r"d(?:ays?)?": _DAY,
    r"h(?:ours?|rs?)?": _HOUR,
    r"m(?:in(?:ute)?s?)?": _MINUTE,
    r"s(?:ec(?:ond)?s?)?": 1,
    r"ms": 0.001,
}
# This has one group for the amount of each unit.
_IN_UNITS = "".join(rf"(?:(\d+(?:\.\d+)?) ?{unit}[, t]*)?" for unit in _SECONDS_PER_UNIT)
_CLOCK = (
    r"\+?(?P<hours>\d+)"
    r"(?::(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d))?(?P<fraction>[.,]\d+)?|(?= ?[ap]))"
    r"(?: ?(?P<am_pm>[ap])\.?m\.?)?"
)
# This matches 14:30, 2:30 PM, 1h 30m, ISO's PT1H30M, and "1 days 02:00:00" as programs print it.
_DURATION = rf"^(?P<sign>-)?(?:pt?)?(?=\d){_IN_UNITS}(?:{_CLOCK})?$"
# A spreadsheet's cell holds a time like this once it has lost its format.
_FRACTION_OF_DAY = r"0(?:\.\d+)?"


def holds_durations(cells: pd.Series) -> bool:
    """Tell whether nearly all of a sample of strings are durations or times of day."""
    # This quick test rules out most columns.
    if not cells.str.match(r"-?[Pp]?[Tt]?\d").mean() >= 1 - STRAY_SHARE:
        return False
    spelled = cells[~cells.str.fullmatch(_FRACTION_OF_DAY)]
    if spelled.empty:
        return False
    return _parse_seconds(spelled, minutes_first=False).notna().mean() >= 1 - STRAY_SHARE


def minutes_come_first(column: pd.Series) -> bool:
    """Tell whether 45:10 is minutes and seconds, as it is in a column that also has 1:02:03."""
    if pd.api.types.is_timedelta64_dtype(column):
        return False
    text = clean_text(column).dropna()
    has_two_fields = text.str.fullmatch(r"[0-5]?\d:\d\d")
    has_three_fields = text.str.fullmatch(r"\d+:\d\d:\d\d")
    exceeds_a_day = text[has_two_fields].str.match(r"(?:2[4-9]|[3-5]\d):")
    return bool(has_three_fields.any() and exceeds_a_day.any())


def read_durations(column: pd.Series, minutes_first: bool) -> np.ndarray:
    """Parse durations or times of day into seconds, with NaN for what is missing."""
    if pd.api.types.is_timedelta64_dtype(column):
        return column.dt.total_seconds().to_numpy(float, na_value=np.nan)
    text = clean_text(column)
    seconds = parse_distinct(text, lambda distinct: _parse_seconds(distinct, minutes_first))
    report_strays(text, seconds.notna(), "times")
    return seconds.to_numpy(float)


def _parse_seconds(text: pd.Series, minutes_first: bool) -> pd.Series:
    text = with_ascii_digits(text).fillna("").str.lower().astype(object)
    fields = text.str.extract(_DURATION)
    is_negative = fields.pop("sign").notna()
    am_pm = fields.pop("am_pm")
    fields = fields.astype("string").apply(lambda field: field.str.replace(",", "."))
    values = fields.astype("Float64").to_numpy(float, na_value=np.nan)

    unit_count = len(_SECONDS_PER_UNIT)
    in_units = np.nan_to_num(values[:, :unit_count]) @ list(_SECONDS_PER_UNIT.values())
    on_clock = _clock_seconds(values[:, unit_count:], am_pm, minutes_first)
    # In "-1 days +23:00:00" the sign is that of the days alone.
    negative_total = np.where(in_units > 0, on_clock - in_units, -on_clock)
    total = np.where(is_negative, negative_total, on_clock + in_units)

    is_parsed = ~np.isnan(values).all(axis=1)
    seconds = pd.Series(total, index=text.index).where(is_parsed)
    fractions = text.where(text.str.fullmatch(_FRACTION_OF_DAY)).astype(float)
    return seconds.fillna((fractions * _DAY).round(3))


def _clock_seconds(fields: np.ndarray, am_pm: pd.Series, minutes_first: bool) -> np.ndarray:
    """Add up the four numbers of `_CLOCK`, of shape (rows, 4), of which any may be NaN."""
    _, _, has_seconds, has_fraction = ~np.isnan(fields).T
    hours, minutes, seconds, fraction = np.nan_to_num(fields).T
    hours = np.where(am_pm.isna(), hours, hours % 12)
    hours = np.where(am_pm.isin(["p"]), hours + 12, hours)
    # With a fraction, as in 1:23.45, two fields are always minutes and seconds.
    starts_with_minutes = ~has_seconds & am_pm.isna() & (minutes_first | has_fraction)
    from_minutes = _MINUTE * hours + minutes
    from_hours = _HOUR * hours + _MINUTE * minutes + seconds
    return np.where(starts_with_minutes, from_minutes, from_hours) + fraction

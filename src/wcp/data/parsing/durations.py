"""Lengths of time and times of day, as seconds."""

import numpy as np
import pandas as pd

from wcp.data.parsing.cells import STRAY_SHARE, by_distinct, present, report_strays

DAY = 86_400
_UNITS = {
    r"w(?:eeks?|ks?)?": 7 * DAY,
    r"d(?:ays?)?": DAY,
    r"h(?:ours?|rs?)?": 3600,
    r"m(?:in(?:ute)?s?)?": 60,
    r"s(?:ec(?:ond)?s?)?": 1,
    r"ms": 0.001,
}
_IN_UNITS = "".join(rf"(?:(\d+(?:\.\d+)?) ?{unit}[, t]*)?" for unit in _UNITS)
_CLOCK = r"\+?(\d+)(?::([0-5]\d)(?::([0-5]\d))?([.,]\d+)?|(?= ?[ap]))(?: ?([ap])\.?m\.?)?"
# 14:30, 2:30 PM, 1h 30m, ISO's PT1H30M, and "1 days 02:00:00" as programs print it.
_DURATION = rf"^(-)?(?:pt?)?(?=\d){_IN_UNITS}(?:{_CLOCK})?$"
_SHARE_OF_DAY = r"0(?:\.\d+)?"  # a time in a spreadsheet's cell that lost its format


def holds_durations(cells: pd.Series) -> bool:
    if not cells.str.match(r"-?[Pp]?[Tt]?\d").mean() >= 1 - STRAY_SHARE:
        return False
    spelled = cells[~cells.str.fullmatch(_SHARE_OF_DAY)]
    return len(spelled) > 0 and _seconds(spelled, False).notna().mean() >= 1 - STRAY_SHARE


def minutes_come_first(column: pd.Series) -> bool:
    """Whether 45:10 is minutes and seconds, as it is in a column that also has 1:02:03."""
    if pd.api.types.is_timedelta64_dtype(column):
        return False
    text = present(column).dropna()
    short, long = text.str.fullmatch(r"[0-5]?\d:\d\d"), text.str.fullmatch(r"\d+:\d\d:\d\d")
    beyond_a_day = text[short].str.match(r"(?:2[4-9]|[3-5]\d):").any()
    return bool(long.any() and beyond_a_day)


def read_durations(column: pd.Series, minutes_first: bool) -> np.ndarray:
    if pd.api.types.is_timedelta64_dtype(column):
        return column.dt.total_seconds().to_numpy(float, na_value=np.nan)
    text = present(column)
    seconds = by_distinct(text, lambda distinct: _seconds(distinct, minutes_first))
    report_strays(text, seconds.notna(), "times")
    return seconds.to_numpy(float)


def _seconds(text: pd.Series, minutes_first: bool) -> pd.Series:
    lower = text.fillna("").str.lower().astype(object)
    parts = lower.str.extract(_DURATION)
    negative, half = parts.pop(0).notna(), parts.pop(parts.columns[-1])
    numbers = parts.astype("string").apply(lambda part: part.str.replace(",", "."))
    values = numbers.astype("Float64").to_numpy(float, na_value=np.nan)
    *_, hours, minutes, seconds, fraction = np.nan_to_num(values).T
    in_units = np.nan_to_num(values[:, : len(_UNITS)]) @ list(_UNITS.values())
    hours = np.where(half.isna(), hours, hours % 12 + 12 * half.isin(["p"]))
    # With a fraction, as in 1:23.45, two fields are always minutes and seconds.
    short = np.isnan(values[:, -2]) & half.isna() & (minutes_first | ~np.isnan(values[:, -1]))
    clock = np.where(short, 60 * hours + minutes, 3600 * hours + 60 * minutes + seconds) + fraction
    # In "-1 days +23:00:00" the sign is that of the days alone.
    total = np.where(negative, np.where(in_units > 0, clock - in_units, -clock), clock + in_units)
    shares = lower.where(lower.str.fullmatch(_SHARE_OF_DAY)).astype(float)
    read = pd.Series(total, text.index).where(~np.isnan(values).all(1))
    return read.fillna((shares * DAY).round(3))

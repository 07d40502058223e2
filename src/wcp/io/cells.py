"""What a cell means, however it is spelled: a number, a date, a category, or nothing."""

import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from wcp.common.errors import InputError
from wcp.common.progress import log

TEXT = pd.StringDtype("pyarrow")

_MISSING_WORDS = ("na", "n/a", "#n/a", "nan", "null", "none", "\\n")
_MISSING_MARKS = (*_MISSING_WORDS, "", "?", "-", "--", "—", "–", ".")
_TRUTH = {"yes": "true", "no": "false"}
_DECORATION = "[$€£¥₹%'’ \u00a0\u202f]|^(?:USD|EUR|GBP|CHF)|(?:USD|EUR|GBP|CHF)$"
_IN_FIGURES = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}"
_DAY_AND_MONTH = r"\d{1,2}\w{0,2}[-. ]+[A-Za-z]{3,9}|[A-Za-z]{3,9}\.? \d{1,2}\w{0,2}"
_DATE = rf"(?:{_IN_FIGURES}|(?:\w+,? )?(?:{_DAY_AND_MONTH})[-,. ]+\d{{2,4}})(?:[ T,].*)?"
_DAY_OR_MONTH_FIRST = r"^(\d{1,2})[-/.](\d{1,2})[-/.]\d{2,4}"
# A column stays numbers or dates with up to this share of stray words in it.
_STRAY_SHARE = 0.1


def _number_pattern(decimal: str, thousands: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}]\d{{2,3}})*[{thousands}]\d{{3}})"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    return rf"[+-]?(?:{digits}(?:[eE][+-]?\d+)?|(?i:inf|infinity))"


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def looks_numeric(cell: str) -> bool:
    return any(re.fullmatch(pattern, cell.strip()) for pattern in _NUMBER.values())


def is_missing_mark(cell: str) -> bool:
    return cell.strip().lower() in _MISSING_MARKS


def spell(value: Any) -> str:
    """A value as it would be typed: whole numbers have no ".0"."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def as_text(column: pd.Series) -> pd.Series:
    """Trimmed strings, with blanks missing."""
    if not isinstance(column.dtype, pd.StringDtype):
        column = column.astype(object).map(spell, na_action="ignore")
    text = column.astype(TEXT).str.rstrip("\0").str.strip()  # fixed-width exports pad with NUL
    return text.mask(text == "")


def present(column: pd.Series) -> pd.Series:
    """`as_text`, with marks such as "NA" and "?" missing too."""
    text = as_text(column)
    if not text.str.isascii().all():
        text = text.str.normalize("NFKC")  # full-width digits and letters are plain ones
    return text.mask(text.str.lower().isin(_MISSING_MARKS))


def sample(column: pd.Series, size: int = 1000) -> pd.Series:
    """Cells that are not missing, from all along the column."""
    places = np.flatnonzero(column.notna())
    return column.iloc[places[:: max(1, len(places) // size)]]


def category_keys(column: pd.Series) -> pd.Series:
    """The same key for cells that differ in case, spacing or a full stop; "" if missing."""

    def keys(distinct: pd.Series) -> pd.Series:
        lower = present(distinct).str.lower().str.replace(r"\s+", " ", regex=True)
        return lower.str.removesuffix(".").replace(_TRUTH).fillna("")

    return _by_distinct(as_text(column), keys)


def _by_distinct(text: pd.Series, read: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """`read(text)`, working on each spelling only once."""
    places, distinct = pd.factorize(text, use_na_sentinel=False)
    return read(pd.Series(distinct)).take(places).set_axis(text.index)


def name_key(name: object) -> str:
    """The same key for column names that differ only in case and spacing."""
    return re.sub(r"[\s_-]+", "", str(name).casefold())


def _undecorated(text: pd.Series) -> pd.Series:
    text = text.str.replace(_DECORATION, "", regex=True).str.replace("−", "-")
    return text.str.replace(r"^\((.+)\)$|^(.+)-$", r"-\1\2", regex=True)


def _fits(text: pd.Series) -> dict[str, pd.Series]:
    return {mark: text.str.fullmatch(pattern).fillna(False) for mark, pattern in _NUMBER.items()}


def holds_numbers(cells: pd.Series) -> bool:
    if cells.str.fullmatch(_NUMBER["."]).all():
        return True
    fits = _fits(_undecorated(cells))
    return (fits["."] | fits[","]).mean() >= 1 - _STRAY_SHARE


def _favoured_mark(cells: pd.DataFrame) -> str | None:
    fits = _fits(_undecorated(as_text(pd.Series(cells.to_numpy(object).ravel(), dtype=TEXT))))
    lead = int(fits["."].sum()) - int(fits[","].sum())
    return None if lead == 0 else "." if lead > 0 else ","


def decimal_mark(table: pd.DataFrame) -> str | None:
    """The decimal mark that the table's own numbers show, or else that its separator implies."""
    spelled = [name for name, kind in table.dtypes.items() if isinstance(kind, pd.StringDtype)]
    shown = _favoured_mark(table.iloc[:200][spelled[:200]])
    return shown or {",": ".", ";": ","}.get(table.attrs.get("separator"))


def read_numbers(column: pd.Series, table_mark: str | None) -> np.ndarray:
    """Float64, with NaN for what is missing. `table_mark` settles a spelling such as 1,234."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan)
    if table_mark != "," and (numbers := plain_numbers(column)) is not None:
        return numbers
    text = present(column)
    usual = text
    if table_mark == ",":  # a point could then part thousands, and the cast must fail on it
        usual = text.str.replace(".", "_").str.replace(",", ".")
    numbers = plain_numbers(usual)
    return _decorated_numbers(text, table_mark) if numbers is None else numbers


def _decorated_numbers(text: pd.Series, table_mark: str | None) -> np.ndarray:
    bare = _undecorated(text)
    fits = _fits(bare)
    only = {mark: fits[mark] & ~fits[other] for mark, other in (".,", ",.")}
    if only["."].any() and only[","].any():
        first, second = (text[cells].iloc[0] for cells in only.values())
        raise InputError(f"Column {text.name!r} mixes decimal marks, as in {first} and {second}.")
    mark = next((mark for mark, cells in only.items() if cells.any()), table_mark)
    if mark is None and (unclear := fits["."] & bare.str.contains(",").fillna(False)).any():
        raise InputError(
            f"In column {text.name!r}, {text[unclear].iloc[0]} could have a decimal comma or a "
            "thousands separator. Save it with a decimal point and no separator."
        )
    mark = mark or "."
    _report_strays(text, fits[mark], "numbers")
    plain = (
        bare.where(fits[mark]).str.replace("," if mark == "." else ".", "").str.replace(",", ".")
    )
    return _cast(plain) / np.where(text.str.endswith("%").fillna(False), 100, 1)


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


def _report_strays(text: pd.Series, understood: pd.Series, kind: str) -> None:
    strays = text[text.notna() & ~understood]
    if len(strays) > max(1, text.count() / 2):
        raise InputError(f"Column {text.name!r} should hold {kind}, but has {strays.iloc[0]!r}.")
    if len(strays):
        log.warning(
            f"Column {text.name!r} holds {kind}; {len(strays)} other cell(s), such as "
            f"{strays.iloc[0]!r}, count as missing."
        )


def holds_dates(cells: pd.Series) -> bool:
    if cells.str.fullmatch(_DATE).mean() < 1 - _STRAY_SHARE:
        return False
    return _parse_dates(cells.iloc[:50], False).notna().mean() >= 1 - _STRAY_SHARE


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
    raise InputError(
        f"In column {column.name!r}, dates such as {unclear.iloc[0]} could have the day or the "
        "month first. Write them as YYYY-MM-DD."
    )


def read_dates(column: pd.Series, day_first: bool | None) -> np.ndarray:
    """Per row: days since 1970, day of the week, and month."""
    if pd.api.types.is_datetime64_any_dtype(column):
        dates = pd.to_datetime(column, utc=True)
    else:
        text = present(column)
        swap = bool(day_comes_first(column, day_first))
        dates = _by_distinct(text, lambda distinct: _parse_dates(distinct, swap))
        _report_strays(text, dates.notna(), "dates")
    days = (dates - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)
    return np.stack(
        [part.to_numpy(float) for part in (days, dates.dt.day_of_week, dates.dt.month)], 1
    )


def _parse_dates(text: pd.Series, day_first: bool) -> pd.Series:
    # `dayfirst` would also swap the fields of 2024-01-02, so those dates are read apart.
    year_first = text.str.match(r"\d{4}").fillna(False)
    iso = _dates(text.where(year_first), "ISO8601", day_first=False)
    return iso.where(year_first, _dates(text.mask(year_first), None, day_first))


def _dates(text: pd.Series, usual_form: str | None, day_first: bool) -> pd.Series:
    """With no `usual_form`, it is that of the first cell."""

    def parsed(cells: pd.Series, form: str | None) -> pd.Series:
        dates = pd.to_datetime(cells, format=form, dayfirst=day_first, utc=True, errors="coerce")
        return dates.dt.as_unit("us")

    # Cells of one form are read at once; "mixed" takes each alone, and slowly.
    with warnings.catch_warnings(action="ignore"):
        alike = parsed(text, usual_form)
        return alike.fillna(parsed(text.where(alike.isna()), "mixed"))

"""What a cell means, however it is spelled: some text, a category, or nothing."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wcp.common import InputError, log

TEXT = pd.StringDtype("pyarrow")

_MISSING_WORDS = ("na", "n/a", "#n/a", "nan", "null", "none", "\\n")
_MISSING_MARKS = (*_MISSING_WORDS, "", "?", "-", "--", "—", "–", ".")
_TRUTH = {"yes": "true", "no": "false"}
_LONGEST_KEY = 200
# A column stays numbers or dates with up to this share of stray words in it.
STRAY_SHARE = 0.1


def is_missing_mark(cell: str) -> bool:
    return cell.strip().lower() in _MISSING_MARKS


def format_cell(value: Any) -> str:
    """A value as it would be typed: whole numbers have no ".0"."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def is_text(column: pd.Series) -> bool:
    """Whether all its cells are strings, in whichever way pandas holds them."""
    if pd.api.types.is_object_dtype(column):
        return pd.api.types.infer_dtype(column) == "string"
    return isinstance(column.dtype, pd.StringDtype)


def _spelled_numbers(column: pd.Series) -> pd.Series:
    """What `spell` gives. Arrow is far quicker, and agrees with it on numbers of usual size."""
    values = column.to_numpy(float) + 0.0 if column.dtype.kind == "f" else column.to_numpy()
    spelled = pa.array(values, from_pandas=True).cast(pa.large_string())
    text, sizes = pd.Series(spelled, column.index, TEXT, column.name), np.abs(values)
    if (unusual := (sizes >= 1e9) | ((sizes < 1e-4) & (sizes > 0))).any():
        text[unusual] = [format_cell(value) for value in values[unusual].tolist()]
    return text


def as_text(column: pd.Series) -> pd.Series:
    """Trimmed strings, with blanks missing."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return _spelled_numbers(column)
    if not is_text(column):
        column = column.astype(object).map(format_cell, na_action="ignore")
    text = column.astype(TEXT).str.rstrip("\0").str.strip()  # fixed-width exports pad with NUL
    return text.mask(text == "")


def present(column: pd.Series) -> pd.Series:
    """`as_text`, with marks such as "NA" and "?" missing too."""
    text = as_text(column)
    if pc.all(pc.string_is_ascii(pa.array(text))).as_py() is False:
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
        keys = lower.str.removesuffix(".").replace(_TRUTH).fillna("")
        return keys.map(shortened) if (keys.str.len() > _LONGEST_KEY).any() else keys

    return by_distinct(as_text(column), keys)


def shortened(key: str) -> str:
    """A run stores its categories, so a long one gives way to its digest."""
    return key if len(key) <= _LONGEST_KEY else hashlib.sha256(key.encode()).hexdigest()


def by_distinct(text: pd.Series, read: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """`read(text)`, working on each spelling only once."""
    places, distinct = pd.factorize(text, use_na_sentinel=False)
    return read(pd.Series(distinct)).take(places).set_axis(text.index)


def report_strays(text: pd.Series, understood: pd.Series, kind: str) -> None:
    strays = text[text.notna() & ~understood]
    example = strays.iloc[0][:100] if len(strays) else ""
    if len(strays) > max(1, text.count() / 2):
        raise InputError(f"Column {text.name!r} should hold {kind}, but has {example!r}.")
    if len(strays):
        found = f"{len(strays)} other cell(s), such as {example!r},"
        log.warning(f"Column {text.name!r} holds {kind}; {found} count as missing.")

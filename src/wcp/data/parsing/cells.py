"""Cells as text, as categories or as missing values, however they are spelled."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wcp.common import InputError, log

TEXT = pd.StringDtype("pyarrow")
# A column is still one of numbers or dates if up to this share of its cells are stray words.
STRAY_SHARE = 0.1

_MISSING_WORDS = ("na", "n/a", "#n/a", "nan", "null", "none", "\\n")
_MISSING_MARKS = (*_MISSING_WORDS, "", "?", "-", "--", "—", "–", ".")
_BOOLEAN_SYNONYMS = {"yes": "true", "no": "false"}
_MAX_KEY_LENGTH = 200
_NON_ASCII_DIGIT = r"[^\P{Nd}0-9]"


def is_missing_mark(cell: str) -> bool:
    """Tell whether a cell is blank, or has a mark such as "NA" or "?"."""
    return cell.strip().lower() in _MISSING_MARKS


def format_cell(value: Any) -> str:
    """Write a value as a person would type it, so that whole numbers have no ".0"."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def is_text(column: pd.Series) -> bool:
    """Tell whether all cells are strings, in whichever way pandas holds them."""
    if pd.api.types.is_object_dtype(column):
        return pd.api.types.infer_dtype(column) == "string"
    return isinstance(column.dtype, pd.StringDtype)


def as_text(column: pd.Series) -> pd.Series:
    """Convert the cells to trimmed strings, with blanks as missing values."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return _format_numbers(column)
    try:
        if not is_text(column):
            column = column.astype(object).map(format_cell, na_action="ignore")
        text = column.astype(TEXT)
    except UnicodeEncodeError as error:
        raise InputError(f"In column {column.name!r}, {describe_bad_unicode(error)}.") from error
    # Fixed-width exports pad their cells with NUL.
    text = text.str.rstrip("\0").str.strip()
    return text.mask(text == "")


def describe_bad_unicode(error: UnicodeEncodeError) -> str:
    """Quote the text around a lone surrogate, such as half of an emoji, for a message."""
    excerpt = error.object[max(0, error.start - 30) : error.end + 30]
    return f"the text {excerpt!r} is not valid Unicode"


def _format_numbers(column: pd.Series) -> pd.Series:
    """Apply `format_cell` through Arrow, which is far quicker."""
    # Adding zero turns -0.0 into 0.0.
    values = column.to_numpy(float) + 0.0 if column.dtype.kind == "f" else column.to_numpy()
    strings = pa.array(values, from_pandas=True).cast(pa.large_string())
    text = pd.Series(strings, index=column.index, dtype=TEXT, name=column.name)
    # Arrow and Python agree only on numbers of usual size.
    magnitudes = np.abs(values)
    is_extreme = (magnitudes >= 1e9) | ((magnitudes < 1e-4) & (magnitudes > 0))
    if is_extreme.any():
        text[is_extreme] = [format_cell(value) for value in values[is_extreme].tolist()]
    return text


def clean_text(column: pd.Series) -> pd.Series:
    """Convert the cells as `as_text` does, and make marks such as "NA" and "?" missing too."""
    text = as_text(column)
    # Arrow gives None if every cell is missing.
    is_ascii = pc.all(pc.string_is_ascii(pa.array(text))).as_py()
    if is_ascii is False:
        # This turns full-width digits and letters into plain ones.
        text = text.str.normalize("NFKC")
    return text.mask(text.str.lower().isin(_MISSING_MARKS))


def with_ascii_digits(text: pd.Series) -> pd.Series:
    """Replace the digits of other scripts, such as Arabic's, which Arrow cannot cast."""
    strings = pa.array(text, pa.large_string(), from_pandas=True)
    if pc.all(pc.string_is_ascii(strings)).as_py():
        return text
    if not pc.any(pc.match_substring_regex(strings, _NON_ASCII_DIGIT)).as_py():
        return text
    return text.str.replace(r"\d", lambda digit: str(int(digit[0])), regex=True)


def sample(column: pd.Series, size: int = 1000) -> pd.Series:
    """Take about `size` cells that are not missing, evenly from all along the column."""
    indices = np.flatnonzero(column.notna())
    stride = max(1, len(indices) // size)
    return column.iloc[indices[::stride]]


def category_keys(column: pd.Series) -> pd.Series:
    """Give one key to cells that differ in case, spacing or a full stop, and "" to missing ones."""
    return parse_distinct(as_text(column), _category_keys)


def _category_keys(text: pd.Series) -> pd.Series:
    keys = clean_text(text).str.lower().str.replace(r"\s+", " ", regex=True)
    keys = keys.str.removesuffix(".").replace(_BOOLEAN_SYNONYMS).fillna("")
    if (keys.str.len() > _MAX_KEY_LENGTH).any():
        return keys.map(shorten_key)
    return keys


def shorten_key(key: str) -> str:
    """Replace a long key by its digest, because a run stores its categories."""
    if len(key) <= _MAX_KEY_LENGTH:
        return key
    return hashlib.sha256(key.encode()).hexdigest()


def parse_distinct(text: pd.Series, parse: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """Compute `parse(text)`, but parse each distinct string only once."""
    indices, distinct = pd.factorize(text, use_na_sentinel=False)
    return parse(pd.Series(distinct)).take(indices).set_axis(text.index)


def report_strays(text: pd.Series, is_parsed: pd.Series, expected: str) -> None:
    """Warn of cells that could not be parsed, or raise `InputError` if most could not.

    `expected` says what the column should hold, such as "dates".
    """
    strays = text[text.notna() & ~is_parsed]
    if strays.empty:
        return
    example = strays.iloc[0][:100]
    if len(strays) > max(1, text.count() / 2):
        raise InputError(f"Column {text.name!r} should hold {expected}, but has {example!r}.")
    log.warning(
        f"Column {text.name!r} holds {expected}; "
        f"{len(strays)} other cell(s), such as {example!r}, count as missing."
    )

"""A column of labels as it was given: which rows have one, and which spellings agree."""

import unicodedata
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from wcp.common import InputError, log
from wcp.io.cells import spell

_USUAL_MARKS = ("-1", "?", "unlabeled", "unlabelled", "unknown", "na", "n/a", "nan", "null")


def as_labels(y: Any, rows: int) -> np.ndarray:
    """One label for each of `rows`, each of the type that it was given in."""
    if y is None:
        raise InputError("WCPClassifier requires y to be passed, but the target y is None.")
    if isinstance(y, pd.Series) and not isinstance(y.dtype, np.dtype):
        y = y.to_numpy(object, na_value=None)  # as floats, whole-number classes would change type
    elif isinstance(y, list | tuple):
        y = np.array(y, dtype=None if len({type(label) for label in y}) == 1 else object)
    labels = np.asarray(y)
    labels = labels if labels.ndim == 1 else column_or_1d(labels, warn=True)
    if len(labels) != rows:
        raise InputError(f"X has {rows} rows, but y has {len(labels)}.")
    return labels


def label_key(value: Any) -> str:
    """The same key for `cat`, `Cat` and `cat `, and for 1, 1.0 and "1"."""
    text = unicodedata.normalize("NFKC", " ".join(spell(value).rstrip("\0").split()))
    text = text.removesuffix(".") or text
    whole, point, decimals = text.partition(".")
    if point and whole.lstrip("-").isdecimal() and set(decimals) == {"0"}:
        return whole
    return text.casefold() if len(text) > 1 else text  # "a" and "A" can be two letters' classes


def distinct_labels(labels: Any, mark: Any) -> tuple[np.ndarray, np.ndarray, list[str | None]]:
    """Each row's place among the distinct values, those values, and their keys or None."""
    places, values = pd.factorize(np.asarray(labels))
    blank = {"", label_key("" if mark is None else mark)}
    keys = [label_key(value) for value in values]
    return places, values, [None if key in blank else key for key in keys]


def is_unlabeled(labels: Any, mark: Any) -> np.ndarray:
    places, _, keys = distinct_labels(labels, mark)
    return np.array([key is None for key in keys] + [True])[places]


def question_marks(labels: pd.Series) -> None:
    """In a file only a blank is unlabeled. Speak up when another value seems meant that way."""
    places, values, keys = distinct_labels(labels, None)
    counts = np.bincount(places[places >= 0], minlength=len(values))
    for value, key, count in zip(values, keys, counts, strict=True):
        if key not in _USUAL_MARKS:
            continue
        share = count / len(labels)
        remedy = f"If those rows are unlabeled, pass --unlabeled={spell(value).strip()}"
        if share >= (0.6 if len(values) > 2 else 0.9):
            found = f"{share:.0%} of the labels are {spell(value)!r}"
            raise InputError(f"{found}. {remedy}; if it is a class, pass --unlabeled=blank.")
        log.warning(f"Taking {spell(value)!r} ({count} rows) as a class. {remedy}.")

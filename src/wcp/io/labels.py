"""A column of labels as classes and codes, with no class lost or invented."""

import unicodedata
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from wcp.common import limits
from wcp.common.errors import InputError
from wcp.common.progress import log
from wcp.io.cells import spell

UNLABELED = -1  # the code of a row that has no label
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


def _distinct(labels: Any, mark: Any) -> tuple[np.ndarray, np.ndarray, list[str | None]]:
    """Each row's place among the distinct values, those values, and their keys or None."""
    places, values = pd.factorize(np.asarray(labels))
    blank = {"", label_key("" if mark is None else mark)}
    keys = [label_key(value) for value in values]
    return places, values, [None if key in blank else key for key in keys]


def is_unlabeled(labels: Any, mark: Any) -> np.ndarray:
    places, _, keys = _distinct(labels, mark)
    return np.array([key is None for key in keys] + [True])[places]


def encode_labels(labels: np.ndarray, mark: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, each in its commonest spelling, and each row's code."""
    places, values, keys = _distinct(labels, mark)
    counts = np.bincount(places[places >= 0], minlength=len(values))
    spellings: dict[str, list[Any]] = {}
    for place in np.argsort(-counts, kind="stable"):
        if (key := keys[place]) is not None:
            spellings.setdefault(key, []).append(values[place])
    _mention_minus_one(labels, mark)
    _check_classes([group[0] for group in spellings.values()], int((places >= 0).sum()), mark)
    for group in spellings.values():
        if len(group) > 1:
            log.warning(f"Took the labels {', '.join(repr(str(s)) for s in group)} as one class.")

    chosen = [next((s for s in g if str(s) == str(s).strip()), g[0]) for g in spellings.values()]
    textual = any(isinstance(value, str) for value in chosen)
    chosen.sort(key=str if textual else None)
    classes = np.array(chosen, dtype=object if textual and labels.dtype == object else None)
    return classes, codes_of(labels, classes, mark)


def codes_of(labels: Any, classes: np.ndarray, mark: Any) -> np.ndarray:
    """Each label's place in `classes`: `UNLABELED` for none, `len(classes)` for an unknown one."""
    places, _, keys = _distinct(labels, mark)
    known = {label_key(value): code for code, value in enumerate(classes)}
    codes = [UNLABELED if key is None else known.get(key, len(classes)) for key in keys]
    return np.array([*codes, UNLABELED], dtype=np.int64)[places]


def _mention_minus_one(labels: np.ndarray, mark: Any) -> None:
    """Beside blanks, or in a minority, −1 may well be a class that is about to be lost."""
    if mark == UNLABELED:
        blank = int(is_unlabeled(labels, None).sum())
        marked = int(is_unlabeled(labels, mark).sum()) - blank
        if marked and (blank or 2 * marked <= len(labels)):
            log.warning(
                f"Took {marked} rows marked -1 as unlabeled. If -1 is a class, pass unlabeled=None."
            )


def _check_classes(classes: list[Any], labels: int, mark: Any) -> None:
    if not classes:
        raise InputError(
            "No row has a label. Label a few of each class; `wcp suggest` picks which."
        )
    numbers = pd.to_numeric(pd.Series(classes, dtype=object), errors="coerce").to_numpy(float)
    fractional = not np.isnan(numbers).any() and (numbers != numbers.round()).any()
    typed = isinstance(classes[0], str)
    if np.isinf(numbers).any() and not typed:
        raise InputError("A label is infinite. Use NaN or None for an unlabeled row.")
    if fractional and (not typed or len(classes) > max(20, labels / 2)):
        raise InputError("Unknown label type: the labels are continuous, and wcp predicts classes.")
    limits.refuse_beyond(limits.CLASSES, len(classes), "classes", "Is the target the right column?")
    if len(classes) == 1:
        marked = f" If {mark} is a class too, pass unlabeled=None." if mark == UNLABELED else ""
        raise InputError(
            f"The labels hold only one class, {spell(classes[0])!r}; two are needed.{marked}"
        )


def question_marks(labels: pd.Series) -> None:
    """In a file only a blank is unlabeled. Speak up when another value seems meant that way."""
    places, values, keys = _distinct(labels, None)
    counts = np.bincount(places[places >= 0], minlength=len(values))
    for value, key, count in zip(values, keys, counts, strict=True):
        if key not in _USUAL_MARKS:
            continue
        share = count / len(labels)
        remedy = f"If those rows are unlabeled, pass --unlabeled={spell(value).strip()}"
        if share >= (0.6 if len(values) > 2 else 0.9):
            raise InputError(
                f"{share:.0%} of the labels are {spell(value)!r}. {remedy}; if it is a class, "
                "pass --unlabeled=blank."
            )
        log.warning(f"Taking {spell(value)!r} ({count} rows) as a class. {remedy}.")


def draw_labels(codes: np.ndarray, count: int, seed: int, equally: bool = True) -> np.ndarray:
    """The rows that keep their label in an experiment: equally many per class, or in proportion."""
    sizes = np.bincount(codes[codes >= 0])
    if not len(sizes) <= count <= sizes.sum():
        raise InputError(
            f"Cannot keep {count} labels: there are {sizes.sum()} of them, in {len(sizes)} classes."
        )
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(codes >= 0))
    rank = pd.Series(codes[shuffled]).groupby(codes[shuffled]).cumcount().to_numpy()
    # Deal the rows in the order in which their class is next due; every class is due at once.
    due = rank if equally else np.where(rank == 0, 0, (rank + 0.5) / sizes[codes[shuffled]])
    return np.sort(shuffled[np.argsort(due, kind="stable")[:count]])

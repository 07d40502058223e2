"""A column of labels as it was given: which rows have one, and which spellings agree."""

import difflib
import re
import unicodedata
from collections.abc import Mapping
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from wcp.common import InputError, log
from wcp.data.parsing.cells import format_cell
from wcp.data.parsing.frames import as_pandas

_USUAL_MARK = re.compile(r"-1|[-–—_?.]+|unlabell?ed|unknown|#?n/?a|nan|null|tbd|todo")
_CODE = re.compile(r"0\d[\d.]*|\w*\d\.(?!0$)\d+")  # 008, 041.1 or 410.00, which is no count


class Origin(StrEnum):
    """Where a row's label came from."""

    GIVEN = "given"  # in the data
    SUGGESTED = "suggested"  # on a sheet, or asked for by `wcp label`
    DRAWN = "drawn"  # asked for at random
    AUDITED = "audited"  # likewise, but kept from training so that it can check the model
    REVIEWED = "reviewed"  # picked out by a person, who saw the model's guess
    CORRECTED = "corrected"  # in wcp's predictions, or in a folder that it sorted
    COPIED = "copied"  # given, but read from wcp's copy; `gather` makes it GIVEN


def is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple | set | frozenset | np.ndarray)


def as_labels(y: Any, rows: int, several: bool = False) -> np.ndarray:
    """One label for each of `rows`, each of the type that it was given in. Or `several`."""
    if y is None:
        raise InputError("wcp requires y to be passed, but the target y is None.")
    y = as_pandas(y)
    if isinstance(y, pd.Series) and not isinstance(y.dtype, np.dtype):
        y = y.to_numpy(object, na_value=None)  # as floats, whole-number classes would change type
    elif isinstance(y, list | tuple) and any(map(is_list, y)) and (several or _is_ragged(y)):
        y = np.fromiter(y, object, len(y))
    elif isinstance(y, list | tuple):
        y = np.array(y, dtype=None if len({type(label) for label in y}) == 1 else object)
    labels = np.asarray(y)
    labels = labels if labels.ndim in (1, 1 + several) else column_or_1d(labels, warn=True)
    if len(labels) != rows:
        raise InputError(f"X has {rows} rows, but y has {len(labels)}.")
    return labels


def _is_ragged(cells: Any) -> bool:
    return any(not is_list(cell) or len(cell) != 1 for cell in cells)


def label_key(value: Any) -> str:
    """The same key for `cat`, `Cat` and `cat `, and for 1, 1.0 and "1"."""
    text = unicodedata.normalize("NFKC", " ".join(format_cell(value).rstrip("\0").split()))
    text = text.removesuffix(".") or text
    return text.casefold() if len(text) > 1 else text  # "a" and "A" can be two letters' classes


def loose_key(value: Any) -> str:
    """The same also for "1" and "1.0", and for `lost card` and `lost_card`."""
    key = re.sub(r"^(-?\d+)\.0+$", r"\1", label_key(value))
    return re.sub(r"(?<=[^\W\d_])[_-](?=[^\W\d_])", " ", key)


def distinct_labels(labels: Any, mark: Any) -> tuple[np.ndarray, np.ndarray, list[str | None]]:
    """Each row's place among the distinct values, those values, and their classes' keys or None."""
    cells = np.asarray(labels)
    try:
        places, values = pd.factorize(cells)
    except TypeError:  # lists of tags have no hash
        hashable = (tuple(cell) if is_list(cell) else cell for cell in cells)
        places, values = pd.factorize(np.fromiter(hashable, object, len(cells)))
    blank = {"", loose_key("" if mark is None else mark)}
    keys = [None if (key := loose_key(value)) in blank else key for value in values]
    exact = [key and label_key(value) for key, value in zip(keys, values, strict=True)]
    # "410" and "410.0" are one number, unless they stand among codes or are all there is.
    if any(_CODE.fullmatch(key or "") for key in exact) or len(set(keys) - {None}) == 1:
        keys = [own if own and "." in own else key for key, own in zip(keys, exact, strict=True)]
    return places, values, keys


def is_unlabeled(labels: Any, mark: Any) -> np.ndarray:
    if getattr(labels, "ndim", 1) == 2:  # a matrix of tags
        return (pd.isna(labels) | (labels == -1)).all(1)
    places, _, keys = distinct_labels(labels, mark)
    return np.array([key is None for key in keys] + [True])[places]


def question_marks(labels: Any, in_python: bool = False) -> None:
    """Speak up when a value that is no mark of an unlabeled row seems meant as one."""
    places, values, keys = distinct_labels(labels, -1 if in_python else None)
    counts = np.bincount(places[places >= 0], minlength=len(values))
    for value, key, count in zip(values, keys, counts, strict=True):
        if not _USUAL_MARK.fullmatch(key or "") or (key == "-" and "+" in keys):
            continue
        name, share = format_cell(value).strip(), count / len(labels)
        option = f"unlabeled={name!r}" if in_python else f"--unlabeled={name}"
        remedy = f"If those rows are unlabeled, pass {option}"
        # A program may well have a class called "unknown", and is not stopped for it.
        if share >= (0.6 if len(values) > 2 else 0.9) and not (in_python and name[0].isalpha()):
            otherwise = "unlabeled=None" if in_python else "--unlabeled=blank"
            found = f"{share:.0%} of the labels are {format_cell(value)!r}"
            raise InputError(f"{found}. {remedy}; if it is a class, pass {otherwise}.")
        log.warning(f"Taking {format_cell(value)!r} ({count} rows) as a class. {remedy}.")


def question_typos(counts: Mapping[str, int]) -> None:
    """Name each class of one label that is a slip of the finger away from a larger one."""
    larger = {loose_key(name): name for name, count in counts.items() if count > 1}
    for name in (name for name, count in counts.items() if count == 1):
        key = loose_key(name)
        for other in difflib.get_close_matches(key, larger, 1) if len(key) > 2 else ():
            shared = sum(
                b.size for b in difflib.SequenceMatcher(None, key, other).get_matching_blocks()
            )
            numbered = re.findall(r"\d+", key) != re.findall(r"\d+", other)
            if max(len(key), len(other)) - shared <= 1 + len(key) // 8 and not numbered:
                found = f"Only one row is labeled {name!r}, and it becomes a class of its own"
                log.warning(f"{found}. If you meant {larger[other]!r}, correct it.")


def as_weights(sample_weight: Any, rows: int) -> np.ndarray:
    given = np.asarray(1 if sample_weight is None else sample_weight, np.float32)
    weights = np.full(rows, given) if given.ndim == 0 else given
    if weights.shape != (rows,):
        raise InputError(f"sample_weight must have one number for each of the {rows:,} rows.")
    if not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise InputError("Sample weights must be finite, not negative, and not all zero.")
    return weights

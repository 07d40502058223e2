"""A column of labels as it was given: which rows have one, and which spellings agree."""

import difflib
import re
import sys
import unicodedata
import warnings
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wcp.common import InputError, log
from wcp.data.parsing.cells import format_cell
from wcp.data.parsing.frames import as_array, as_pandas

# People often mark an unlabeled row with one of these.
_USUAL_MARK = re.compile(r"-1|[-–—_?.]+|unlabell?ed|unknown|#?n/?a|nan|null|tbd|todo")
# This matches codes such as 008, 041.1 and 410.00, in which every digit matters.
_CODE = re.compile(r"0\d[\d.]*|\w*\d\.(?!0$)\d+")


class Origin(StrEnum):
    """The ways in which a row can have got its label."""

    GIVEN = "given"  # It was in the data.
    SUGGESTED = "suggested"  # A sheet or `wcp label` asked for it.
    DRAWN = "drawn"  # It was asked for at random.
    AUDITED = "audited"  # It was drawn too, but is kept from training to check the model.
    REVIEWED = "reviewed"  # A person picked the row out, and saw the model's prediction.
    CORRECTED = "corrected"  # It was changed in wcp's predictions, or in a folder that wcp sorted.
    COPIED = "copied"  # It was given, but is read from wcp's copy. Merging makes it GIVEN.


class DistinctLabels(NamedTuple):
    """A column of labels, factorised.

    Attributes
    ----------
    indices : ndarray of shape (rows,)
        Each row's index in `values`, or -1 if it is missing.
    values : ndarray
        The distinct labels, as they were given.
    keys : list of str or None
        For each value, the key of its class, or None if it means unlabeled.
    """

    indices: np.ndarray
    values: np.ndarray
    keys: list[str | None]


def is_list(cell: Any) -> bool:
    """Tell whether a cell holds a collection of values."""
    return isinstance(cell, list | tuple | set | frozenset | np.ndarray)


def as_labels(y: Any, rows: int, several: bool = False) -> np.ndarray:
    """Convert `y` to an array of `rows` labels, each of the type that it was given in.

    With `several`, a row may have a list of labels, and `y` may be a matrix.
    """
    if y is None:
        raise InputError("wcp requires y to be passed, but the target y is None.")
    y = as_pandas(y)
    if isinstance(y, pd.Series) and not isinstance(y.dtype, np.dtype):
        # As floats, classes that are whole numbers would change their type.
        y = y.to_numpy(object, na_value=None)
    elif isinstance(y, list | tuple):
        y = _list_as_labels(y, several)
    labels = as_array(y, "y")
    if not (several and labels.ndim == 2):
        labels = _as_one_dimensional(labels)
    if len(labels) != rows:
        raise InputError(f"X has {rows} rows, but y has {len(labels)}.")
    return labels


def _list_as_labels(y: list | tuple, several: bool) -> np.ndarray:
    if any(map(is_list, y)):
        is_column_vector = all(is_list(cell) and len(cell) == 1 for cell in y)
        if several or not is_column_vector:
            return np.fromiter(y, dtype=object, count=len(y))
    has_one_type = len({type(label) for label in y}) == 1
    return as_array(y, "y", dtype=None if has_one_type else object)


def _as_one_dimensional(labels: np.ndarray) -> np.ndarray:
    """Flatten a column vector, with the messages that scikit-learn asks of an estimator."""
    if labels.ndim == 1:
        return labels
    if labels.shape[1:] != (1,):
        raise InputError(f"y should be a 1d array, got an array of shape {labels.shape} instead.")
    # This package must load without scikit-learn, but an estimator has already imported it.
    category = getattr(sys.modules.get("sklearn.exceptions"), "DataConversionWarning", UserWarning)
    warnings.warn(
        "A column-vector y was passed when a 1d array was expected. Please change the shape of y "
        "to (n_samples, ), for example using ravel().",
        category,
        stacklevel=2,
    )
    return labels.ravel()


def as_weights(sample_weight: Any, rows: int) -> np.ndarray:
    """Convert `sample_weight`, which may be None or one number, to a float32 weight a row."""
    if sample_weight is None:
        sample_weight = 1
    weights = as_array(sample_weight, "sample_weight", dtype=np.float32)
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise InputError(f"sample_weight must have one number for each of the {rows:,} rows.")
    is_valid = np.isfinite(weights) & (weights >= 0)
    if not is_valid.all() or not weights.any():
        raise InputError("Sample weights must be finite, not negative, and not all zero.")
    return weights


def label_key(value: Any) -> str:
    """Give the same key to `cat`, `Cat` and `cat `, and to 1, 1.0 and "1"."""
    words = format_cell(value).rstrip("\0").split()
    text = unicodedata.normalize("NFKC", " ".join(words))
    text = text.removesuffix(".") or text
    # Single letters keep their case, since "a" and "A" can be two classes.
    return text.casefold() if len(text) > 1 else text


def loose_key(value: Any) -> str:
    """Extend `label_key` to join "1" with "1.0", and `lost card` with `lost_card`."""
    key = re.sub(r"^(-?\d+)\.0+$", r"\1", label_key(value))
    return re.sub(r"(?<=[^\W\d_])[_-](?=[^\W\d_])", " ", key)


def blank_keys(mark: Any) -> set[str]:
    """Give the loose keys that mean unlabeled: that of a blank, and that of the user's `mark`."""
    return {""} if mark is None else {"", loose_key(mark)}


def distinct_labels(labels: Any, mark: Any) -> DistinctLabels:
    """Find the distinct `labels` and their classes. Blanks and `mark` have no class."""
    indices, values = _factorize(np.asarray(labels))
    blanks = blank_keys(mark)
    keys = [None if key in blanks else key for key in map(loose_key, values)]
    exact_keys = [label_key(value) if key else "" for key, value in zip(keys, values, strict=True)]

    # "410" and "410.0" are one number, unless they stand among codes or are all there is.
    has_codes = any(map(_CODE.fullmatch, exact_keys))
    has_one_class = len(set(keys) - {None}) == 1
    if has_codes or has_one_class:
        keys = [exact if "." in exact else key for key, exact in zip(keys, exact_keys, strict=True)]
    return DistinctLabels(indices, values, keys)


def _factorize(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    try:
        return pd.factorize(cells)
    except TypeError:  # Lists of tags have no hash.
        return pd.factorize(np.fromiter(map(_hashable, cells), dtype=object, count=len(cells)))


def _hashable(cell: Any) -> Any:
    label = tuple(cell) if is_list(cell) else cell
    try:
        hash(label)
    except TypeError as error:
        raise nested_label_error(cell) from error
    return label


def nested_label_error(cell: Any) -> InputError:
    """Make the error for a label that is a record, or a list of lists."""
    return InputError(
        f"Unknown label type: {str(cell)[:100]} is nested. "
        "A label is a name, a number or a list of tags."
    )


def is_unlabeled(labels: Any, mark: Any) -> np.ndarray:
    """Tell for each row whether its label is blank or `mark`."""
    if getattr(labels, "ndim", 1) == 2:  # This is a matrix of tags.
        return (pd.isna(labels) | (labels == -1)).all(axis=1)
    indices, _, keys = distinct_labels(labels, mark)
    # The last entry is for missing labels, whose index is -1.
    is_blank = np.array([key is None for key in keys] + [True])
    return is_blank[indices]


def check_unlabeled_marks(labels: Any, in_python: bool = False) -> None:
    """Warn of a class, such as "?", that was probably meant to mark unlabeled rows.

    Raise `InputError` if most rows have it. `in_python` words the remedy for an estimator, and
    not for the command.
    """
    indices, values, keys = distinct_labels(labels, mark=-1 if in_python else None)
    counts = np.bincount(indices[indices >= 0], minlength=len(values))
    refused_share = 0.6 if len(values) > 2 else 0.9
    for value, key, count in zip(values, keys, counts, strict=True):
        is_minus_sign = key == "-" and "+" in keys
        if key is None or is_minus_sign or not _USUAL_MARK.fullmatch(key):
            continue
        label = format_cell(value)
        name = label.strip()
        if in_python:
            as_mark = f"unlabeled={name!r}"
            as_class = "unlabeled=None"
        else:
            as_mark = f"--unlabeled={name}"
            as_class = "--unlabeled=blank"
        remedy = f"If those rows are unlabeled, pass {as_mark}"
        share = count / len(labels)
        # A program may well have a class called "unknown", and is not stopped for it.
        is_tolerated = in_python and name[0].isalpha()
        if share >= refused_share and not is_tolerated:
            raise InputError(
                f"{share:.0%} of the labels are {label!r}. "
                f"{remedy}; if it is a class, pass {as_class}."
            )
        log.warning(f"Taking {label!r} ({count} rows) as a class. {remedy}.")


def warn_of_typos(counts: Mapping[str, int]) -> None:
    """Warn of each class with a single label whose name is a typo away from a larger class's."""
    larger_classes = {loose_key(name): name for name, count in counts.items() if count > 1}
    for name, count in counts.items():
        key = loose_key(name)
        if count != 1 or len(key) <= 2:
            continue
        matches = difflib.get_close_matches(key, larger_classes, n=1)
        if matches and _is_typo(key, matches[0]):
            log.warning(
                f"Only one row is labeled {name!r}, and it becomes a class of its own. "
                f"If you meant {larger_classes[matches[0]]!r}, correct it."
            )


def _is_typo(key: str, other: str) -> bool:
    # Names such as "grade 1" and "grade 2" differ on purpose.
    if re.findall(r"\d+", key) != re.findall(r"\d+", other):
        return False
    blocks = difflib.SequenceMatcher(a=key, b=other).get_matching_blocks()
    differing = max(len(key), len(other)) - sum(block.size for block in blocks)
    return differing <= 1 + len(key) // 8

"""Finding the classes in a column of labels, with none lost or invented."""

from typing import Any

import numpy as np
import pandas as pd

from wcp.common import InputError, limits, log
from wcp.data.parsing.cells import format_cell
from wcp.data.parsing.labels import (
    check_unlabeled_marks,
    distinct_labels,
    is_list,
    is_unlabeled,
    warn_of_typos,
)
from wcp.targets.base import UNLABELED, Listing
from wcp.targets.listing import as_listed

_NO_MARK = "pass unlabeled=None."


def classes_in(labels: np.ndarray, mark: Any, listing: Listing) -> np.ndarray:
    """Give the sorted classes, each in its commonest spelling."""
    indices, values, keys = distinct_labels(labels, mark)
    counts = np.bincount(indices[indices >= 0], minlength=len(values))
    spellings: dict[str, list[Any]] = {}
    for index in np.argsort(-counts, kind="stable"):
        if (key := keys[index]) is not None:
            spellings.setdefault(key, []).append(values[index])

    if mark == UNLABELED:
        _mention_minus_one(labels)
        check_unlabeled_marks(labels, in_python=True)
    found = as_listed((group[0] for group in spellings.values()), listing)
    check_classes(list(listing) or found, labels=int(counts.sum()), mark=mark)
    sizes = pd.Series(counts).groupby(np.array(keys, dtype=object)).sum()
    warn_of_typos({format_cell(group[0]): sizes[key] for key, group in spellings.items()})
    for group in spellings.values():
        if len(group) > 1:
            shown = ", ".join(repr(str(spelling)) for spelling in group)
            log.warning(f"Took the labels {shown} as one class.")

    classes = list(listing) or [_first_without_padding(group) for group in spellings.values()]
    any_text = any(isinstance(name, str) for name in classes)
    classes.sort(key=str if any_text else None)
    return np.array(classes, dtype=object if any_text and labels.dtype == object else None)


def check_classes(classes: list[Any], *, labels: int, mark: Any) -> None:
    """Raise `InputError` unless these values, found in so many `labels`, can be classes."""
    if not classes:
        raise InputError("No row has a label. Label a few of each class; `wcp suggest` picks them.")
    if any(map(is_list, classes)):
        raise InputError("The labels are lists. For tags use WCPTagger, or --task tags.")
    numbers = pd.to_numeric(pd.Series(classes, dtype=object), errors="coerce").to_numpy(float)
    are_text = isinstance(classes[0], str)
    if np.isinf(numbers).any() and not are_text:
        raise InputError("A label is infinite. Use NaN or None for an unlabeled row.")
    fractional = not np.isnan(numbers).any() and (numbers != numbers.round()).any()
    if fractional and (not are_text or len(classes) > max(20, labels / 2)):
        raise InputError(
            "Unknown label type: the labels are continuous. For a number use WCPRegressor, or "
            "--task number."
        )
    limits.refuse_beyond(limits.CLASSES, len(classes), "classes", "Is the target the right column?")
    longest = max(len(format_cell(name)) for name in classes)
    limits.refuse_beyond(limits.LABEL_LENGTH, longest, "letters in a label")
    if len(classes) == 1:
        remedy = f" If {mark} is a class too, {_NO_MARK}" if mark == UNLABELED else ""
        raise InputError(f"The labels hold only one class, {format_cell(classes[0])!r}.{remedy}")


def _first_without_padding(spellings: list[Any]) -> Any:
    trimmed = (spelling for spelling in spellings if str(spelling) == str(spelling).strip())
    return next(trimmed, spellings[0])


def _mention_minus_one(labels: np.ndarray) -> None:
    """Warn where −1 may be a class that is about to be lost: beside blanks, or in a minority."""
    blank = int(is_unlabeled(labels, None).sum())
    marked = int(is_unlabeled(labels, UNLABELED).sum()) - blank
    if marked and (blank or 2 * marked <= len(labels)):
        log.warning(f"Took {marked} rows marked -1 as unlabeled. If -1 is a class, {_NO_MARK}")

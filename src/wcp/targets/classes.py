"""Classes as the target, with none lost or invented."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch.nn.functional as F
from torch import Tensor

from wcp.common import InputError, limits, log
from wcp.io.cells import spell
from wcp.io.labels import (
    distinct_labels,
    is_unlabeled,
    label_key,
    loose_key,
    question_marks,
    question_typos,
)
from wcp.targets.base import UNLABELED, Mix, Survey, Target
from wcp.targets.class_mix import estimate_class_mix
from wcp.targets.slips import chance_of_slip

_NO_MARK = "pass unlabeled=None."


@dataclass
class Classes(Target):
    """A label is coded as its place in `classes`, and one that is not there as their number."""

    kind = "classes"
    column: str | None
    classes: np.ndarray

    @classmethod
    def fit(cls, labels: np.ndarray, mark: Any, column: object = None) -> Self:
        return cls(None if column is None else str(column), _classes_in(labels, mark))

    @property
    def names(self) -> list[str]:
        return [spell(name) for name in self.classes]

    def encode(self, labels: Any, mark: Any) -> np.ndarray:
        places, values, keys = distinct_labels(labels, mark)
        known = {key(c): n for key in (loose_key, label_key) for n, c in enumerate(self.classes)}
        found = (
            known.get(label_key(v), known.get(loose_key(v), len(self.classes))) for v in values
        )
        codes = [UNLABELED if key is None else code for key, code in zip(keys, found, strict=True)]
        return np.array([*codes, UNLABELED], dtype=np.int64)[places]

    def strata(self, labels: Tensor) -> Tensor:
        return labels

    def pool_mix(self, survey: Survey) -> Mix:
        return estimate_class_mix(survey)

    def answers(self, scores: Tensor) -> Tensor:
        return scores.softmax(-1)

    def misfit(self, scores: Tensor, labels: Tensor) -> Tensor:
        # Platt's smoothing: n labels without a mistake do not show that there will never be one.
        smoothing = 1 / (len(labels) + 2)
        return F.cross_entropy(scores, labels, reduction="none", label_smoothing=smoothing)

    def errors(self, scores: Tensor, labels: Tensor) -> Tensor:
        return (scores.argmax(1) != labels).float()

    def expected_errors(self, scores: Tensor, believed: Tensor) -> Tensor:
        return 1 - believed.softmax(1).gather(1, scores.argmax(1, keepdim=True))[:, 0]

    def differ(self, scores: Tensor, others: Tensor) -> Tensor:
        return (scores.argmax(-1) != others.argmax(-1)).float()

    def slips(self, scores: Tensor, labels: Tensor) -> Tensor:
        return chance_of_slip(scores, labels)

    def decide(self, answers: np.ndarray) -> np.ndarray:
        decisions, unknown = self.classes[answers.argmax(1)], np.isnan(answers[:, 0])
        return np.where(unknown, np.array(None), decisions) if unknown.any() else decisions

    def to_json(self) -> dict[str, Any]:
        return {"column": self.column, "classes": self.classes, "dtype": self.classes.dtype.str}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls(fields["column"], np.array(fields["classes"], dtype=fields["dtype"]))


def _classes_in(labels: np.ndarray, mark: Any) -> np.ndarray:
    """The sorted classes, each in its commonest spelling."""
    places, values, keys = distinct_labels(labels, mark)
    counts = np.bincount(places[places >= 0], minlength=len(values))
    spellings: dict[str, list[Any]] = {}
    for place in np.argsort(-counts, kind="stable"):
        if (key := keys[place]) is not None:
            spellings.setdefault(key, []).append(values[place])
    if mark == UNLABELED:
        _mention_minus_one(labels)
        question_marks(labels, in_python=True)
    _check_classes([group[0] for group in spellings.values()], int((places >= 0).sum()), mark)
    sizes = pd.Series(counts).groupby(np.array(keys, object)).sum()
    question_typos({spell(group[0]): sizes[key] for key, group in spellings.items()})
    for group in spellings.values():
        if len(group) > 1:
            log.warning(f"Took the labels {', '.join(repr(str(s)) for s in group)} as one class.")

    chosen = [next((s for s in g if str(s) == str(s).strip()), g[0]) for g in spellings.values()]
    textual = any(isinstance(value, str) for value in chosen)
    chosen.sort(key=str if textual else None)
    return np.array(chosen, dtype=object if textual and labels.dtype == object else None)


def _mention_minus_one(labels: np.ndarray) -> None:
    """Beside blanks, or in a minority, −1 may well be a class that is about to be lost."""
    blank = int(is_unlabeled(labels, None).sum())
    marked = int(is_unlabeled(labels, UNLABELED).sum()) - blank
    if marked and (blank or 2 * marked <= len(labels)):
        log.warning(f"Took {marked} rows marked -1 as unlabeled. If -1 is a class, {_NO_MARK}")


def _check_classes(classes: list[Any], labels: int, mark: Any) -> None:
    if not classes:
        raise InputError("No row has a label. Label a few of each class; `wcp suggest` picks them.")
    numbers = pd.to_numeric(pd.Series(classes, dtype=object), errors="coerce").to_numpy(float)
    fractional = not np.isnan(numbers).any() and (numbers != numbers.round()).any()
    typed = isinstance(classes[0], str)
    if np.isinf(numbers).any() and not typed:
        raise InputError("A label is infinite. Use NaN or None for an unlabeled row.")
    if fractional and (not typed or len(classes) > max(20, labels / 2)):
        raise InputError("Unknown label type: the labels are continuous, and wcp predicts classes.")
    limits.refuse_beyond(limits.CLASSES, len(classes), "classes", "Is the target the right column?")
    longest = max(len(spell(name)) for name in classes)
    limits.refuse_beyond(limits.LABEL_LENGTH, longest, "letters in a label")
    if len(classes) == 1:
        marked = f" If {mark} is a class too, {_NO_MARK}" if mark == UNLABELED else ""
        raise InputError(f"The labels hold only one class, {spell(classes[0])!r}.{marked}")


def draw_labels(codes: np.ndarray, count: int, seed: int, equally: bool = True) -> np.ndarray:
    """The rows that keep their label in an experiment: equally many per class, or in proportion."""
    sizes = np.bincount(codes[codes >= 0])
    if not len(sizes) <= count <= sizes.sum():
        raise InputError(f"Cannot keep {count} of {sizes.sum()} labels in {len(sizes)} classes.")
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(codes >= 0))
    rank = pd.Series(codes[shuffled]).groupby(codes[shuffled]).cumcount().to_numpy()
    # Deal the rows in the order in which their class is next due; every class is due at once.
    due = rank if equally else np.where(rank == 0, 0, (rank + 0.5) / sizes[codes[shuffled]])
    return np.sort(shuffled[np.argsort(due, kind="stable")[:count]])

"""Classes as the target, with none lost or invented."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch.nn.functional as F
from torch import Tensor

from wcp.common import InputError, limits, log
from wcp.io.cells import spell
from wcp.io.labels import (
    distinct_labels,
    is_list,
    is_unlabeled,
    label_key,
    loose_key,
    question_marks,
    question_typos,
)
from wcp.targets.base import UNLABELED, Mix, Survey, Target
from wcp.targets.class_mix import balanced, estimate_class_mix
from wcp.targets.listing import as_listed, in_words
from wcp.targets.slips import chance_of_slip

_NO_MARK = "pass unlabeled=None."


@dataclass
class Classes(Target):
    """A label is coded as its place in `classes`, and one that is not there as their number."""

    # A slope of 8 makes a row's own class e⁸ times as likely as another.
    kind, divergence, blank, slope = "classes", "kl", UNLABELED, 8.0
    column: str | None
    classes: np.ndarray
    listed: dict[str, str] = field(default_factory=dict)  # by the user, with any descriptions

    @classmethod
    def fit(
        cls, labels: np.ndarray, mark: Any, column: object = None, listing: Mapping[Any, str] = {}
    ) -> Self:
        """With a `listing`, its classes are all of those, whether or not they have a label."""
        listed = {spell(name): text for name, text in listing.items()}
        return cls(
            None if column is None else str(column), _classes_in(labels, mark, listing), listed
        )

    def only(self, codes: np.ndarray) -> Self:
        _check_classes(self.classes[codes].tolist(), 0, None)
        return replace(self, classes=self.classes[codes])

    @property
    def descriptions(self) -> list[str] | None:
        return in_words(self.names, self.listed)

    @property
    def choices(self) -> list[str]:
        return list(self.listed) or self.names

    def __str__(self) -> str:
        return f"in {len(self.classes):,} classes"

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

    def vectors(self, labels: Tensor) -> Tensor:
        return F.one_hot(labels, len(self.classes)).float()

    def neutral(self, mean: Tensor) -> Tensor:
        return mean.log()

    def guesses(self, scores: Tensor, shares: Tensor) -> Tensor:
        return balanced(scores, shares)

    def confidence(self, answers: np.ndarray) -> np.ndarray:
        return answers.max(1)

    def wrong(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return answers.argmax(1) != labels

    @property
    def export_facts(self) -> dict[str, Any]:
        return {"classes": self.names}

    def pool_mix(self, survey: Survey) -> Mix:
        return estimate_class_mix(survey)

    def answers(self, scores: Tensor) -> Tensor:
        return scores.softmax(-1)

    def misfit(self, scores: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        # Platt's smoothing: n labels without a mistake do not show that there will never be one.
        smoothing = 1 / (len(labels) + 2)
        each = F.cross_entropy(scores, labels, reduction="none", label_smoothing=smoothing)
        return (weights * each).sum()

    def errors(self, scores: Tensor, labels: Tensor) -> Tensor:
        return (scores.argmax(1) != labels).float()

    def expected_errors(self, scores: Tensor, believed: Tensor) -> Tensor:
        """Each row's error, if the `believed` scores are calibrated."""
        return 1 - believed.softmax(1).gather(1, scores.argmax(1, keepdim=True))[:, 0]

    def differ(self, scores: Tensor, others: Tensor) -> Tensor:
        return (scores.argmax(-1) != others.argmax(-1)).float()

    def slips(self, scores: Tensor, labels: Tensor) -> Tensor:
        return chance_of_slip(scores, labels)

    def decide(self, answers: np.ndarray) -> np.ndarray:
        decisions, unknown = self.classes[answers.argmax(1)], np.isnan(answers[:, 0])
        return np.where(unknown, np.array(None), decisions) if unknown.any() else decisions

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"dtype": self.classes.dtype.str}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        classes = np.array(fields["classes"], dtype=fields["dtype"])
        return cls(fields["column"], classes, fields.get("listed", {}))


def _classes_in(labels: np.ndarray, mark: Any, listing: Mapping[Any, str]) -> np.ndarray:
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
    found = as_listed((group[0] for group in spellings.values()), listing)
    _check_classes(list(listing) or found, int((places >= 0).sum()), mark)
    sizes = pd.Series(counts).groupby(np.array(keys, object)).sum()
    question_typos({spell(group[0]): sizes[key] for key, group in spellings.items()})
    for group in spellings.values():
        if len(group) > 1:
            log.warning(f"Took the labels {', '.join(repr(str(s)) for s in group)} as one class.")

    chosen = [next((s for s in g if str(s) == str(s).strip()), g[0]) for g in spellings.values()]
    chosen = list(listing) or chosen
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
    if any(map(is_list, classes)):
        raise InputError("The labels are lists. For tags use WCPTagger, or --task tags.")
    if np.isinf(numbers).any() and not typed:
        raise InputError("A label is infinite. Use NaN or None for an unlabeled row.")
    if fractional and (not typed or len(classes) > max(20, labels / 2)):
        raise InputError(
            "Unknown label type: the labels are continuous. For a number use WCPRegressor, or "
            "--task number."
        )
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

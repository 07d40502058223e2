"""Tags as the target: any number of them for a row, each with a threshold of its own."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.common import InputError, limits
from wcp.io.cells import spell
from wcp.io.labels import loose_key, question_typos
from wcp.io.tag_cells import separator_in, spell_tags, tag_lists
from wcp.targets.base import Target
from wcp.targets.listing import as_listed, in_words

# For calibrated chances, F1 is highest at a threshold of half that F1 (Lipton et al., 2014).
USUAL_THRESHOLD = 0.35
_MOVES, _MOVE_COST = torch.linspace(-1.5, 1.5, 13), 1.5  # in log-odds; in rows, for a move of 1
_SLIP_RATE = 0.02  # of a row's tags being wrong


@dataclass
class Tags(Target):
    kind, divergence, slope, offset = "tags", "bernoulli", 10.0, -4.5
    column: str | None
    tags: list[Any]
    thresholds: list[float]
    separator: str = ";"
    as_matrix: bool = False  # whether the labels came as one of zeros and ones
    listed: dict[str, str] = field(default_factory=dict)

    @classmethod
    def fit(cls, labels: np.ndarray, mark: Any, column: object, listing: dict[Any, str]) -> Self:
        name, listed = None if column is None else str(column), {}
        if labels.ndim == 2:
            tags, separator = list(listing or range(labels.shape[1])), ";"
        else:
            separator, listed = separator_in(labels), {spell(k): v for k, v in listing.items()}
            counts = Counter(t for tags in tag_lists(labels, mark, separator) for t in tags or ())
            commonest = {loose_key(tag): tag for tag, _ in reversed(counts.most_common())}
            question_typos({spell(tag): count for tag, count in counts.items()})
            tags = sorted({*as_listed(commonest.values(), listing), *listing}, key=_natural)
        if not tags:
            raise InputError("No row has a tag. Label a few; `wcp suggest` picks them.")
        limits.refuse_beyond(limits.CLASSES, len(tags), "tags", "Is the target the right column?")
        limits.refuse_beyond(
            limits.LABEL_LENGTH, max(len(spell(t)) for t in tags), "letters in a tag"
        )
        return cls(name, tags, [USUAL_THRESHOLD] * len(tags), separator, labels.ndim == 2, listed)

    @property
    def names(self) -> list[str]:
        return [spell(tag) for tag in self.tags]

    @property
    def descriptions(self) -> list[str] | None:
        return in_words(self.names, self.listed)

    @property
    def choices(self) -> list[str]:
        return self.names

    def __str__(self) -> str:
        return f"with {len(self.tags):,} tags"

    def encode(self, labels: Any, mark: Any) -> np.ndarray:
        return self.matrix(labels, mark)[0]

    def matrix(self, labels: Any, mark: Any) -> tuple[np.ndarray, np.ndarray]:
        """The encoded labels, and how many tags each has that are not among these."""
        if getattr(labels, "ndim", 1) == 2:
            return _checked(np.array(labels, np.float32), len(self.tags)), np.zeros(len(labels))
        places = {loose_key(tag): place for place, tag in enumerate(self.tags)}
        found = np.zeros((len(labels), len(places) + 1), np.float32)
        for row, tags in zip(found, tag_lists(labels, mark, self.separator), strict=True):
            for key in set(map(loose_key, tags or ())):
                row[places.get(key, -1)] += 1
            if tags is None:
                row[:-1] = np.nan
        return found[:, :-1], found[:, -1]

    def neutral(self, mean: Tensor) -> Tensor:
        return mean.logit(0.003)

    def answers(self, scores: Tensor) -> Tensor:
        return scores.sigmoid()

    def misfit(self, scores: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        eased = labels.to(scores).lerp(scores.new_tensor(0.5), 1 / (labels.numel() + 2))
        return F.binary_cross_entropy_with_logits(scores, eased, weights[:, None], reduction="sum")

    def errors(self, scores: Tensor, labels: Tensor) -> Tensor:
        """1 − micro F1, to first order in each row."""
        found = self._found(scores).float()
        wrong, counted = (found != labels).sum(1), (found + labels).sum(1)
        error = wrong.sum() / counted.sum().clamp_min(1)
        return error + (wrong - error * counted) / counted.mean().clamp_min(1e-6)

    def differ(self, scores: Tensor, others: Tensor) -> Tensor:
        return (self._found(scores) != self._found(others)).any(-1).float()

    def _found(self, scores: Tensor) -> Tensor:
        return scores.sigmoid() >= torch.tensor(self.thresholds)

    def slips(self, scores: Tensor, labels: Tensor) -> Tensor:
        against = (scores * (1 - 2 * labels)).amax(1)
        return torch.sigmoid(against + np.log(_SLIP_RATE / len(self.tags)))

    def settled(self, answers: Tensor, labels: Tensor) -> Self:
        """A threshold moves only as far as the held-out labels pay for."""
        cuts = (torch.tensor(USUAL_THRESHOLD).logit() + _MOVES).sigmoid()
        gains = [((answers >= cut) * (labels - USUAL_THRESHOLD)).sum(0) for cut in cuts]
        best = (torch.stack(gains, 1) - _MOVE_COST * _MOVES.square()).argmax(1)
        return replace(self, thresholds=cuts[best].tolist())

    def chosen(self, answers: np.ndarray) -> np.ndarray:
        return answers >= np.array(self.thresholds, np.float32)

    def decide(self, answers: np.ndarray) -> np.ndarray:
        lists = np.full(len(answers), None)
        for row, chosen in enumerate(self.chosen(answers)):
            if not np.isnan(answers[row, 0]):
                lists[row] = [self.tags[place] for place in np.flatnonzero(chosen)]
        return lists

    def cells(self, answers: np.ndarray) -> np.ndarray:
        lists = self.decide(answers)
        return np.array(
            [None if t is None else spell_tags(t, self.separator) for t in lists], object
        )

    def confidence(self, answers: np.ndarray) -> np.ndarray:
        return np.where(self.chosen(answers), answers, 1 - answers).prod(1)

    def wrong(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return (self.chosen(answers) != labels).any(1)

    @property
    def export_facts(self) -> dict[str, Any]:
        return {"tags": self.names, "thresholds": self.thresholds}


def _natural(tag: Any) -> tuple:
    return (1, 0, tag) if isinstance(tag, str) else (0, tag, "")


def _checked(matrix: np.ndarray, tags: int) -> np.ndarray:
    matrix[matrix == -1] = np.nan
    blank = np.isnan(matrix)
    if matrix.shape[1] != tags or not np.isin(matrix[~blank], (0, 1)).all():
        raise InputError(f"A matrix of tags must have {tags} columns of zeros and ones.")
    if (partly := blank.any(1) & ~blank.all(1)).any():
        raise InputError(f"Row {partly.argmax() + 1} of the labels is blank for only some tags.")
    return matrix

"""What every kind of answer is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from wcp.io.cells import spell

UNLABELED = -1  # the stratum of a row that has no label
DRAWS = 1000  # that stand for whatever is uncertain


class Survey(NamedTuple):
    """One model's calibrated scores, on labels that it did not see and on a sample of the pool."""

    held: Tensor
    labels: Tensor
    weights: Tensor  # what each label counts for: near-duplicates share one
    drawn: Tensor  # whether wcp drew it at random
    counts: Tensor  # of all labels, by stratum
    by_fold: Tensor  # [fold, row, output] for the sample, by the same models as `held`
    copies: Tensor  # how often each of those rows is in the sample


class Mix(NamedTuple):
    """The strata's `shares` of the pool, and the `shift` that makes scores suit it."""

    shares: Tensor
    shift: Tensor
    draws: Tensor  # of the shift, as far as it is uncertain

    @classmethod
    def unshifted(cls, shares: Tensor) -> "Mix":
        return cls(shares, torch.zeros_like(shares), torch.zeros(DRAWS, len(shares)))


class Target(ABC):
    """Learners give scores, [row, output]. A target turns them into answers, and judges them.

    As it stands, it codes a label as one float for each output, and all are in one stratum.
    """

    kind: ClassVar[str]
    divergence: ClassVar[str]  # as the losses call it
    blank: ClassVar[float] = np.nan  # the code of no label
    # A least-squares estimate of the `vectors` becomes scores by this slope and offset.
    slope: ClassVar[float] = 1.0
    offset: ClassVar[float] = 0.0
    output: ClassVar[str] = "probabilities"  # of an exported model
    column: str | None  # where the labels came from

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """What each output is called."""

    @property
    def descriptions(self) -> list[str] | None:
        """Each output in words, if its name can say which rows belong to it."""
        return None

    @property
    def choices(self) -> list[str]:
        """What to offer someone who labels."""
        return []

    @property
    def unit(self) -> float | None:
        """Of the errors, if they are no shares."""
        return None

    @abstractmethod
    def __str__(self) -> str:
        """As it follows "60 labeled rows"."""

    @abstractmethod
    def encode(self, labels: Any, mark: Any) -> np.ndarray:
        """The labels as learners take them. Blanks and `mark` are unlabeled."""

    def strata(self, labels: Tensor) -> Tensor:
        """For encoded labels, the groups that folds deal evenly, from 0; or `UNLABELED`."""
        return torch.where(labels[:, 0].isnan(), UNLABELED, 0)

    def given(self, labels: np.ndarray) -> np.ndarray:
        """Which encoded labels are not blank."""
        return self.strata(torch.tensor(labels)).numpy() != UNLABELED

    def vectors(self, labels: Tensor) -> Tensor:
        """The answers that would be exactly right."""
        return labels

    def wanted(self, labels: Tensor) -> Tensor:
        """The scores that a least-squares fit aims at."""
        return self.slope * self.vectors(labels) + self.offset

    def neutral(self, mean: Tensor) -> Tensor:
        """The scores whose answer is that `mean` of the vectors."""
        return mean

    def pool_mix(self, survey: Survey) -> Mix:
        return Mix.unshifted(torch.ones(1))

    def answers(self, scores: Tensor) -> Tensor:
        """What a model returns, such as probabilities."""
        return scores

    def guesses(self, scores: Tensor, shares: Tensor) -> Tensor:
        """Answers to stand in for labels, in a pool whose strata have those `shares`."""
        return self.answers(scores)

    @abstractmethod
    def misfit(self, scores: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        """The labels' negative log-likelihood, which blending and calibration minimise."""

    @abstractmethod
    def errors(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Each row's part in the error that the evidence states, which is their mean."""

    @abstractmethod
    def differ(self, scores: Tensor, others: Tensor) -> Tensor:
        """For each row, 1 if the two answers are not the same, and else 0."""

    @abstractmethod
    def slips(self, scores: Tensor, labels: Tensor) -> Tensor:
        """The chance that each label is wrong, given held-out `scores`."""

    def settled(self, answers: Tensor, labels: Tensor) -> Self:
        """With what held-out `answers` teach about deciding."""
        return self

    @abstractmethod
    def decide(self, answers: np.ndarray) -> np.ndarray:
        """One label a row, as the user gave them; None or NaN where the answer is NaN."""

    def cells(self, answers: np.ndarray) -> np.ndarray:
        """Likewise, for a file."""
        return self.decide(answers)

    def confidence(self, answers: np.ndarray) -> np.ndarray | None:
        """The chance that each decision is right, if one can be exactly right."""
        return None

    def wrong(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def captions(self, answers: np.ndarray) -> list[str]:
        cells, confidence = self.cells(answers), self.confidence(answers)
        if confidence is None:
            return list(map(spell, cells))
        return [f"{spell(c)}, {share:.0%}" for c, share in zip(cells, confidence, strict=True)]

    def exported(self, answers: Tensor) -> Tensor:
        """The answers in the user's own unit."""
        return answers

    @property
    def export_facts(self) -> dict[str, Any]:
        return {}

    def to_json(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls(**fields)

"""What every kind of answer is."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import torch
from torch import Tensor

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


class Target(Protocol):
    """Learners give scores, [row, output]. A target turns them into answers, and judges them."""

    kind: ClassVar[str]
    column: str | None  # where the labels came from

    @property
    def names(self) -> list[str]:
        """What each output is called."""

    def encode(self, labels: Any, mark: Any) -> np.ndarray:
        """The labels as learners take them. Blanks and `mark` are unlabeled."""

    def strata(self, labels: Tensor) -> Tensor:
        """For encoded labels, the groups that folds deal evenly, from 0; or `UNLABELED`."""

    def pool_mix(self, survey: Survey) -> Mix: ...

    def answers(self, scores: Tensor) -> Tensor:
        """What a model returns, such as probabilities."""

    def misfit(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Each label's negative log-likelihood, which blending and calibration minimise."""

    def errors(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Each row's error, whose mean the evidence states."""

    def expected_errors(self, scores: Tensor, believed: Tensor) -> Tensor:
        """Each row's error, if the `believed` scores are calibrated."""

    def differ(self, scores: Tensor, others: Tensor) -> Tensor:
        """For each row, how far the two answers are apart, on the scale of the errors."""

    def slips(self, scores: Tensor, labels: Tensor) -> Tensor:
        """The chance that each label is wrong, given held-out `scores`."""

    def decide(self, answers: np.ndarray) -> np.ndarray:
        """One label a row, as the user spells it; None where the answer is NaN."""

    def to_json(self) -> dict[str, Any]: ...

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self: ...

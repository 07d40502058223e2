"""What every kind of answer is."""

from collections.abc import Mapping
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from torch import Tensor

UNLABELED = -1  # the stratum of a row that has no label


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

    def pool_mix(self, answers: Tensor, labels: Tensor) -> Tensor:
        """The strata's shares of the rows that got these `answers` from a model of `labels`."""

    def answers(self, scores: Tensor) -> Tensor:
        """What a model returns, such as probabilities."""

    def misfit(self, scores: Tensor, labels: Tensor) -> Tensor:
        """The labels' negative log-likelihood, which blending and calibration minimise."""

    def errors(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Each row's error, whose mean the evidence states."""

    def decide(self, answers: np.ndarray) -> np.ndarray:
        """One label a row, as the user spells it; None where the answer is NaN."""

    def to_json(self) -> dict[str, Any]: ...

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self: ...

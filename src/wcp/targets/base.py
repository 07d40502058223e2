"""What every kind of answer is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor

UNLABELED = -1  # the stratum of a row that has no label


@dataclass
class Target(ABC):
    """Learners give scores, [row, output]. A target turns them into answers, and judges them."""

    kind: ClassVar[str]
    column: str | None  # where the labels came from

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """What each output is called."""

    @abstractmethod
    def encode(self, labels: Any, mark: Any) -> np.ndarray:
        """The labels as learners take them. Blanks and `mark` are unlabeled."""

    @abstractmethod
    def strata(self, labels: Tensor) -> Tensor:
        """For encoded labels, the groups that folds deal evenly, from 0; or `UNLABELED`."""

    @abstractmethod
    def pool_mix(self, answers: Tensor, labels: Tensor) -> Tensor:
        """The strata's shares of the rows that got these `answers` from a model of `labels`."""

    @abstractmethod
    def answers(self, scores: Tensor) -> Tensor:
        """What a model returns, such as probabilities."""

    @abstractmethod
    def misfit(self, scores: Tensor, labels: Tensor) -> Tensor:
        """The labels' negative log-likelihood, which blending and calibration minimise."""

    @abstractmethod
    def errors(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Each row's error, whose mean the evidence states."""

    @abstractmethod
    def decide(self, answers: np.ndarray) -> np.ndarray:
        """One label a row, as the user spells it; None where the answer is NaN."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...

    @classmethod
    @abstractmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self: ...

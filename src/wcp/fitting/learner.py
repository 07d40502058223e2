"""What every learner is, and the one way in which it is tested on labels that it did not see."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from wcp.fitting.pool import Pool
from wcp.networks import OwnModel
from wcp.training.batches import Hints


@dataclass
class Fit:
    """What a learner made of a pool."""

    model: nn.Module | None  # on the CPU; None if it can only answer for the pool's own rows
    blind: Callable[[int, Tensor], Tensor]  # of a fold and rows: scores without that fold's labels
    design: dict[str, Any] = field(default_factory=dict)  # what `Learner.blank` needs
    guesses: Hints | None = None  # each fold's scores for unlabeled rows, to guide the network
    history: list[dict[str, float]] = field(default_factory=list)


class Learner:
    """Write `fit`, or `fit_folds` where the folds can share their work.

    A model maps a batch of inputs to scores on about the scale of log-probabilities.
    """

    name: ClassVar[str]
    model: ClassVar[type[nn.Module]]  # what `fit` returns, if it can be built with no arguments

    def fit(self, pool: Pool, visible: Tensor) -> nn.Module:
        """A model that has read the labels of the `visible` rows, and no others."""
        raise NotImplementedError

    def fit_folds(self, pool: Pool) -> Fit:
        def blind(fold: int, rows: Tensor) -> Tensor:
            return pool.scores(self.fit(pool, pool.folds[fold].visible), rows)

        return Fit(self.fit(pool, pool.labeled), blind)

    @classmethod
    def blank(cls, design: Mapping[str, Any], own: OwnModel | None) -> nn.Module:
        """A model of the right structure to load stored weights into."""
        return cls.model()


def cross_fit(learner: Learner, pool: Pool) -> tuple[Fit, Tensor]:
    """The fit, and its scores for each fold's hidden rows in turn."""
    fit = learner.fit_folds(pool)
    scores = [fit.blind(n, fold.hidden) for n, fold in enumerate(pool.folds) if len(fold.hidden)]
    fit.design["learner"] = learner.name
    return fit, torch.cat([torch.empty(0, len(pool.target.names)), *scores])

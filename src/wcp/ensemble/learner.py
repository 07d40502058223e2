"""What every learner is, and the one way in which it is tested on labels that it did not see."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from wcp.ensemble.pool import Pool
from wcp.nn import OwnModel, copy_on
from wcp.targets import Target
from wcp.training.batches import PseudoLabels

CPU = torch.device("cpu")


class Scores(NamedTuple):
    """What a learner says where it has seen no label."""

    out_of_fold: Tensor  # for each fold's hidden rows in turn
    by_fold: Tensor  # [fold, row, output] for the surveyed rows, by the same models
    final: Tensor  # for the surveyed rows, by the model of all labels

    def adjusted(self, logit_adjustment: Tensor) -> "Scores":
        return Scores(*(part + logit_adjustment for part in self))


def weighted(scores: Iterable[Scores], weights: Iterable[float | Tensor]) -> Scores:
    factors = torch.tensor([float(weight) for weight in weights])
    return Scores(*(torch.stack(parts, -1) @ factors for parts in zip(*scores, strict=True)))


@dataclass
class Fit:
    """What a learner made of a pool."""

    model: nn.Module | None  # on the CPU; None if it can only answer for the pool's own rows
    predict_fold: Callable[
        [int, Tensor], Tensor
    ]  # of a fold and rows: scores without that fold's labels
    design: dict[str, Any] = field(default_factory=dict)  # what `Learner.blank` needs
    pseudo_labels: PseudoLabels | None = (
        None  # each fold's scores for unlabeled rows, to guide the network
    )
    history: list[dict[str, float]] = field(default_factory=list)


class Learner:
    """Write `fit`, or `fit_folds` where the folds can share their work.

    A model maps a batch of inputs to scores on about the scale of log-probabilities.
    """

    name: str
    model: ClassVar[type[nn.Module]]  # what `fit` returns, if it can be built with no arguments

    def fit(self, pool: Pool, visible: Tensor) -> nn.Module:
        """A model that has read the labels of the `visible` rows, and no others."""
        raise NotImplementedError

    def fit_folds(self, pool: Pool) -> Fit:
        def predict_fold(fold: int, rows: Tensor) -> Tensor:
            return pool.scores(self.fit(pool, pool.folds[fold].visible), rows)

        return Fit(self.fit(pool, pool.labeled), predict_fold)

    @classmethod
    def blank(cls, design: Mapping[str, Any], target: Target, own: OwnModel | None) -> nn.Module:
        """A model of the right structure to load stored weights into."""
        return cls.model()


def cross_fit(learner: Learner, pool: Pool, device: torch.device = CPU) -> tuple[Fit, Scores]:
    fit = learner.fit_folds(pool)
    fit.design["learner"] = learner.name
    out_of_fold, by_fold = [], []
    for number, (_, validation) in enumerate(pool.folds):
        if len(validation) or not number:
            scores = fit.predict_fold(number, torch.cat([validation, pool.sample]))
            out_of_fold.append(scores[: len(validation)])
            by_fold.append(scores[len(validation) :])
    final = torch.stack(by_fold).mean(0)
    if fit.model is not None:
        final = pool.scores(copy_on(device, fit.model), pool.sample, device)
    return fit, Scores(torch.cat(out_of_fold), torch.stack(by_fold), final)

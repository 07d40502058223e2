"""Linear models: the target's own, and a ridge regression for many features of one scale."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.ensemble import Learner, Pool
from wcp.learners.ridge import RidgeSolution
from wcp.nn import Fitted
from wcp.targets import LearnerName, Target

# A ridge regression reads no more labels than this, since its solve is cubic.
MOST_RIDGE_ROWS = 1500
# This is the ridge penalty for rows of length 1.
_PENALTY = 0.3
# A smaller spread is only rounding, as in a dead unit of an encoder.
_LEAST_SCALE = 1e-4


class Linear(Fitted):
    """A linear map that reads as many leading features as it was fitted on."""

    centre: Tensor
    weight: Tensor
    bias: Tensor

    def forward(self, rows: Tensor) -> Tensor:
        return F.linear(rows[:, : len(self.centre)] - self.centre, self.weight, self.bias)

    @classmethod
    def fit(cls, rows: Tensor, labels: Tensor, weights: Tensor, target: Target) -> "Linear":
        """Standardise the features, and fit the linear model that suits `target`."""
        centre = rows.mean(dim=0)
        scales = feature_scales(rows)
        weight, bias = target.fit_linear(((rows - centre) / scales).numpy(), labels, weights)
        return cls(centre=centre, weight=(weight / scales).nan_to_num(), bias=bias)

    def after(self, skipped: int) -> "Linear":
        """Give the same model for rows that have so many other features first."""
        return Linear(
            centre=F.pad(self.centre, (skipped, 0)),
            weight=F.pad(self.weight, (skipped, 0)),
            bias=self.bias,
        )


def feature_scales(rows: Tensor, flag_scale: float = 1.0) -> Tensor:
    """Give each feature's standard deviation, or for a flag its step times `flag_scale`.

    Standardising a rare flag would blow it up.
    """
    low, high = rows.aminmax(dim=0)
    is_flag = ((rows == low) | (rows == high)).all(dim=0)
    deviations = rows.std(dim=0, correction=1 if len(rows) > 1 else 0)
    scales = torch.where(is_flag, flag_scale * (high - low), deviations)
    return torch.where(scales > _LEAST_SCALE, scales, 1)


def fit_ridge(rows: Tensor, targets: Tensor, weights: Tensor) -> tuple[Linear, RidgeSolution]:
    """Fit a ridge regression without scaling any feature, and give it with its dual solution."""
    centre = rows.mean(dim=0)
    bias = targets.mean(dim=0)
    centred = (rows - centre).double()
    gram = centred @ centred.T
    penalty = _PENALTY * gram.diagonal().mean().clamp_min(1e-9)
    solution = RidgeSolution(gram, targets - bias, penalty=penalty, weights=weights)
    weight = (solution.coefficients.T @ centred).float()
    return Linear(centre=centre, weight=weight, bias=bias), solution


@dataclass
class LinearLearner(Learner):
    """Fit the target's linear model to the first `width` features, or to all."""

    name = LearnerName.LINEAR
    model = Linear
    width: int | None = None

    def fit(self, pool: Pool, visible: Tensor) -> Linear:
        rows, labels, weights = pool.examples(visible)
        return Linear.fit(rows[:, : self.width], labels, weights, pool.target)


@dataclass
class CharNgramLearner(Learner):
    """Fit a ridge regression to the character n-grams, which are the features from `start` on."""

    name = LearnerName.CHAR_NGRAMS
    model = Linear
    start: int

    def fit(self, pool: Pool, visible: Tensor) -> Linear:
        rows, labels, weights = pool.examples(visible, MOST_RIDGE_ROWS)
        model, _ = fit_ridge(rows[:, self.start :], pool.target.regression_targets(labels), weights)
        return model.after(self.start)

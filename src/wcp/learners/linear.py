"""Logistic regression for classes, and ridge regression for the rest."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.ensemble import Learner, Pool
from wcp.nn import Fitted
from wcp.targets import Target

_RIDGE = 0.3  # beside rows of length 1


class Linear(Fitted):
    """It reads as many leading features as it was fitted on."""

    centre: Tensor
    weight: Tensor
    bias: Tensor

    def forward(self, rows: Tensor) -> Tensor:
        return F.linear(rows[:, : len(self.centre)] - self.centre, self.weight, self.bias)

    @classmethod
    def fit(cls, rows: Tensor, labels: Tensor, weights: Tensor, target: Target) -> "Linear":

        centre, scale = rows.mean(0), usual_scales(rows)
        scaled = ((rows - centre) / scale).numpy()
        weight, bias = target.fit_linear(scaled, labels, weights)
        return cls(centre=centre, weight=(weight / scale).nan_to_num(), bias=bias)

    def after(self, skipped: int) -> "Linear":
        """The same, for rows that have so many other features first."""
        centre, weight = (F.pad(part, (skipped, 0)) for part in (self.centre, self.weight))
        return Linear(centre=centre, weight=weight, bias=self.bias)


def usual_scales(rows: Tensor, flag: float = 1.0) -> Tensor:
    """Standardising a rare flag would blow it up, so flags go by their step."""
    low, high = rows.aminmax(dim=0)
    is_flag = ((rows == low) | (rows == high)).all(0)
    scale = torch.where(is_flag, flag * (high - low), rows.std(0, correction=len(rows) > 1))
    return torch.where(scale > 1e-4, scale, 1)  # less is rounding, as in a dead unit


def ridge(rows: Tensor, wanted: Tensor, weights: Tensor) -> tuple[Linear, Tensor]:
    """With all features on one scale; and each row's estimate had it been left out."""
    centre, bias = rows.mean(0), wanted.mean(0)
    centred = (rows - centre).double()
    gram = centred @ centred.T
    noise = _RIDGE * gram.diagonal().mean().clamp_min(1e-9) / weights
    inverse = torch.linalg.inv(gram + noise.diag())
    dual = inverse @ (wanted - bias).double()
    left_out = wanted - (dual / inverse.diagonal()[:, None]).float()
    return Linear(centre=centre, weight=(dual.T @ centred).float(), bias=bias), left_out


@dataclass
class LinearLearner(Learner):
    name, model = "linear", Linear
    width: int | None = None  # to read only the leading features

    def fit(self, pool: Pool, visible: Tensor) -> Linear:
        rows, labels, weights = pool.examples(visible)
        return Linear.fit(rows[:, : self.width], labels, weights, pool.target)


@dataclass
class CharNgramLearner(Learner):
    """On the texts' runs of letters alone."""

    name, model = "spelling", Linear
    start: int  # of their features

    def fit(self, pool: Pool, visible: Tensor) -> Linear:
        rows, labels, weights = pool.examples(visible, 1500)
        wanted = pool.target.regression_targets(labels)
        return ridge(rows[:, self.start :], wanted, weights)[0].after(self.start)

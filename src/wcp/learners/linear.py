"""Logistic regression."""

import warnings
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.fitting import Learner, Pool
from wcp.networks import Fitted


class Linear(Fitted):
    """It reads as many leading features as it was fitted on."""

    centre: Tensor
    weight: Tensor
    bias: Tensor

    def forward(self, rows: Tensor) -> Tensor:
        return F.linear(rows[:, : len(self.centre)] - self.centre, self.weight, self.bias)

    @classmethod
    def fit(cls, rows: Tensor, codes: Tensor, weights: Tensor) -> "Linear":
        from sklearn.linear_model import LogisticRegression

        centre = rows.mean(0)
        # Standardising a rare flag would free it from the penalty, so flags stay 0 or 1.
        low, high = rows.aminmax(dim=0)
        is_flag = ((rows == low) | (rows == high)).all(0)
        scale = torch.where(is_flag, high - low, rows.std(0))
        scale = torch.where(scale > 1e-4, scale, 1)  # less is rounding, as in a dead unit
        scaled = (rows - centre) / scale
        # A near fit serves as well, and so do many classes: neither is worth a warning.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            model = LogisticRegression(tol=1e-3).fit(scaled.numpy(), codes.numpy(), weights.numpy())
        weight = torch.tensor(model.coef_).float() / scale
        bias = torch.tensor(model.intercept_).float()
        if len(weight) == 1:
            weight, bias = torch.cat([-weight, weight]) / 2, torch.cat([-bias, bias]) / 2
        return cls(centre=centre, weight=weight, bias=bias)


@dataclass
class LinearLearner(Learner):
    name, model = "linear", Linear
    width: int | None = None  # to read only the leading features

    def fit(self, pool: Pool, visible: Tensor) -> Linear:
        rows, codes, weights = pool.examples(visible)
        return Linear.fit(rows[:, : self.width], codes, weights)

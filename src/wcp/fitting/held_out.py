"""Scores for labels that the scorer did not see. Blending and the evidence read only these."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController
from torch import Tensor

from wcp.targets import Target

_PRIOR_WIDTH = 0.4  # weights lie between about 0 and 1, so the labels can overrule it
_THREAD_POOLS = ThreadpoolController()


@dataclass(frozen=True)
class HeldOut:
    """The `scores` of each learner, by name. They suit the labels' own mix, as the labels do."""

    target: Target
    rows: Tensor
    labels: Tensor
    given_mix: Tensor
    mix: Tensor  # the pool's
    scores: dict[str, Tensor]

    @property
    def shift(self) -> Tensor:
        """What scores need added to suit the pool's mix."""
        return (self.mix / self.given_mix).log()

    def answers(self, name: str) -> np.ndarray:
        return self.target.answers(self.scores[name] + self.shift).numpy()

    def error(self, scores: Tensor) -> float | None:
        return float(self._errors(scores) @ self._importance()) if len(scores) else None

    def gain(self, ours: Tensor, theirs: Tensor) -> tuple[float, float]:
        """How much lower our error is, and the standard error of that."""
        gains, weights = self._errors(theirs) - self._errors(ours), self._importance()
        spread = (weights * (gains - gains @ weights)).square().sum()
        # One disagreement is added, so that a few labels never seem to leave no doubt.
        return float(gains @ weights), float(spread + len(gains) ** -2) ** 0.5

    def _errors(self, scores: Tensor) -> Tensor:
        return self.target.errors(scores + self.shift, self.labels)

    def _importance(self) -> Tensor:
        """Each label's weight in a mean over the pool."""
        return F.normalize(self.shift.exp()[self.target.strata(self.labels)], p=1, dim=0)

    def weights(self, scores: Sequence[Tensor], expected: Sequence[float] = ()) -> Tensor:
        """Weights w ≥ 0 under which the sum of `scores` best predicts the labels.

        A Gaussian prior around `expected`, by default equal shares, keeps a handful of labels
        from deciding too much. The weights' sum is the calibration.
        """
        prior = torch.tensor(expected or [1 / len(scores)] * len(scores))
        if len(self.labels) == 0:
            return prior
        stacked = torch.stack(list(scores), -1).double()

        def objective(candidate: np.ndarray) -> tuple[float, np.ndarray]:
            weights = torch.tensor(candidate, requires_grad=True)
            surprise = ((weights - prior) / _PRIOR_WIDTH).square().sum() / 2
            cost = self.target.misfit(stacked @ weights, self.labels) + surprise
            return cost.item(), torch.autograd.grad(cost, weights)[0].numpy()

        # SciPy's idle threads spin, and would keep torch's off the cores between its calls.
        with torch.enable_grad(), _THREAD_POOLS.limit(limits=1, user_api="blas"):
            best = minimize(objective, prior.numpy(), jac=True, bounds=[(0, None)] * len(prior))
        return torch.tensor(best.x).float()

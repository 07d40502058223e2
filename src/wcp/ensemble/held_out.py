"""Scores for labels that the scorer did not see. Blending and the evidence read only these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController
from torch import Tensor

from wcp.ensemble.hash_order import CHOSEN_PER_DRAWN
from wcp.ensemble.learner import Scores, weighted
from wcp.ensemble.pool import Pool
from wcp.uncertainty.class_prior import ScoredSample

# Of the prior on a weight or two; and on more, which a few labels cannot tell apart.
_PRIOR_WIDTH, _NARROW_WIDTH = 0.4, 0.2
_THREAD_POOLS = ThreadpoolController()


@dataclass(frozen=True)
class HeldOut:
    """The `scores` of each learner, by name. They suit the labels' own mix, as the labels do."""

    pool: Pool
    scores: dict[str, Scores]
    logit_adjustment: Tensor  # what the model that ships adds to them
    share: float = 0.7  # of the blend, that the network gets before any evidence
    expected: Mapping[str, float] = field(default_factory=dict)  # the rivals' parts, if not 1

    @property
    def labels(self) -> Tensor:
        return self.pool.labels[self.pool.validation]

    def worth(self, if_chosen: float) -> Tensor:
        """What each label counts for, where one that `suggest` chose counts so much.

        The drawn labels tell how many of the others were chosen, though not which. Once that is
        half of them, none can be trusted more.
        """
        drawn = self.pool.drawn[self.pool.validation]
        chosen = (2 * CHOSEN_PER_DRAWN * drawn.sum() / (~drawn).sum().clamp_min(1)).clamp_max(1)
        return self.pool.duplicate_weight[self.pool.validation] * (
            1 - ~drawn * chosen * (1 - if_chosen)
        )

    def without(self, places: Tensor) -> "HeldOut":
        """As if the labels at those places among the held-out ones were unknown."""
        duplicate_weight = self.pool.duplicate_weight.index_fill(
            0, self.pool.validation[places], 1e-9
        )
        return replace(self, pool=replace(self.pool, duplicate_weight=duplicate_weight))

    def parts(self, names: Sequence[str]) -> list[float]:
        """The weights that are expected of those learners, which add up to 1."""
        parts = [self.expected.get(name, 1.0) for name in names]
        return [part / sum(parts) for part in parts]

    def brief(self) -> "HeldOut":
        """Without the surveyed rows, which weighing does not need."""
        scores = {
            n: Scores(s.out_of_fold, s.by_fold[:, :0], s.final[:0]) for n, s in self.scores.items()
        }
        return replace(self, scores=scores)

    def blended(self, weights: Mapping[str, float]) -> Scores:
        return weighted((self.scores[name] for name in weights), weights.values())

    def importance(self, logit_adjustment: Tensor) -> Tensor:
        """Each label's weight in a mean over a pool with that `shift`, or with each of several."""
        odds = logit_adjustment.exp()[..., self.pool.target.strata(self.labels)]
        return F.normalize(odds * self.pool.duplicate_weight[self.pool.validation], p=1, dim=-1)

    def errors(self, out_of_fold: Tensor) -> Tensor:
        return self.pool.target.errors(out_of_fold, self.labels)

    def error(self, out_of_fold: Tensor) -> float:
        return float(self.errors(out_of_fold) @ self.importance(self.pool.prior.logit_adjustment))

    def gain(self, ours: Tensor, theirs: Tensor) -> tuple[float, float]:
        """How much lower our error is, and the standard error of that."""
        gains, prior = self.errors(theirs) - self.errors(ours), self.pool.prior
        weights = self.importance(prior.logit_adjustment)
        # Near-duplicates are right or wrong together.
        spread = (weights * (gains - gains @ weights)).square() / self.pool.duplicate_weight[
            self.pool.validation
        ]
        doubt = spread.sum() + (self.importance(prior.draws) @ gains).var()
        # One disagreement is added, so that a few labels never seem to leave no doubt.
        return float(gains @ weights), float(doubt + len(gains) ** -2) ** 0.5

    def survey(self, scores: Scores) -> ScoredSample:
        pool, validation = self.pool, self.pool.validation
        counts = pool.target.strata(pool.labels[pool.labeled]).bincount()
        about = self.labels, pool.duplicate_weight[validation], pool.drawn[validation], counts
        return ScoredSample(scores.out_of_fold, *about, scores.by_fold, pool.copies)

    def weights(
        self, scores: Sequence[Scores], expected: Sequence[float] = (), if_chosen: float = 1
    ) -> Tensor:
        """Weights w ≥ 0 under which the sum of `scores` best predicts the labels.

        A Gaussian prior around `expected`, by default equal shares, keeps a handful of labels
        from deciding too much. The weights' sum is the calibration.
        """
        pool, labels = self.pool, self.labels
        prior = torch.tensor(expected or [1 / len(scores)] * len(scores))
        if len(labels) == 0:
            return prior
        stacked = torch.stack([each.out_of_fold for each in scores], -1).double()
        width = _PRIOR_WIDTH if len(scores) <= 2 else _NARROW_WIDTH
        width *= pool.target.ensemble.prior_width
        duplicate_weight = self.worth(if_chosen) * pool.weights[pool.validation]

        def objective(candidate: np.ndarray) -> tuple[float, np.ndarray]:
            weights = torch.tensor(candidate, requires_grad=True)
            surprise = ((weights - prior) / width).square().sum() / 2
            cost = pool.target.nll(stacked @ weights, labels, duplicate_weight) + surprise
            return cost.item(), torch.autograd.grad(cost, weights)[0].numpy()

        # SciPy's idle threads spin, and would keep torch's off the cores between its calls.
        with torch.enable_grad(), _THREAD_POOLS.limit(limits=1, user_api="blas"):
            best = minimize(objective, prior.numpy(), jac=True, bounds=[(0, None)] * len(prior))
        return torch.tensor(best.x).float()

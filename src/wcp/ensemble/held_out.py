"""Scores for labels that the scorer did not see. The blend and the evidence read only these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController
from torch import Tensor

from wcp.ensemble.hash_order import CHOSEN_PER_DRAWN
from wcp.ensemble.learner import Scores, weighted_sum
from wcp.ensemble.pool import Pool
from wcp.uncertainty.class_prior import ScoredSample

# This is the network's share of the blend before any label has been scored.
DEFAULT_NETWORK_SHARE = 0.7

# This is the standard deviation of the prior on one or two weights.
_PRIOR_WIDTH = 0.4
# A few labels cannot tell more weights apart, so those get a narrower prior.
_NARROW_PRIOR_WIDTH = 0.2
# A label is ignored by giving it this weight. Zero would be divided by.
_IGNORED = 1e-9
_THREAD_POOLS = ThreadpoolController()


class Gain(NamedTuple):
    """How much lower one model's error is than another's."""

    mean: float
    standard_error: float


@dataclass(frozen=True)
class HeldOut:
    """Every learner's out-of-fold scores.

    Attributes
    ----------
    pool : Pool
        The rows and their folds.
    scores : dict of str to Scores
        By the learner's name. They suit the labels' own class mix, as the held-out labels do.
    logit_adjustment : Tensor of shape (strata,)
        What the final model adds to them.
    network_share : float
        The network's share of the blend before any label has been scored.
    prior_weights : mapping of str to float
        The weights that base learners are expected to get, relative to 1 for the others.
    """

    pool: Pool
    scores: dict[str, Scores]
    logit_adjustment: Tensor
    network_share: float = DEFAULT_NETWORK_SHARE
    prior_weights: Mapping[str, float] = field(default_factory=dict)

    @property
    def labels(self) -> Tensor:
        """The codes of the held-out rows."""
        return self.pool.labels[self.pool.validation]

    @property
    def duplicate_weight(self) -> Tensor:
        """Each held-out label's weight as evidence."""
        return self.pool.duplicate_weight[self.pool.validation]

    def label_weights(self, chosen_weight: float) -> Tensor:
        """Weigh each label, where one that `suggest` chose has `chosen_weight` and a random one 1.

        The drawn labels tell how many of the others were chosen, though not which. Once that is
        half of them, none can be trusted more.
        """
        drawn = self.pool.drawn[self.pool.validation]
        others = (~drawn).sum().clamp_min(1)
        suspicion = (2 * CHOSEN_PER_DRAWN * drawn.sum() / others).clamp_max(1)
        discount = torch.where(drawn, 0, suspicion * (1 - chosen_weight))
        return self.duplicate_weight * (1 - discount)

    def importance_weights(self, logit_adjustment: Tensor) -> Tensor:
        """Weigh each label for a mean over a pool with this adjustment, or with each of several."""
        odds = logit_adjustment.exp()[..., self.pool.target.strata(self.labels)]
        return F.normalize(odds * self.duplicate_weight, p=1, dim=-1)

    def without_labels(self, indices: Tensor) -> "HeldOut":
        """Ignore the labels at these indices among the held-out ones."""
        rows = self.pool.validation[indices]
        duplicate_weight = self.pool.duplicate_weight.index_fill(0, rows, _IGNORED)
        return replace(self, pool=replace(self.pool, duplicate_weight=duplicate_weight))

    def without_sample(self) -> "HeldOut":
        """Drop the scores of the unlabeled sample, which only slow down the fitting of weights."""
        scores = {
            name: Scores(out_of_fold, by_fold[:, :0], final[:0])
            for name, (out_of_fold, by_fold, final) in self.scores.items()
        }
        return replace(self, scores=scores)

    def blended(self, weights: Mapping[str, float]) -> Scores:
        """Add up the scores of the named learners."""
        return weighted_sum((self.scores[name] for name in weights), weights.values())

    def errors(self, out_of_fold: Tensor) -> Tensor:
        """Give each held-out row's error."""
        return self.pool.target.errors(out_of_fold, self.labels)

    def error(self, out_of_fold: Tensor) -> float:
        """Give the mean error, weighted to the pool's class mix."""
        weights = self.importance_weights(self.pool.prior.logit_adjustment)
        return float(self.errors(out_of_fold) @ weights)

    def gain(self, ours: Tensor, theirs: Tensor) -> Gain:
        """Compare two sets of out-of-fold scores, row by row."""
        prior = self.pool.prior
        gains = self.errors(theirs) - self.errors(ours)
        weights = self.importance_weights(prior.logit_adjustment)
        mean = gains @ weights
        # Near-duplicates are right or wrong together.
        label_variance = ((weights * (gains - mean)).square() / self.duplicate_weight).sum()
        prior_variance = (self.importance_weights(prior.draws) @ gains).var()
        # One disagreement is added, so that a few labels never seem to leave no doubt.
        variance = label_variance + prior_variance + len(gains) ** -2
        return Gain(mean=float(mean), standard_error=float(variance) ** 0.5)

    def scored_sample(self, scores: Scores) -> ScoredSample:
        """Gather what the estimate of the class prior needs."""
        pool = self.pool
        return ScoredSample(
            out_of_fold=scores.out_of_fold,
            labels=self.labels,
            weights=self.duplicate_weight,
            drawn=pool.drawn[pool.validation],
            counts=pool.target.strata(pool.labels[pool.labeled]).bincount(),
            by_fold=scores.by_fold,
            copies=pool.copies,
        )

    def stack(self, names: Sequence[str]) -> tuple[Tensor, Scores]:
        """Fit weights for these base learners, and give them with the scores' weighted sum."""
        scores = [self.scores[name] for name in names]
        relative = [self.prior_weights.get(name, 1.0) for name in names]
        weights = self.fit_weights(scores, [weight / sum(relative) for weight in relative])
        return weights, weighted_sum(scores, weights)

    def fit_weights(
        self, scores: Sequence[Scores], prior_mean: Sequence[float], chosen_weight: float = 1
    ) -> Tensor:
        """Find the weights w ≥ 0 under which the sum of `scores` best predicts the labels.

        A Gaussian prior round `prior_mean` keeps a handful of labels from deciding too much. The
        weights' sum is the inverse temperature. `label_weights` explains `chosen_weight`.
        """
        pool = self.pool
        labels = self.labels
        prior = torch.tensor(prior_mean)
        if len(labels) == 0:
            return prior
        stacked = torch.stack([each.out_of_fold for each in scores], dim=-1).double()
        width = _PRIOR_WIDTH if len(scores) <= 2 else _NARROW_PRIOR_WIDTH
        width *= pool.target.ensemble.prior_width
        label_weights = self.label_weights(chosen_weight) * pool.weights[pool.validation]

        def loss_and_gradient(candidate: np.ndarray) -> tuple[float, np.ndarray]:
            weights = torch.tensor(candidate, requires_grad=True)
            penalty = ((weights - prior) / width).square().sum() / 2
            loss = pool.target.nll(stacked @ weights, labels, label_weights) + penalty
            (gradient,) = torch.autograd.grad(loss, weights)
            return loss.item(), gradient.numpy()

        non_negative = [(0, None)] * len(prior)
        # SciPy's idle threads spin, and would keep torch's off the cores between its calls.
        with torch.enable_grad(), _THREAD_POOLS.limit(limits=1, user_api="blas"):
            best = minimize(loss_and_gradient, prior.numpy(), jac=True, bounds=non_negative)
        return torch.tensor(best.x).float()

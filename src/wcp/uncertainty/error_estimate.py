"""Two estimates of a model's error on the pool. docs/evidence.md gives the reasons for them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from scipy.special import betaincinv, stdtrit
from torch import Tensor

from wcp.uncertainty.class_prior import ClassPrior

# With fewer unlabeled rows than this, the held-out rows stand for the pool too.
SMALLEST_SAMPLE = 100
# Calibration may leave the log of the error this far off. It takes 25 mistakes to count as much.
_MISCALIBRATION = 0.2
# The error deviates by this share of the predictions that the last fifth of the labels changes.
_DEVIATION_PER_INSTABILITY = 0.2
# A network that is sure of everything is still wrong about this often for each change of mind.
_ERROR_PER_INSTABILITY = 1.3
# The error is overstated by this much for each share of its class that a label is scored without.
_SMALL_CLASS_BIAS = 0.7
_PRIOR_DRAWS = 30
_SMALLEST_RELATIVE_SPREAD = 0.6
# The largest errors are rare, so a sample more often lacks them than has too many.
_WIDTHS_BELOW = 1.4
_WIDTHS_ABOVE = 1.7


class ErrorEstimate(NamedTuple):
    """An error and its 95% interval."""

    error: float
    low: float
    high: float


@dataclass(frozen=True)
class ErrorSample:
    """What a model made of the held-out labels, and of a sample of the unlabeled rows.

    Parameters
    ----------
    out_of_fold : Tensor of shape (labels, outputs)
        The scores of the held-out rows, each by a model that did not see its label.
    errors : Tensor of shape (labels,)
        Each held-out row's part in the error, from `Target.errors`.
    random_weights : Tensor of shape (labels,)
        What each label counts for in a random sample. One that `suggest` chose counts for nothing.
    all_weights : Tensor of shape (labels,)
        The same, but chosen labels count nearly in full. They are harder than most, so they can
        show that the error is low and not that it is high.
    any_drawn : bool
        Whether wcp drew any of the labeled rows at random.
    excess_held_out : Tensor of shape (labels,)
        The share of its stratum that a label is, beyond the share that a fold holds out anyway.
    pool_scores : Tensor of shape (rows, outputs)
        The scores of the sample of unlabeled rows.
    copies : Tensor of shape (rows,)
        How often each of those rows is in the sample.
    logit_adjustment : Tensor
        What the shipped model adds to the scores.
    prior : ClassPrior
        The estimated shares of the strata in the pool.
    instability : float
        The share of the predictions that change when a fold's labels are left out.
    """

    out_of_fold: Tensor
    errors: Tensor
    random_weights: Tensor
    all_weights: Tensor
    any_drawn: bool
    excess_held_out: Tensor
    pool_scores: Tensor
    copies: Tensor
    logit_adjustment: Tensor
    prior: ClassPrior
    instability: float


def held_out_error(sample: ErrorSample, unseen_error: float = 0.0) -> ErrorEstimate:
    """Average the held-out errors, which suits labels that each say much.

    The upper bound allows for one more row whose error is `unseen_error`, because no mistake so
    far does not mean that there is none.
    """
    random = _log_t_interval(sample.errors, sample.random_weights)
    high = _log_t_interval(sample.errors, sample.all_weights).high
    high += unseen_error / float(sample.random_weights.sum())
    return random._replace(high=max(random.error, high))


def _log_t_interval(errors: Tensor, weights: Tensor) -> ErrorEstimate:
    """Put Student's interval round the logarithm of the weighted mean."""
    count = float(weights.sum())
    shares = weights / weights.sum()
    mean = max(float(errors @ shares), 1e-6)
    relative_spread = float((errors - mean).square() @ shares) ** 0.5 / mean
    relative_spread = max(relative_spread, _SMALLEST_RELATIVE_SPREAD)
    width = stdtrit(max(1, count - 1), 0.975) * relative_spread / count**0.5
    return ErrorEstimate(
        error=mean,
        low=mean * math.exp(-min(9, _WIDTHS_BELOW * width)),
        high=mean * math.exp(min(9, _WIDTHS_ABOVE * width)),
    )


def expected_class_error(sample: ErrorSample) -> ErrorEstimate:
    """Add up the errors that a calibrated classifier expects to make on the pool.

    Counting the mistakes among a few dozen labels is noisy, and wrong where the labels are no
    random sample. So they only correct this sum, and set the width of its interval.
    """
    scores = sample.pool_scores
    copies = sample.copies.float()
    if len(scores) < SMALLEST_SAMPLE:
        scores = torch.cat([scores, sample.out_of_fold])
        # The figure is then for such rows at large, so the luck of these ones does not matter.
        copies = torch.zeros(len(scores))

    def expected_errors(scores: Tensor, true_adjustment: Tensor) -> Tensor:
        predicted = (scores + sample.logit_adjustment).argmax(dim=1, keepdim=True)
        return 1 - (scores + true_adjustment).softmax(dim=1).gather(1, predicted)[:, 0]

    # The mistakes that were made are set against those that were expected, under a gamma prior.
    weights = sample.random_weights
    made = sample.errors @ weights
    due = expected_errors(sample.out_of_fold, sample.prior.logit_adjustment) @ weights
    pseudo_count = _MISCALIBRATION**-2
    expected = expected_errors(scores, sample.prior.logit_adjustment)
    error = min(1.0, float(expected.mean() * (pseudo_count + made) / (pseudo_count + due)))
    error = max(error, _ERROR_PER_INSTABILITY * sample.instability)

    draws = sample.prior.draws[:_PRIOR_DRAWS]
    prior_variance = torch.stack([expected_errors(scores, draw).mean() for draw in draws]).var()
    # Copies of a row are right or wrong together.
    sampling_variance = (copies * expected * (1 - expected)).sum() / len(scores) ** 2
    variance = float(prior_variance + sampling_variance)
    variance += (_DEVIATION_PER_INSTABILITY * sample.instability) ** 2

    lowest = error
    if sample.any_drawn:
        # Half a mistake fewer makes the bound an exact one, which so few rows need.
        lowest = min(error, max(0, float((made - 0.5) / weights.sum())))
    low = _jeffreys_bound(0.025, lowest, labels=float(weights.sum()), variance=variance)
    high = _jeffreys_bound(0.975, error, labels=float(sample.all_weights.sum()), variance=variance)

    # A label of a tiny class is scored with more of that class missing than of the others.
    correction = 1 - _SMALL_CLASS_BIAS * float(sample.excess_held_out.mean())
    return ErrorEstimate(
        error=error * correction,
        low=min(error, low) * correction**2,
        high=max(error, high),
    )


def _jeffreys_bound(quantile: float, error: float, *, labels: float, variance: float) -> float:
    """Give Jeffreys' bound, for fewer `labels` as far as there is `variance` beyond theirs."""
    middle = (error * labels + 0.5) / (labels + 1)
    size = labels / (1 + labels * variance / (middle * (1 - middle)))
    return float(betaincinv(error * size + 0.5, (1 - error) * size + 0.5, quantile))

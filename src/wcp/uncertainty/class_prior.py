"""The classes' shares of the pool, which the labels' shares need not match.

docs/evidence.md has the method. Its numbers were chosen on sixteen tables, with labels drawn at
random, in proportion, equally and by `suggest`.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

# This many draws from the posterior stand for the uncertainty of the shares.
_DRAWS = 1000

# There are four hypotheses of how a class's labels relate to its share: in proportion, by chance,
# loosely and hardly. Under each, a log-share has the variance `per label / labels + constant`.
_VARIANCE_PER_LABEL = torch.tensor([0.1, 1, 1, 1]).double()
_CONSTANT_VARIANCE = torch.tensor([0, 0, 0.6**2, 1.6**2]).double()
# These are their prior odds. Equal counts are someone's choice, and say little about the pool.
_ODDS_IF_CHOSEN = torch.tensor([35, 5, 20, 40]).double()
_ODDS_OTHERWISE = torch.tensor([55, 38, 4, 3]).double()

# The confusion that the model itself expects counts for so many labels of each class.
_PSEUDO_LABEL_COUNT = 8.0
# The confusion's variance is inflated, because the held-out labels also calibrated the scores.
_VARIANCE_INFLATION = 1.3
# Sharper probabilities are nearer to a count of decisions, whose noise is less for a rare class.
_INVERSE_TEMPERATURE = 1.5
# At most so many probabilities are kept at once, which bounds the work for many classes.
_MOST_PROBABILITIES = 2_000_000
_ROUNDS = 3
_NEWTON_STEPS = 6
_STEP_SIZE = 0.7
_SINKHORN_ITERATIONS = 20

# With this share of randomly drawn labels, `suggest` has picked about half of all.
_DRAWN_SHARE_IF_SUGGESTED = 0.1
# Suggested labels may bias a class's log-odds. This is the deviation of the prior on that bias.
_BIAS_DEVIATION = 0.4


class ScoredSample(NamedTuple):
    """One model's calibrated scores, on labels that it did not see and on a sample of the pool.

    Attributes
    ----------
    out_of_fold : Tensor of shape (labels, outputs)
        The scores of the held-out rows.
    labels : Tensor of shape (labels,)
        Their codes.
    weights : Tensor of shape (labels,)
        What each label counts for. Near-duplicates share a weight of 1.
    drawn : Tensor of bool, of shape (labels,)
        Whether wcp drew the row at random.
    counts : Tensor of shape (strata,)
        The number of labels in each stratum, held out or not.
    by_fold : Tensor of shape (folds, rows, outputs)
        The scores of the sample, by the same models as `out_of_fold`.
    copies : Tensor of shape (rows,)
        How often each of those rows is in the sample.
    """

    out_of_fold: Tensor
    labels: Tensor
    weights: Tensor
    drawn: Tensor
    counts: Tensor
    by_fold: Tensor
    copies: Tensor


class ClassPrior(NamedTuple):
    """An estimate of the strata's shares of the pool.

    Attributes
    ----------
    shares : Tensor of shape (strata,)
        The estimate.
    logit_adjustment : Tensor of shape (strata,)
        What to add to scores that were learnt from the labels, so that they suit the pool.
    draws : Tensor of shape (draws, strata)
        Draws of that adjustment from its posterior.
    """

    shares: Tensor
    logit_adjustment: Tensor
    draws: Tensor

    @classmethod
    def unadjusted(cls, shares: Tensor) -> "ClassPrior":
        """Take `shares` as certain, and leave the scores as they are."""
        return cls(
            shares=shares,
            logit_adjustment=torch.zeros_like(shares),
            draws=torch.zeros(_DRAWS, len(shares)),
        )


class _MomentEquation(NamedTuple):
    """The equation `shares @ confusion = pool_mean`, which holds up to Gaussian noise."""

    confusion: Tensor  # Each row is the mean prediction for one class.
    pool_mean: Tensor
    noise_covariance: Tensor


class _Posterior(NamedTuple):
    log_share_draws: Tensor
    log_evidence: Tensor


def class_shares(codes: Tensor, classes: int) -> Tensor:
    """Give each class's share of `codes`."""
    return codes.bincount(minlength=classes) / len(codes)


def estimate_class_prior(sample: ScoredSample) -> ClassPrior:
    """Estimate the classes' shares of the pool, in the way that suits how the labels were got."""
    if sample.drawn.sum() > _DRAWN_SHARE_IF_SUGGESTED * len(sample.drawn):
        return _from_drawn_labels(sample)
    return _from_confusion(sample)


def sinkhorn_balance(scores: Tensor, prior: Tensor) -> Tensor:
    """Turn `scores` of shape (..., rows, classes) into probabilities whose mean is `prior`.

    A few of Sinkhorn's iterations do, since pseudo-labels need the shares only roughly.
    """
    probabilities = scores.softmax(dim=-1)
    for _ in range(_SINKHORN_ITERATIONS):
        probabilities = probabilities * (prior / probabilities.mean(dim=-2, keepdim=True))
        probabilities /= probabilities.sum(dim=-1, keepdim=True)
    return torch.nan_to_num(probabilities)


def _from_confusion(sample: ScoredSample) -> ClassPrior:
    """Find the shares under which the held-out confusion explains the pool's mean prediction.

    A weak model predicts alike under any shares, so the labels' own shares then stand.
    """
    counts = sample.counts.double()
    label_shares = counts / counts.sum()
    were_chosen = counts.max() - counts.min() <= 1 or sample.drawn.any()
    prior_odds = _ODDS_IF_CHOSEN if were_chosen else _ODDS_OTHERWISE
    variances = _VARIANCE_PER_LABEL[:, None] / counts + _CONSTANT_VARIANCE[:, None]

    shares = label_shares
    for _ in range(_ROUNDS):
        equation = _moment_equation(sample, shares, (shares / label_shares).log())
        posteriors = [_solve(equation, label_shares.log(), variance) for variance in variances]
        log_shares = torch.stack([posterior.log_share_draws for posterior in posteriors])
        log_evidence = torch.stack([posterior.log_evidence for posterior in posteriors])
        hypothesis_weights = (log_evidence + prior_odds.log()).softmax(dim=0)
        hypotheses = hypothesis_weights.multinomial(_DRAWS, replacement=True)
        draws = log_shares[hypotheses, torch.arange(_DRAWS)].softmax(dim=1)
        shares = hypothesis_weights @ log_shares.softmax(dim=2).mean(dim=1)
    return ClassPrior(
        shares=shares.float(),
        logit_adjustment=(shares / label_shares).log().float(),
        draws=(draws / label_shares).log().float(),
    )


def _moment_equation(
    sample: ScoredSample, shares: Tensor, logit_adjustment: Tensor
) -> _MomentEquation:
    classes = len(shares)
    pool_scores = sample.by_fold.double() + logit_adjustment
    pool_mean, sampling_covariance = _mean_prediction(pool_scores, sample.copies)

    # The model expects this confusion if each row of the pool is of a class as often as it says.
    stride = max(1, pool_scores.numel() // _MOST_PROBABILITIES)
    thinned = pool_scores.flatten(0, 1)[::stride]
    membership = F.normalize(thinned.softmax(dim=1), p=1, dim=0)
    predictions = _sharpened(thinned)
    expected = membership.T @ predictions

    # The confusion on the held-out labels is shrunk towards that.
    out_of_fold = _sharpened(sample.out_of_fold.double() + logit_adjustment)
    one_hot = F.one_hot(sample.labels, classes) * sample.weights.double()[:, None]
    counts = one_hot.sum(dim=0)
    smoothed_counts = counts + _PSEUDO_LABEL_COUNT
    totals = one_hot.T @ out_of_fold + _PSEUDO_LABEL_COUNT * expected
    confusion = totals / smoothed_counts[:, None]

    # A class's row of the confusion adds more noise the larger its share and the fewer its labels.
    class_weights = shares.square() / ((counts + 1) * smoothed_counts)
    residuals = out_of_fold - confusion[sample.labels]
    observed_scatter = (residuals.T * (one_hot @ class_weights)) @ residuals
    second_moment = (predictions.T * (membership @ class_weights)) @ predictions
    expected_scatter = second_moment - (expected.T * class_weights) @ expected
    scatter = observed_scatter + _PSEUDO_LABEL_COUNT * expected_scatter
    jitter = 1e-5 / classes * torch.eye(classes)
    return _MomentEquation(
        confusion=confusion,
        pool_mean=pool_mean,
        noise_covariance=sampling_covariance + _VARIANCE_INFLATION * scatter + jitter,
    )


def _mean_prediction(by_fold: Tensor, copies: Tensor) -> tuple[Tensor, Tensor]:
    """Give the mean prediction on the sample of the pool, and the covariance of that mean."""
    predictions = _sharpened(by_fold).mean(dim=0)
    # Copies of a row share one prediction, right or wrong, so together they count once.
    weights = F.normalize(1 / copies.double(), p=1, dim=0)
    distinct_rows = (1 / copies).sum()
    mean = weights @ predictions
    centred = predictions - mean
    return mean, (centred.T * weights) @ centred / distinct_rows


def _sharpened(scores: Tensor) -> Tensor:
    return (_INVERSE_TEMPERATURE * scores).softmax(dim=-1)


def _solve(equation: _MomentEquation, prior_mean: Tensor, prior_variance: Tensor) -> _Posterior:
    """Approximate the posterior of the log-shares under a Gaussian prior, by Gauss–Newton."""
    log_shares = prior_mean
    for _ in range(_NEWTON_STEPS):
        shares = log_shares.softmax(dim=0)
        implied_mean = shares @ equation.confusion
        jacobian = (equation.confusion - implied_mean).T * shares
        residual = equation.pool_mean - implied_mean + jacobian @ (log_shares - prior_mean)
        cross_covariance = jacobian * prior_variance
        cholesky = torch.linalg.cholesky(equation.noise_covariance + cross_covariance @ jacobian.T)
        weighted_residual = torch.cholesky_solve(residual[:, None], cholesky)[:, 0]
        solution = prior_mean + prior_variance * (weighted_residual @ jacobian)
        log_shares = log_shares.lerp(solution, _STEP_SIZE)
    explained = torch.linalg.solve_triangular(cholesky, cross_covariance, upper=False)
    covariance = prior_variance.diag() - explained.T @ explained
    return _Posterior(
        log_share_draws=_draw_gaussian(log_shares, covariance),
        log_evidence=-residual @ weighted_residual / 2 - cholesky.diagonal().log().sum(),
    )


def _from_drawn_labels(sample: ScoredSample) -> ClassPrior:
    """Fit a bias for each class to the randomly drawn labels, by Newton's method.

    Rows that were chosen by their inputs teach each row's odds rightly, whatever their own shares.
    Such a bias is what a model may still have wrong.
    """
    scores = sample.out_of_fold[sample.drawn].double()
    classes = scores.shape[1]
    one_hot = F.one_hot(sample.labels[sample.drawn], classes)
    prior_variance = _BIAS_DEVIATION**2
    bias = torch.zeros(classes).double()
    for _ in range(_NEWTON_STEPS):
        probabilities = (scores + bias).softmax(dim=1)
        gradient = (one_hot - probabilities).sum(dim=0) - bias / prior_variance
        information = probabilities.sum(dim=0).diag() - probabilities.T @ probabilities
        curvature = information + torch.eye(classes) / prior_variance
        bias += _STEP_SIZE * torch.linalg.solve(curvature, gradient)
    shares = (sample.by_fold + bias).softmax(dim=-1).mean(dim=(0, 1))
    return ClassPrior(
        shares=shares.float(),
        logit_adjustment=bias.float(),
        draws=_draw_gaussian(bias, curvature.inverse()).float(),
    )


def _draw_gaussian(mean: Tensor, covariance: Tensor) -> Tensor:
    cholesky = torch.linalg.cholesky(covariance + 1e-9 * torch.eye(len(mean)))
    return mean + torch.randn(_DRAWS, len(mean)).double() @ cholesky.T

"""The classes' shares of the pool, which the labels' shares need not match.

docs/evidence.md has the method. Its numbers were chosen on sixteen tables, with labels drawn at
random, in proportion, equally and by `suggest`.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

DRAWS = 1000  # This many random draws stand for whatever is uncertain.

# Four accounts of how a class's labels relate to its share: in proportion, by chance, loosely and
# hardly. Each is a log-share's variance, as so much over the class's labels plus a constant.
_PER_LABEL, _CONSTANT = torch.tensor([[0.1, 1, 1, 1], [0, 0, 0.6**2, 1.6**2]]).double()
# Their prior odds. Equal counts are someone's choice, and say little about the pool.
_ODDS_IF_CHOSEN, _ODDS_OTHERWISE = torch.tensor([[35, 5, 20, 40], [55, 38, 4, 3]]).double()
_BORROWED = 8.0  # labels' worth of the model's own idea of its confusion, added to each class's
_CAUTION = 1.3  # on the confusion's variance, as the held-out labels also calibrated the scores
_SHARPENING = 1.5  # nearer to a count of decisions, whose noise is less for a rare class
_ROUNDS, _STEPS, _STEP = 3, 6, 0.7
_MOST_CHANCES = 2_000_000  # that are kept at once, which bounds the work for many classes
_BIAS_WIDTH = 0.4  # of the log-odds that chosen labels may have put a class off by
_MOSTLY_CHOSEN = 0.1  # with this share of drawn labels, `suggest` has picked about half of all


class ScoredSample(NamedTuple):
    """One model's calibrated scores, on labels that it did not see and on a sample of the pool."""

    out_of_fold: Tensor
    labels: Tensor
    weights: Tensor  # what each label counts for: near-duplicates share one
    drawn: Tensor  # whether wcp drew it at random
    counts: Tensor  # of all labels, by stratum
    by_fold: Tensor  # [fold, row, output] for the sample, by the same models as `out_of_fold`
    copies: Tensor  # how often each of those rows is in the sample


class ClassPrior(NamedTuple):
    """The strata's `shares` of the pool, and the `logit_adjustment` that makes scores suit it."""

    shares: Tensor
    logit_adjustment: Tensor
    draws: Tensor  # of the adjustment, as far as it is uncertain

    @classmethod
    def unadjusted(cls, shares: Tensor) -> "ClassPrior":
        return cls(shares, torch.zeros_like(shares), torch.zeros(DRAWS, len(shares)))


def class_shares(codes: Tensor, classes: int) -> Tensor:
    return codes.bincount(minlength=classes) / len(codes)


def estimate_class_prior(survey: ScoredSample) -> ClassPrior:
    chosen = survey.drawn.sum() > _MOSTLY_CHOSEN * len(survey.drawn)
    return _after_choosing(survey) if chosen else _from_confusion(survey)


def _from_confusion(survey: ScoredSample) -> ClassPrior:
    """The mixes under which the held-out confusion explains the mean answer on the pool.

    A weak model answers alike under any mix, so the labels' own then stands.
    """
    counts = survey.counts.double()
    given = shares = counts / counts.sum()
    chosen = counts.max() - counts.min() <= 1 or survey.drawn.any()
    odds = _ODDS_IF_CHOSEN if chosen else _ODDS_OTHERWISE
    variances = _PER_LABEL[:, None] / counts + _CONSTANT[:, None]
    for _ in range(_ROUNDS):
        equation = _confusion(survey, shares, (shares / given).log())
        fitted = [_solve(*equation, given.log(), variance) for variance in variances]
        logs, evidence = map(torch.stack, zip(*fitted, strict=True))
        belief = (evidence + odds.log()).softmax(0)
        draws = logs[belief.multinomial(DRAWS, True), torch.arange(DRAWS)].softmax(1)
        shares = belief @ logs.softmax(2).mean(1)
    return ClassPrior(shares.float(), (shares / given).log().float(), (draws / given).log().float())


def _confusion(
    survey: ScoredSample, shares: Tensor, logit_adjustment: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Each class's mean answer, the pool's, and the covariance of the gap that chance leaves."""
    pool = survey.by_fold.double() + logit_adjustment
    # Copies of a row share one answer, right or wrong, so together they count once.
    by_row = (_SHARPENING * pool).softmax(-1).mean(0)
    counted = F.normalize(1 / survey.copies.double(), p=1, dim=0)
    found, rows = counted @ by_row, (1 / survey.copies).sum()
    noise = ((by_row - found).T * counted) @ (by_row - found) / rows

    some = pool.flatten(0, 1)[:: max(1, pool.numel() // _MOST_CHANCES)]
    members, predictions = F.normalize(some.softmax(1), p=1, dim=0), (_SHARPENING * some).softmax(1)
    expected = members.T @ predictions
    out_of_fold = (_SHARPENING * (survey.out_of_fold.double() + logit_adjustment)).softmax(1)
    known = F.one_hot(survey.labels, len(shares)) * survey.weights.double()[:, None]
    seen = known.sum(0)
    confusion = (known.T @ out_of_fold + _BORROWED * expected) / (seen + _BORROWED)[:, None]

    say = shares.square() / ((seen + 1) * (seen + _BORROWED))
    gaps = out_of_fold - confusion[survey.labels]
    spread = (predictions.T * (members @ say)) @ predictions - (expected.T * say) @ expected
    noise += _CAUTION * ((gaps.T * (known @ say)) @ gaps + _BORROWED * spread)
    return confusion, found, noise + 1e-5 / len(shares) * torch.eye(len(shares))


def _solve(
    confusion: Tensor, found: Tensor, noise: Tensor, centre: Tensor, variance: Tensor
) -> tuple[Tensor, Tensor]:
    """Draws of the log-shares under a Gaussian prior, by Gauss–Newton; and its log-evidence."""
    logs = centre
    for _ in range(_STEPS):
        shares = logs.softmax(0)
        slope = (confusion - shares @ confusion).T * shares
        gap = found - shares @ confusion + slope @ (logs - centre)
        root = torch.linalg.cholesky(noise + (slope * variance) @ slope.T)
        pull = torch.cholesky_solve(gap[:, None], root)[:, 0]
        logs = logs.lerp(centre + variance * (pull @ slope), _STEP)
    learnt = torch.linalg.solve_triangular(root, slope * variance, upper=False)
    evidence = -gap @ pull / 2 - root.diagonal().log().sum()
    return _gaussian(logs, variance.diag() - learnt.T @ learnt), evidence


def _after_choosing(survey: ScoredSample) -> ClassPrior:
    """Rows that were chosen by their inputs teach each row's odds rightly, whatever their own mix.

    What a model still has wrong is a bias for each class, which the randomly drawn labels show.
    """
    scores, labels = survey.out_of_fold[survey.drawn].double(), survey.labels[survey.drawn]
    logit_adjustment, identity = torch.zeros(scores.shape[1]).double(), torch.eye(scores.shape[1])
    for _ in range(_STEPS):
        chances = (scores + logit_adjustment).softmax(1)
        slope = (F.one_hot(labels, len(logit_adjustment)) - chances).sum(
            0
        ) - logit_adjustment / _BIAS_WIDTH**2
        curvature = chances.sum(0).diag() - chances.T @ chances + identity / _BIAS_WIDTH**2
        logit_adjustment += _STEP * torch.linalg.solve(curvature, slope)
    shares = (survey.by_fold + logit_adjustment).softmax(-1).mean((0, 1))
    return ClassPrior(
        shares.float(),
        logit_adjustment.float(),
        _gaussian(logit_adjustment, curvature.inverse()).float(),
    )


def _gaussian(mean: Tensor, covariance: Tensor) -> Tensor:
    root = torch.linalg.cholesky(covariance + 1e-9 * torch.eye(len(mean)))
    return mean + torch.randn(DRAWS, len(mean)).double() @ root.T


def balanced(scores: Tensor, prior: Tensor) -> Tensor:
    """Probabilities from `scores`, [..., row, class], with each class scaled to its `mix`."""
    probabilities = scores.softmax(-1)
    for _ in range(20):  # Sinkhorn's scaling; guesses need the mix only roughly
        probabilities = probabilities * (prior / probabilities.mean(-2, keepdim=True))
        probabilities /= probabilities.sum(-1, keepdim=True)
    return torch.nan_to_num(probabilities)

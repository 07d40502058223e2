"""The error of the model that ships, on the pool. docs/evidence.md gives the reasons.

Counting mistakes among a few dozen labels is noisy, and wrong where the labels are no random
sample. So the labels calibrate the model, and the model's doubt about each row of the pool is added
up.
"""

import math
from collections.abc import Sequence

import torch
from scipy.special import betaincinv, stdtrit
from torch import Tensor

from wcp.fitting.blend import NETWORK, TWIN, blended
from wcp.fitting.evidence import LEAST_COVERED, Evidence
from wcp.fitting.held_out import HeldOut
from wcp.fitting.learner import Scores
from wcp.fitting.pool import FOLDS
from wcp.targets import Classes

_FEWEST_SURVEYED = 100  # or the held-out rows stand in for the pool too
# How far calibration may leave the log of the error off, before the mistakes are counted. It takes
# 25 of those to count as much.
_MISCALIBRATION = 0.2
_IF_CHOSEN = 0.8  # what a label that `suggest` chose is worth, beside a random one
_FROM_LAST_FIFTH = 0.2  # the deviation in error, as a share of the answers that those labels change
_HANDICAP = 0.7  # the error overstated, for each share of its class that a label is scored without
_MIX_DRAWS, _PER_UNSETTLED = 30, 1.3
_LEAST_SPREAD, _BELOW, _ABOVE = 0.6, 1.4, 1.7


def gather_evidence(
    held_out: HeldOut, scores: Scores, rivals: Sequence[str] | None, covered: float
) -> Evidence:
    """For the blend with those `scores`. With its `rivals`, it is set against the twin's blend."""
    pool, count = held_out.pool, len(held_out.labels)
    target, unit = pool.target, pool.target.unit or 1.0
    # No label speaks for the rows of a class that has only its name.
    covered *= (
        1 - float(pool.mix.shares[target.strata(pool.labels[pool.stand_in]).unique()].sum())
        if count
        else 1
    )
    facts: dict = {"class_mix": pool.mix.shares.tolist(), "covered": covered, "kind": target.kind}
    if not count:
        return Evidence(0, **facts)
    errors = {
        name: unit * held_out.error(s.held + held_out.shift) for name, s in held_out.scores.items()
    }
    facts |= {"learner_errors": errors, "network_error": errors[NETWORK]}
    if covered < LEAST_COVERED:
        return Evidence(count, **facts)

    unsettled = None
    if len(scores.final) >= _FEWEST_SURVEYED:
        shifted = scores.shifted(held_out.shift)
        unsettled = float(target.differ(shifted.by_fold, shifted.final).mean())
    if isinstance(target, Classes):
        error, low, high = _from_doubts(held_out, scores, target, unsettled)
    else:
        error, low, high = _from_errors(held_out, scores)
    # The rows that are unlike the labeled ones may be as wrong as can be.
    worst = 1.0 if target.unit is None else math.inf
    high = min(worst, high if covered == 1 else covered * high + (1 - covered) * worst)
    facts |= {"interval": (unit * covered * low, unit * high), "unsettled": unsettled}
    if rivals is not None:
        alone = blended(held_out, TWIN, [name for name in rivals if name != TWIN]).scores
        costs = held_out.shift - pool.mix.shift
        gain, deviation = held_out.gain(scores.held + held_out.shift, alone.held + costs)
        facts |= {
            "labels_only_error": unit * min(worst, max(0, error + gain)),
            "gain_standard_error": unit * deviation,
        }
    return Evidence(count, error=unit * error, **facts)


def _from_errors(held_out: HeldOut, scores: Scores) -> tuple[float, float, float]:
    """For numbers and tags, whose every label says much: the held-out error and its bounds."""
    errors, fair = held_out.errors(scores.held), held_out.worth(0)

    def bounds(weights: Tensor) -> tuple[float, float, float]:
        count, weights = float(weights.sum()), weights / weights.sum()
        mean = max(float(errors @ weights), 1e-6)
        spread = float((errors - mean).square() @ weights) ** 0.5 / mean
        width = stdtrit(max(1, count - 1), 0.975) * max(spread, _LEAST_SPREAD) / count**0.5
        # The largest errors are rare, so a sample more often lacks them than has too many.
        return (
            mean,
            mean * math.exp(-min(9, _BELOW * width)),
            mean * math.exp(min(9, _ABOVE * width)),
        )

    # Chosen rows are harder than most: they can show that the error is low, not that it is high.
    (error, low, _), (_, _, high) = bounds(fair), bounds(held_out.worth(_IF_CHOSEN))
    if held_out.pool.target.unit is None:  # no mistake so far does not mean that there is none
        high += 1 / float(fair.sum())
    return error, low, max(error, high)


def _from_doubts(
    held_out: HeldOut, scores: Scores, target: Classes, unsettled: float | None
) -> tuple[float, float, float]:
    """For classes: the error and its bounds."""
    pool, shift = held_out.pool, held_out.shift
    rows, copies = scores.final, pool.copies.float()
    if len(rows) < _FEWEST_SURVEYED:
        rows = torch.cat([rows, scores.held])
        copies = torch.zeros(len(rows))  # the figure is for such rows at large

    def doubts(of: Tensor, believed: Tensor) -> Tensor:
        return target.expected_errors(of + shift, of + believed)

    expected = doubts(rows, pool.mix.shift)
    # The mistakes that were made, against those that were expected, under a gamma prior.
    mistakes, due = held_out.errors(scores.held + shift), doubts(scores.held, pool.mix.shift)
    prior, fair = _MISCALIBRATION**-2, held_out.worth(0)
    error = min(1.0, float(expected.mean() * (prior + mistakes @ fair) / (prior + due @ fair)))
    # A network that is sure of everything is still wrong about as often as it changes its mind.
    error = max(error, _PER_UNSETTLED * (unsettled or 0))

    by_mix = torch.stack([doubts(rows, draw).mean() for draw in pool.mix.draws[:_MIX_DRAWS]])
    # Copies of a row are right or wrong together.
    luck = (copies * expected * (1 - expected)).sum() / len(rows) ** 2
    variance = float(by_mix.var() + luck) + (_FROM_LAST_FIFTH * (unsettled or 0)) ** 2
    # Chosen rows are harder than most: they can show that the error is low, not that it is high.
    # Half a mistake fewer makes the bound an exact one, which so few rows need.
    seen = max(0, float((mistakes @ fair - 0.5) / fair.sum())) if pool.drawn.any() else error
    low = _quantile(0.025, min(error, seen), float(fair.sum()), variance)
    high = _quantile(0.975, error, float(held_out.worth(_IF_CHOSEN).sum()), variance)

    # A label of a tiny class is scored with more of that class missing than of the others.
    strata = pool.target.strata(pool.labels)
    missing = 1 / strata[pool.labeled].bincount()[strata[pool.hidden]]
    eased = 1 - _HANDICAP * float((missing - 1 / FOLDS).clamp_min(0).mean())
    return error * eased, min(error, low) * eased**2, max(error, high)


def _quantile(share: float, error: float, labels: float, variance: float) -> float:
    """Jeffreys' bound, for fewer `labels` as far as there is more `variance` than theirs."""
    middle = (error * labels + 0.5) / (labels + 1)
    size = labels / (1 + labels * variance / (middle * (1 - middle)))
    return float(betaincinv(error * size + 0.5, (1 - error) * size + 0.5, share))

"""The error of the model that ships, on the pool. docs/evidence.md gives the reasons.

Counting mistakes among a few dozen labels is noisy, and wrong where the labels are no random
sample. So the labels calibrate the model, and the model's doubt about each row of the pool is added
up.
"""

from collections.abc import Sequence

import torch
from scipy.special import betaincinv
from torch import Tensor

from wcp.fitting.blend import NETWORK, TWIN, blended
from wcp.fitting.evidence import LEAST_COVERED, Evidence
from wcp.fitting.held_out import HeldOut
from wcp.fitting.learner import Scores
from wcp.fitting.pool import FOLDS

_FEWEST_SURVEYED = 100  # or the held-out rows stand in for the pool too
# How far calibration may leave the log of the error off, before the mistakes are counted. It takes
# 25 of those to count as much.
_MISCALIBRATION = 0.2
_IF_CHOSEN = 0.8  # what a label that `suggest` chose is worth, beside a random one
_FROM_LAST_FIFTH = 0.2  # the deviation in error, as a share of the answers that those labels change
_HANDICAP = 0.7  # the error overstated, for each share of its class that a label is scored without
_MIX_DRAWS = 30


def gather_evidence(
    held_out: HeldOut, scores: Scores, rivals: Sequence[str] | None, covered: float
) -> Evidence:
    """For the blend with those `scores`. With its `rivals`, it is set against the twin's blend."""
    pool, count = held_out.pool, len(held_out.labels)
    facts: dict = {"class_mix": pool.mix.shares.tolist(), "covered": covered}
    if not count:
        return Evidence(0, **facts)
    errors = {name: held_out.error(s.held + held_out.shift) for name, s in held_out.scores.items()}
    facts |= {"learner_errors": errors, "network_error": errors[NETWORK]}
    if covered < LEAST_COVERED:
        return Evidence(count, **facts)

    error, (low, high), unsettled = _estimate(held_out, scores)
    # Of the rows that are unlike the labeled ones, any number may be wrong.
    facts |= {"interval": (covered * low, covered * high + 1 - covered), "unsettled": unsettled}
    if rivals is not None:
        alone = blended(held_out, TWIN, [name for name in rivals if name != TWIN]).scores
        costs = held_out.shift - pool.mix.shift
        gain, deviation = held_out.gain(scores.held + held_out.shift, alone.held + costs)
        facts |= {
            "labels_only_error": min(1, max(0, error + gain)),
            "gain_standard_error": deviation,
        }
    return Evidence(count, error=error, **facts)


def _estimate(held_out: HeldOut, scores: Scores) -> tuple[float, tuple[float, float], float | None]:
    """The error, its interval, and the share of answers that a fold's labels change."""
    pool, shift = held_out.pool, held_out.shift
    rows, copies, unsettled = scores.final, pool.copies.float(), None
    if len(rows) < _FEWEST_SURVEYED:
        rows = torch.cat([rows, scores.held])
        copies = torch.zeros(len(rows))  # the figure is for such rows at large
    else:
        differ = pool.target.differ(scores.by_fold + shift, rows + shift)
        unsettled = float(differ.mean())

    def doubts(of: Tensor, believed: Tensor) -> Tensor:
        return pool.target.expected_errors(of + shift, of + believed)

    expected = doubts(rows, pool.mix.shift)
    # The mistakes that were made, against those that were expected, under a gamma prior.
    mistakes, due = held_out.errors(scores.held + shift), doubts(scores.held, pool.mix.shift)
    prior, fair = _MISCALIBRATION**-2, held_out.worth(0)
    error = min(1.0, float(expected.mean() * (prior + mistakes @ fair) / (prior + due @ fair)))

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
    return error * eased, (min(error, low) * eased**2, max(error, high)), unsettled


def _quantile(share: float, error: float, labels: float, variance: float) -> float:
    """Jeffreys' bound, for fewer `labels` as far as there is more `variance` than theirs."""
    middle = (error * labels + 0.5) / (labels + 1)
    size = labels / (1 + labels * variance / (middle * (1 - middle)))
    return float(betaincinv(error * size + 0.5, (1 - error) * size + 0.5, share))

"""From randomly drawn labeled rows, the least confidence at which a precision can be promised.

Exact binomial tests run from the most confident rows down and stop at the first that fails, so
they share one risk of being wrong (Learn then Test: Angelopoulos et al., 2021).
"""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from wcp.common import InputError

# This is the probability that a promise is broken.
RISK = 0.1
# No audit of more rows is worth asking for.
_LARGEST_AUDIT = 100_000


class Certificate(NamedTuple):
    """What an audit allows to be promised.

    Attributes
    ----------
    threshold : float
        The least confidence to accept, or for a number the margin. It is infinite if nothing can
        be promised.
    rows : int
        How many rows were audited.
    missing : int or None, default=0
        About how many more rows would allow a promise, or None if no number would.
    """

    threshold: float
    rows: int
    missing: int | None = 0

    def shortfall(self, precision: float) -> str:
        """Say why this `precision` cannot be promised, and what would help."""
        problem = f"An audit of {self.rows:,} rows cannot promise {100 * precision:g}% precision"
        if self.missing is None:
            remedy = "Ask for less, or train on more labels."
            return f"{problem}: even its surest rows fall short. {remedy}"
        return f"{problem}. It needs about {self.missing:,} more."


def certificate(
    confidence: np.ndarray, wrong: np.ndarray, novel: np.ndarray, precision: float
) -> Certificate:
    """Find the least confidence from which a share `precision` of the predictions is right.

    Parameters
    ----------
    confidence : ndarray of shape (rows,)
        The model's confidence in each audited row.
    wrong : ndarray of bool, of shape (rows,)
        Which predictions were wrong.
    novel : ndarray of bool, of shape (rows,)
        Which rows are unlike every class. They count only where they are wrong, so the promise
        holds whether they are accepted or not.
    precision : float
        The share to promise, between 0 and 1.
    """
    fewest = _fewest_rows(precision)
    audited = len(confidence)
    counted = wrong | ~novel
    negated_levels, level_of_row = np.unique(-confidence[counted], return_inverse=True)
    levels = -negated_levels

    def count_from_top(flags: np.ndarray) -> np.ndarray:
        return np.bincount(level_of_row, weights=flags[counted], minlength=len(levels)).cumsum()

    trials = count_from_top(~novel)
    errors = count_from_top(wrong)
    if passed := _passed_levels(trials, errors, precision):
        return Certificate(threshold=float(levels[passed[-1]]), rows=audited)
    missing = _missing_rows(trials, errors, audited, precision) if trials.any() else fewest
    return Certificate(threshold=np.inf, rows=audited, missing=missing)


def tolerance(residuals: np.ndarray, precision: float) -> Certificate:
    """Find a margin that a share `precision` of all residuals keeps (Wilks, 1941).

    `misses` are the absolute residuals of the audited rows.
    """
    from scipy.stats import binom

    fewest = _fewest_rows(precision)
    audited = len(residuals)
    if audited < fewest:
        return Certificate(threshold=np.inf, rows=audited, missing=fewest - audited)
    p_values = binom.cdf(np.arange(audited), audited, 1 - precision)
    allowed_beyond = np.flatnonzero(p_values <= RISK)[-1]
    margin = float(np.sort(residuals)[-1 - allowed_beyond])
    return Certificate(threshold=margin, rows=audited, missing=0 if margin < np.inf else fewest)


def _fewest_rows(precision: float) -> int:
    """Give the size of the smallest audit that passes, which has no mistake."""
    if not 0 < precision < 1:
        raise InputError(f"precision must be between 0 and 1, such as 0.95; not {precision}.")
    return int(np.log(RISK) / np.log(precision)) + 1


def _missing_rows(
    trials: np.ndarray, errors: np.ndarray, audited: int, precision: float
) -> int | None:
    """Count the further rows that an audit needs, if they turn out as the `audited` ones did."""

    def would_pass(size: int) -> bool:
        scaled_trials = np.floor(size * trials / audited)
        scaled_errors = np.ceil(size * errors / audited)
        return bool(_passed_levels(scaled_trials, scaled_errors, precision))

    if not would_pass(_LARGEST_AUDIT):
        return None
    enough = bisect_left(range(_LARGEST_AUDIT), True, lo=audited + 1, key=would_pass)
    return enough - audited


def _passed_levels(trials: np.ndarray, errors: np.ndarray, precision: float) -> list[int]:
    """List the levels of confidence that pass, given the cumulative counts down to each.

    One early mistake would end it all, so a large audit starts again halfway: with half the risk,
    or with all of it if no test has failed (Wiens, 2003).
    """
    from scipy.stats import binom

    def test_in_sequence(start: int, stop: int, risk: float) -> tuple[list[int], bool]:
        """Give the levels that pass before the first failure, and whether none failed."""
        sizes = trials[start:stop]
        quantile = binom.ppf(risk, sizes, 1 - precision)
        exceeds_risk = binom.cdf(quantile, sizes, 1 - precision) > risk
        allowed_errors = np.where(exceeds_risk, quantile - 1, quantile)
        # Which levels are tested depends on the confidences alone, and not on the mistakes.
        allows_one_more = np.diff(allowed_errors, prepend=-1) > 0
        is_last = (sizes == trials[-1]) & (allowed_errors >= 0)
        tested = np.flatnonzero(allows_one_more | is_last)
        passes = np.logical_and.accumulate(errors[start + tested] <= allowed_errors[tested])
        return (start + tested[passes]).tolist(), bool(passes.all())

    if not trials.any():
        return []
    too_small_to_halve = precision ** (trials[-1] / 2) > RISK / 2
    if too_small_to_halve:
        passed, _ = test_in_sequence(0, len(trials), RISK)
        return passed
    half = int(np.searchsorted(trials, trials[-1] / 2))
    first_half, none_failed = test_in_sequence(0, half, RISK / 2)
    second_half, _ = test_in_sequence(half, len(trials), RISK if none_failed else RISK / 2)
    return first_half + second_half

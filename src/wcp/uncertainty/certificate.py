"""From randomly drawn labeled rows, the least confidence at which a precision can be promised.

Exact binomial tests run from the most confident rows down and stop at the first that fails, so
they share one chance of being wrong (Learn then Test: Angelopoulos et al., 2021).
"""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from wcp.common import InputError

RISK = 0.1  # that the promise is broken
_LARGEST = 100_000  # audit that is worth asking for


class Certificate(NamedTuple):
    threshold: float  # infinite if nothing can be promised
    rows: int  # that were audited
    missing: int | None = 0  # about how many more would allow a promise; None if no number would

    def shortfall(self, precision: float) -> str:
        found = f"An audit of {self.rows:,} rows cannot promise {100 * precision:g}% precision"
        if self.missing is None:
            return (
                f"{found}: even its surest rows fall short. Ask for less, or train on more labels."
            )
        return f"{found}. It needs about {self.missing:,} more."


def certificate(
    confidence: np.ndarray, wrong: np.ndarray, novel: np.ndarray, precision: float
) -> Certificate:
    """The promise holds with the `novel` rows and without: they count only where they are wrong."""
    fewest = _fewest_rows(precision)
    counted = wrong | ~novel
    levels, places = np.unique(-confidence[counted], return_inverse=True)
    rows, errors = (np.bincount(places, w[counted], len(levels)).cumsum() for w in (~novel, wrong))
    if passed := _passed(rows, errors, precision):
        return Certificate(float(-levels[passed[-1]]), len(confidence))
    if not rows.any():
        return Certificate(np.inf, len(confidence), fewest)

    def suffices(size: int) -> bool:
        """If more rows would turn out as these did."""
        more, mistakes = (size * counts / len(confidence) for counts in (rows, errors))
        return bool(_passed(np.floor(more), np.ceil(mistakes), precision))

    if not suffices(_LARGEST):
        return Certificate(np.inf, len(confidence), None)
    enough = bisect_left(range(_LARGEST), True, len(confidence) + 1, key=suffices)
    return Certificate(np.inf, len(confidence), enough - len(confidence))


def tolerance(misses: np.ndarray, precision: float) -> Certificate:
    """For a number, the threshold is a margin that this share of all rows keeps (Wilks, 1941)."""
    from scipy.stats import binom

    fewest, count = _fewest_rows(precision), len(misses)
    if count < fewest:
        return Certificate(np.inf, count, fewest - count)
    beyond = np.flatnonzero(binom.cdf(np.arange(count), count, 1 - precision) <= RISK)[-1]
    margin = float(np.sort(misses)[-1 - beyond])
    return Certificate(margin, count, 0 if margin < np.inf else fewest)


def _fewest_rows(precision: float) -> int:
    if not 0 < precision < 1:
        raise InputError(f"precision must be between 0 and 1, such as 0.95; not {precision}.")
    return int(np.log(RISK) / np.log(precision)) + 1


def _passed(rows: np.ndarray, errors: np.ndarray, precision: float) -> list[int]:
    """The levels whose test is passed. One early mistake would end it all, so a large audit starts
    again halfway: with half the risk, or with all if no test has failed (Wiens, 2003)."""
    from scipy.stats import binom

    def run(start: int, stop: int, risk: float) -> tuple[list[int], bool]:
        trials = rows[start:stop]
        likely = binom.ppf(risk, trials, 1 - precision)
        allowed = likely - (binom.cdf(likely, trials, 1 - precision) > risk)
        # Which tests are made depends on the confidences alone: wherever one more error is allowed.
        made = (np.diff(allowed, prepend=-1) > 0) | ((trials == rows[-1]) & (allowed >= 0))
        fine = np.logical_and.accumulate((errors[start:stop] <= allowed)[made])
        return (start + np.flatnonzero(made)[fine]).tolist(), bool(fine.all())

    if not rows.any():
        return []
    if precision ** (rows[-1] / 2) > RISK / 2:
        return run(0, len(rows), RISK)[0]
    half = int(np.searchsorted(rows, rows[-1] / 2))
    early, unbroken = run(0, half, RISK / 2)
    return early + run(half, len(rows), RISK if unbroken else RISK / 2)[0]

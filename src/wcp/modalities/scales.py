"""How each number is scaled, so that columns of any unit can be compared."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# A changed flag or category counts as much as crossing half of a number's range.
FLAG = 0.5
_FEWEST_COMPONENTS = 32
_MOST_SHRINKING = 8.0


@dataclass
class Scale:
    """x ↦ asinh((x − centre) / spread) / span: linear for usual values, logarithmic in the tails.

    The span makes the range about 1. Unlike a standard deviation, a range leaves columns that
    share a unit, such as pixels, on one scale, and does not blow up those that seldom change.
    """

    centre: float
    spread: float
    span: float
    flags_missing: bool

    @classmethod
    def fit(cls, values: np.ndarray) -> "Scale":
        known = values[~np.isnan(values)]
        centre = float(np.quantile(_thinned(known), 0.5, method="lower")) if len(known) else 0.0
        moves = _thinned(known[known != centre]) - centre
        flags_missing = len(known) < len(values)
        if not len(moves):
            return cls(centre, 1.0, 1.0, flags_missing)
        spread = 2 * float(np.median(np.abs(moves)))
        low, high = np.arcsinh(np.quantile(moves, [0.01, 0.99]) / spread)
        span = float(max(high, 0) - min(low, 0))
        return cls(centre, spread, span / FLAG if np.ptp(moves) == 0 else span, flags_missing)


def _thinned(values: np.ndarray) -> np.ndarray:
    if len(values) <= 10_000:
        return values
    return values[np.random.default_rng(0).integers(len(values), size=10_000)]


def keep_components_in_proportion(scales: Sequence[Scale], deviations: np.ndarray) -> None:
    """Widens the spans in any long run of columns whose `deviations` never rise by much.

    Those are the output of PCA or the like. On one scale each, their many quiet columns would
    drown the few that matter.
    """
    rises = 1 + np.flatnonzero(~(deviations[1:] <= 1.15 * deviations[:-1]))
    for run in np.split(np.arange(len(scales)), rises):
        if len(run) >= _FEWEST_COMPONENTS and deviations[run].min() > 0:
            ratios = np.fmin(deviations[run].max() / deviations[run], _MOST_SHRINKING)
            for place, ratio in zip(run, ratios.tolist(), strict=True):
                scales[place].span *= ratio

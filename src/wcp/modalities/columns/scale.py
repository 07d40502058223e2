"""How a column's numbers are brought to a common scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

# A changed flag or category counts as much as crossing half of a number's range.
FLAG = 0.5
# Quantiles are estimated from at most this many values.
_SAMPLE_SIZE = 10_000
# Principal components are told by this many columns in a row, none much wider than the one before.
_FEWEST_COMPONENTS = 32
_LARGEST_RISE = 1.15
# A quiet component is shrunk by at most this factor.
_MOST_SHRINKING = 8.0


@dataclass
class Scale:
    """x ↦ asinh((x − centre) / spread) / span: linear for usual values, logarithmic in the tails.

    The span makes the range about 1. Unlike a standard deviation, a range leaves columns that
    share a unit, such as pixels, on one scale, and does not blow up those that seldom change.
    If `flags_missing`, a second feature says whether the number is missing.
    """

    centre: float
    spread: float
    span: float
    flags_missing: bool

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        """Fit a scale to `values`, in which NaN is missing."""
        known = values[~np.isnan(values)]
        flags_missing = len(known) < len(values)
        centre = float(np.quantile(_subsample(known), 0.5, method="lower")) if len(known) else 0.0
        offsets = _subsample(known[known != centre]) - centre
        if not len(offsets):
            return cls(centre, spread=1.0, span=1.0, flags_missing=flags_missing)
        spread = 2 * float(np.median(np.abs(offsets)))
        low, high = np.arcsinh(np.quantile(offsets, [0.01, 0.99]) / spread)
        span = float(max(high, 0) - min(low, 0))
        if np.ptp(offsets) == 0:  # A number with only two values is a flag.
            span /= FLAG
        return cls(centre, spread, span, flags_missing)


def _subsample(values: np.ndarray) -> np.ndarray:
    if len(values) <= _SAMPLE_SIZE:
        return values
    return np.random.default_rng(0).choice(values, _SAMPLE_SIZE)


def keep_components_in_proportion(scales: Sequence[Scale], deviations: np.ndarray) -> None:
    """Widen the spans in any long run of numbers whose standard `deviations` never rise by much.

    Those are the output of PCA or the like. On one scale each, their many quiet columns would
    drown the few that matter.
    """
    continues_run = deviations[1:] <= _LARGEST_RISE * deviations[:-1]
    run_starts = 1 + np.flatnonzero(~continues_run)
    for run in np.split(np.arange(len(scales)), run_starts):
        if len(run) >= _FEWEST_COMPONENTS and deviations[run].min() > 0:
            ratios = np.fmin(deviations[run].max() / deviations[run], _MOST_SHRINKING)
            for index, ratio in zip(run.tolist(), ratios.tolist(), strict=True):
                scales[index].span *= ratio

"""The estimator for a number."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from sklearn.base import RegressorMixin

from wcp.estimators.base import PARAMETERS, Estimator
from wcp.run.model import Run
from wcp.targets import Number


@dataclass(kw_only=True, eq=False, repr=False)
class WCPRegressor(RegressorMixin, Estimator):
    __doc__ = f"""Learns a number from a few labels and unlabeled rows: tables, texts or images.

    In `y`, None, NaN and "" mark the rows that have no label; −1 is a value.

    Args:
        unlabeled: Another mark of an unlabeled row.{PARAMETERS}
    """

    def predict(self, X: Any) -> np.ndarray:
        """NaN for an unreadable image."""
        predictions = self._applying(Run.predictions, X)
        return self.run_.target.decide(predictions)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Each row's low and high end, as [row, 2]. About that share of the values lie between."""
        values = self.predict(X)
        return values[:, None] + cast(Number, self.run_.target).margin(coverage) * np.array([-1, 1])

    def certify(self, X: Any, y: Any, precision: float = 0.95) -> float:
        """A margin within which at least a share `precision` of the predictions is right.

        That holds with 90% confidence if the labeled rows of `X` were drawn at random, as `audit`
        does. It is infinite if they are too few, and a warning says so.
        """
        return self._certified(X, y, precision)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on the rows that have a label."""
        from sklearn.metrics import r2_score

        predictions, codes, weights = self._scored(X, y, sample_weight)
        rows = (weights > 0) & ~np.isnan(predictions[:, 0])
        return (
            r2_score(codes[rows], predictions[rows], sample_weight=weights[rows])
            if rows.any()
            else np.nan
        )

    def _target(self, labels: np.ndarray, column: object) -> Number:
        return Number.fit(labels, self.unlabeled, column)

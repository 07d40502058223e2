"""What the estimators share whose answers are right or wrong: classes, and tags."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from wcp.estimators.base import Estimator
from wcp.run.model import Run
from wcp.targets.listing import Listed


@dataclass(kw_only=True, eq=False, repr=False)
class Deciding(ClassifierMixin, Estimator):
    classes: Listed = None

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities in the order of `classes_`; NaN for an unreadable image."""
        return self._applying(Run.predictions, X)

    def predict(self, X: Any) -> Any:
        """Each row's label, as they were given; None for an unreadable image."""
        return self.decide(self.predict_proba(X))

    def decide(self, probabilities: np.ndarray) -> Any:
        """What `predict` gives for these `probabilities`."""
        return self.run_.target.decide(probabilities)

    def certify(self, X: Any, y: Any, precision: float = 0.95) -> float:
        """The least confidence to accept, so that a share `precision` of the accepted is right.

        That holds with 90% confidence if the labeled rows of `X` were drawn at random, as `audit`
        does. It is infinite if they cannot support the promise, and a warning says why.
        """
        return self._certified(X, y, precision)

"""The estimator for classes."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from wcp.estimators.base import PARAMETERS
from wcp.estimators.deciding import Deciding
from wcp.targets import UNLABELED, Classes
from wcp.targets.listing import as_listing


@dataclass(kw_only=True, eq=False, repr=False)
class WCPClassifier(Deciding):
    __doc__ = f"""A classifier that learns from unlabeled rows too: tables, arrays, texts or images.

    In `y`, None, NaN, "" and `unlabeled` mark the rows that have no label.

    Args:
        classes: Their names, or names with descriptions. Texts then need no label at all, and a
            label that is not listed is refused.
        unlabeled: The mark of an unlabeled row. Pass None if −1 is a class.{PARAMETERS}
        classes_: The classes, in the labels' own spelling and type.
    """

    unlabeled: Any = UNLABELED
    classes_ = property(attrgetter("run_.target.classes"))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy on the rows that have a label."""
        probabilities, codes, weights = self._scored(X, y, sample_weight)
        right = (probabilities.argmax(1) == codes) & ~np.isnan(probabilities[:, 0])
        return float(np.average(right, weights=weights)) if weights.any() else np.nan

    def _target(self, labels: np.ndarray, column: object) -> Classes:
        return Classes.fit(labels, self.unlabeled, column, as_listing(self.classes))

"""The estimator for tags."""

from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np
import pandas as pd
from sklearn.utils import Tags as EstimatorTags

from wcp.estimators.base import PARAMETERS
from wcp.estimators.deciding import Deciding
from wcp.targets import Tags
from wcp.targets.listing import as_listing


@dataclass(kw_only=True, eq=False, repr=False)
class WCPTagger(Deciding):
    __doc__ = f"""Gives each row any number of tags, from a few labels and unlabeled rows.

    A label is a list of tags or a text such as "refund; card". `[]` has no tag, and None is
    unlabeled. `y` may also be an array of zeros and ones, with a row of NaN where it is unlabeled.

    Args:
        classes: The tags' names, or names with descriptions. Texts then need no label at all.
        unlabeled: Another mark of an unlabeled row.{PARAMETERS}
        classes_: The tags.
        thresholds_: For each, the probability from which it is given.
    """

    _several: ClassVar[bool] = True

    @property
    def classes_(self) -> np.ndarray:
        return pd.Series(self._tags.tags).to_numpy()

    @property
    def thresholds_(self) -> np.ndarray:
        return np.array(self._tags.thresholds)

    @property
    def _tags(self) -> Tags:
        return cast(Tags, self.run_.target)

    def decide(self, probabilities: np.ndarray) -> Any:
        """A list of tags for each row; or zeros and ones, if the labels came so."""
        if self._tags.as_matrix:
            return self._tags.chosen(probabilities).astype(int)
        return self._tags.decide(probabilities).tolist()

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Micro F1 on the rows that have a label."""
        probabilities, _, weights = self._scored(X, y, sample_weight)
        labels = self._given(y, len(weights))
        return (
            self._tags.micro_f1(probabilities, labels, self.unlabeled, weights)
            if weights.any()
            else np.nan
        )

    def __sklearn_tags__(self) -> EstimatorTags:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = None, None  # their checks want one class a row
        tags.target_tags.multi_output = True
        return tags

    def _target(self, labels: np.ndarray, column: object) -> Tags:
        return Tags.fit(labels, self.unlabeled, column, as_listing(self.classes))

    def _labels(self, y: Any, sample_weight: Any, rows: int) -> Any:
        labels = super()._labels(y, sample_weight, rows)
        if isinstance(y, pd.DataFrame) and y.shape[1] > 1 and self.classes is None:
            cast(Tags, labels.target).tags = y.columns.tolist()
        return labels

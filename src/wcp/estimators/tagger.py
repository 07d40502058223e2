"""The estimator for tags."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn.utils import Tags as EstimatorTags

from wcp.estimators.discrete import DiscreteEstimator
from wcp.estimators.docstrings import ATTRIBUTES, PARAMETERS, REFERENCES
from wcp.run.encoded_data import Labels
from wcp.targets import Tags


@dataclass(kw_only=True, eq=False, repr=False)
class WCPTagger(DiscreteEstimator):
    __doc__ = f"""A semi-supervised multi-label classifier, which gives a row any number of tags.

    It trains a network to keep its predictions on the unlabeled rows under the worst small change
    to its inputs and weights [1]_, [2]_. That is blended with labels-only models by how each does
    on held-out labels, which also tune the thresholds and give an estimate of the error.

    A label is a list of tags, or a text such as "refund; card". ``[]`` has no tag, and None is
    unlabeled. `y` may also be a matrix of zeros and ones, with a row of NaN where it is unlabeled.

    Parameters
    ----------
    {PARAMETERS}
    unlabeled : object, default=None
        Another mark of an unlabeled row.
    classes : list or dict, default=None
        The tags' names, or a dict from their names to descriptions. Texts then need no label at
        all, and a tag that is not listed is refused.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The tags.
    thresholds_ : ndarray of shape (n_classes,)
        For each tag, the probability from which it is given.
    {ATTRIBUTES}

    See Also
    --------
    WCPClassifier : The same for one class a row.
    WCPRegressor : The same for a number.

    References
    ----------
    {REFERENCES}

    Examples
    --------
    >>> import wcp
    >>> X = [[30, 90], [32, 20], [4, 85], [5, 25]] * 5
    >>> y = [["big", "loud"], ["big"], ["loud"], []] * 3 + [None] * 8
    >>> model = wcp.WCPTagger(steps=20, random_state=0).fit(X, y)
    >>> model.classes_.tolist()
    ['big', 'loud']
    >>> model.predict([[31, 88], [4, 22]])
    [['big', 'loud'], []]
    """

    target_class = Tags
    multi_output = True

    @property
    def classes_(self) -> np.ndarray:
        """The tags."""
        return pd.Series(self._target.tags).to_numpy()

    @property
    def thresholds_(self) -> np.ndarray:
        """For each tag, the probability from which it is given."""
        return np.array(self._target.thresholds)

    @property
    def _target(self) -> Tags:
        return cast(Tags, self.run_.target)

    def predict(self, X: Any) -> Any:
        """Predict the tags of each row.

        Parameters
        ----------
        X : DataFrame, array-like or list, of length n_samples
            Rows like those in `fit`. A table's columns are matched by name.

        Returns
        -------
        list of length n_samples, or ndarray of shape (n_samples, n_classes)
            A list of tags for each row, or None if its image cannot be read. If the labels came as
            a matrix of zeros and ones, so do the predictions.

        Examples
        --------
        >>> import numpy as np
        >>> import wcp
        >>> X = [[30, 90], [32, 20], [4, 85], [5, 25]] * 3
        >>> y = np.array([[1, 1], [1, 0], [0, 1], [0, 0]] * 3)
        >>> wcp.WCPTagger(steps=10, random_state=0).fit(X, y).predict(X[:2])
        array([[1, 1],
               [1, 0]])
        """
        return self.decide(self.predict_proba(X))

    def decide(self, probabilities: np.ndarray) -> Any:
        """Turn probabilities into tags by `thresholds_`, without running the model again.

        Parameters
        ----------
        probabilities : ndarray of shape (n_samples, n_classes)
            What `predict_proba` gave.

        Returns
        -------
        list of length n_samples, or ndarray of shape (n_samples, n_classes)
            What `predict` gives for the same rows.

        Examples
        --------
        >>> import wcp
        >>> X = [[30, 90], [32, 20], [4, 85], [5, 25]] * 3
        >>> y = ["big; loud", "big", "loud", "none"] * 3
        >>> model = wcp.WCPTagger(steps=10, random_state=0).fit(X, y)
        >>> model.decide(model.predict_proba(X[:2]))
        [['big', 'loud'], ['big']]
        """
        if self._target.as_matrix:
            return self._target.chosen(probabilities).astype(int)
        return self._target.decide(probabilities).tolist()

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the micro F1 on the rows that have a label.

        Parameters
        ----------
        X : DataFrame, array-like or list, of length n_samples
            The test rows.
        y : array-like of length n_samples
            Their tags, in any form that `fit` takes. A tag that the model lacks counts as missed.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts.

        Returns
        -------
        float
            The micro F1, or NaN if no row has a label.

        Examples
        --------
        >>> import wcp
        >>> X = [[30, 90], [32, 20], [4, 85], [5, 25]] * 3
        >>> y = ["big; loud", "big", "loud", "none"] * 3
        >>> model = wcp.WCPTagger(steps=10, random_state=0).fit(X, y)
        >>> model.score(X, y)
        1.0
        """
        probabilities, _, weights = self._scoring_inputs(X, y, sample_weight)
        if not weights.any():
            return np.nan
        labels = self._as_labels(y, rows=len(weights))
        return self._target.micro_f1(probabilities, labels, self.unlabeled, weights)

    def __sklearn_tags__(self) -> EstimatorTags:
        tags = super().__sklearn_tags__()
        # Scikit-learn expects one class a row of whatever calls itself a classifier.
        tags.estimator_type = None
        tags.classifier_tags = None
        return tags

    def _training_labels(self, y: Any, sample_weight: Any, rows: int) -> Labels:
        """Name the tags after the columns, if `y` is a table of zeros and ones."""
        labels = super()._training_labels(y, sample_weight, rows)
        if isinstance(y, pd.DataFrame) and y.shape[1] > 1 and self.classes is None:
            cast(Tags, labels.target).tags = y.columns.tolist()
        return labels

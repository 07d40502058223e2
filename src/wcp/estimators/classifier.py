"""The estimator for classes."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from wcp.estimators.discrete import DiscreteEstimator
from wcp.estimators.docstrings import ATTRIBUTES, PARAMETERS, REFERENCES
from wcp.targets import UNLABELED, Classes


@dataclass(kw_only=True, eq=False, repr=False)
class WCPClassifier(DiscreteEstimator):
    __doc__ = f"""A semi-supervised classifier for tables, arrays, texts and images.

    It trains a network to keep its predictions on the unlabeled rows under the worst small change
    to its inputs and weights [1]_, [2]_. That is blended with labels-only models by how each does
    on held-out labels, which also calibrate the probabilities and give an estimate of the error.

    In `y`, None, NaN, "" and `unlabeled` mark the rows that have no label.

    Parameters
    ----------
    {PARAMETERS}
    unlabeled : object, default=-1
        The mark of an unlabeled row. Pass None if −1 is a class.
    classes : list or dict, default=None
        The classes' names, or a dict from their names to descriptions. Texts then need no label at
        all, and a label that is not listed is refused.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, in the labels' own spelling and type.
    {ATTRIBUTES}

    See Also
    --------
    WCPRegressor : The same for a number.
    WCPTagger : The same for any number of tags a row.
    LabeledFolds : Cross-validation that tests on labeled rows only.

    References
    ----------
    {REFERENCES}

    Examples
    --------
    >>> import numpy as np
    >>> import wcp
    >>> from sklearn.datasets import load_iris
    >>> X, truth = load_iris(return_X_y=True)
    >>> y = np.full(len(X), -1)
    >>> y[::10] = truth[::10]
    >>> model = wcp.WCPClassifier(steps=20, random_state=0).fit(X, y)
    >>> model.n_unlabeled_
    135
    >>> model.score(X, truth) > 0.85
    True
    >>> model.evidence_.verdict()
    'Estimated error: ...'
    """

    target_class = Classes

    unlabeled: Any = UNLABELED

    @property
    def classes_(self) -> np.ndarray:
        """The classes, in the labels' own spelling and type."""
        return cast(Classes, self.run_.target).classes

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy on the rows that have a label.

        Parameters
        ----------
        X : DataFrame, array-like or list, of length n_samples
            The test rows. One whose image cannot be read counts as wrong.
        y : array-like of shape (n_samples,)
            Their labels, some of which may be missing.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts.

        Returns
        -------
        float
            The accuracy, or NaN if no row has a label.

        Examples
        --------
        >>> import wcp
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> model = wcp.WCPClassifier(steps=10, random_state=0).fit(X[::5], y[::5], X)
        >>> model.score(X[:3], [0, 2, None])
        0.5
        """
        from sklearn.metrics import accuracy_score

        probabilities, codes, weights = self._scoring_inputs(X, y, sample_weight)
        if not weights.any():
            return np.nan
        unreadable = np.isnan(probabilities[:, 0])
        predicted = np.where(unreadable, UNLABELED, probabilities.argmax(axis=1))
        return float(accuracy_score(codes, predicted, sample_weight=weights))

"""What the estimators for classes and for tags share: probabilities, and decisions from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from wcp.data.parsing.cells import format_cell
from wcp.estimators.base import Estimator
from wcp.targets.listing import Listed, as_listing


@dataclass(kw_only=True, eq=False, repr=False)
class DiscreteEstimator(ClassifierMixin, Estimator):
    """The base of the estimators whose target is a `DiscreteTarget`."""

    classes: Listed = None

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict calibrated probabilities.

        Parameters
        ----------
        X : DataFrame, array-like or list, of length n_samples
            Rows like those in `fit`. A table's columns are matched by name.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probability of each class or tag, in the order of `classes_`. A row whose image
            cannot be read is NaN.

        Examples
        --------
        >>> import wcp
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> model = wcp.WCPClassifier(steps=10, random_state=0).fit(X[::5], y[::5], X)
        >>> model.predict_proba(X).shape
        (150, 3)
        """
        return self._predictions(X)

    def decide(self, probabilities: np.ndarray) -> Any:
        """Turn probabilities into labels, without running the model again.

        Parameters
        ----------
        probabilities : ndarray of shape (n_samples, n_classes)
            What `predict_proba` gave.

        Returns
        -------
        ndarray of shape (n_samples,)
            What `predict` gives for the same rows.

        Examples
        --------
        >>> import wcp
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> model = wcp.WCPClassifier(steps=10, random_state=0).fit(X[::5], y[::5], X)
        >>> model.decide(model.predict_proba(X[:3]))
        array([0, 0, 0])
        """
        return self.run_.target.decide(probabilities)

    def certify(self, X: Any, y: Any, precision: float = 0.95) -> float:
        """Find the least confidence to accept, so that a given share of the accepted is right.

        The promise holds with 90% confidence if the labeled rows of `X` were drawn at random, as
        `audit` draws them. Rows that the model was trained on do not count.

        Parameters
        ----------
        X : DataFrame, array-like or list, of length n_samples
            The audited rows, alone or among unlabeled ones.
        y : array-like of length n_samples
            Their labels.
        precision : float, default=0.95
            The share to promise, between 0 and 1. A row with tags is right if all of them are.

        Returns
        -------
        float
            The threshold. It is infinite if the rows cannot support the promise, and a warning
            says why.

        References
        ----------
        .. [1] Angelopoulos, Bates, Candès, Jordan and Lei, "Learn then Test: Calibrating Predictive
           Algorithms to Achieve Risk Control", 2021.

        Examples
        --------
        >>> import wcp
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> model = wcp.WCPClassifier(steps=10, random_state=0).fit(X[::5], y[::5], X)
        >>> rows = model.audit(X, count=60)
        >>> threshold = model.certify(X[rows], y[rows], precision=0.8)
        >>> accepted = model.predict_proba(X).max(axis=1) >= threshold
        >>> bool(accepted.mean() > 0.5)
        True
        """
        return self._certified_threshold(X, y, precision)

    def _listing(self) -> Mapping[Any, str]:
        return as_listing(self.classes)

    def _stored_parameters(self) -> dict[str, Any]:
        parameters = super()._stored_parameters()
        if self.classes is not None:
            parameters["classes"] = {
                format_cell(name): description for name, description in self._listing().items()
            }
        return parameters

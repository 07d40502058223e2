"""The estimator for a number."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from sklearn.base import RegressorMixin

from wcp.estimators.base import Estimator
from wcp.estimators.docstrings import ATTRIBUTES, PARAMETERS, REFERENCES
from wcp.targets import Number


@dataclass(kw_only=True, eq=False, repr=False)
class WCPRegressor(RegressorMixin, Estimator):
    __doc__ = f"""A semi-supervised regressor for tables, arrays, texts and images.

    It trains a network to keep its predictions on the unlabeled rows under the worst small change
    to its inputs and weights [1]_, [2]_. That is blended with labels-only models by how each does
    on held-out labels, which also give the intervals and an estimate of the error.

    In `y`, None, NaN and "" mark the rows that have no label. −1 is a value like any other.

    Parameters
    ----------
    {PARAMETERS}
    unlabeled : object, default=None
        Another mark of an unlabeled row.

    Attributes
    ----------
    {ATTRIBUTES}

    See Also
    --------
    WCPClassifier : The same for classes.
    WCPTagger : The same for any number of tags a row.

    References
    ----------
    {REFERENCES}

    Examples
    --------
    >>> import numpy as np
    >>> import wcp
    >>> X = np.random.default_rng(0).normal(size=(150, 2))
    >>> truth = 10 + 3 * X[:, 0] - X[:, 1]
    >>> y = truth.copy()
    >>> y[30:] = np.nan
    >>> model = wcp.WCPRegressor(steps=20, random_state=0).fit(X, y)
    >>> model.predict([[1.0, 0.0]]).round()
    array([13.])
    >>> model.evidence_.verdict()
    'Estimated root mean square error: ...'
    """

    target_class = Number

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Predict an interval for each row, from the residuals of the held-out labels.

        The intervals have one width for all rows. They hold on average, not for each kind of row.

        Parameters
        ----------
        X : DataFrame, array-like or list, of length n_samples
            Rows like those in `fit`.
        coverage : float, default=0.9
            About this share of the true values lies in its interval.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The low and the high end of each.

        Examples
        --------
        >>> import wcp
        >>> from sklearn.datasets import load_iris
        >>> flowers = load_iris().data
        >>> X = flowers[:, :3]
        >>> y = flowers[:, 3]
        >>> model = wcp.WCPRegressor(steps=10, random_state=0).fit(X[::5], y[::5], X)
        >>> low, high = model.predict_interval(X, coverage=0.9).T
        >>> bool(((low <= y) & (y <= high)).mean() > 0.75)
        True
        """
        values = self.predict(X)
        margin = cast(Number, self.run_.target).margin(coverage)
        return np.column_stack([values - margin, values + margin])

    def certify(self, X: Any, y: Any, precision: float = 0.95) -> float:
        """Find a margin within which a given share of the predictions is right.

        The promise holds with 90% confidence if the labeled rows of `X` were drawn at random, as
        `audit` draws them. Rows that the model was trained on do not count.

        Parameters
        ----------
        X : DataFrame, array-like or list, of length n_samples
            The audited rows, alone or among unlabeled ones.
        y : array-like of shape (n_samples,)
            Their labels.
        precision : float, default=0.95
            The share to promise, between 0 and 1.

        Returns
        -------
        float
            The margin, in the labels' own unit. It is infinite if the rows are too few, and a
            warning says so.

        References
        ----------
        .. [1] Wilks, "Determination of Sample Sizes for Setting Tolerance Limits", Annals of
           Mathematical Statistics, 1941.

        Examples
        --------
        >>> import wcp
        >>> from sklearn.datasets import load_iris
        >>> flowers = load_iris().data
        >>> X = flowers[:, :3]
        >>> y = flowers[:, 3]
        >>> model = wcp.WCPRegressor(steps=10, random_state=0).fit(X[::5], y[::5], X)
        >>> rows = model.audit(X, count=60)
        >>> model.certify(X[rows], y[rows], precision=0.9) < 1
        True
        """
        return self._certified_threshold(X, y, precision)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give R² on the rows that have a label.

        Parameters
        ----------
        X : DataFrame, array-like or list, of length n_samples
            The test rows. One whose image cannot be read is skipped.
        y : array-like of shape (n_samples,)
            Their labels, some of which may be missing.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts.

        Returns
        -------
        float
            The coefficient of determination, or NaN if no row has a label.

        Examples
        --------
        >>> import wcp
        >>> from sklearn.datasets import load_iris
        >>> flowers = load_iris().data
        >>> X = flowers[:, :3]
        >>> y = flowers[:, 3]
        >>> model = wcp.WCPRegressor(steps=10, random_state=0).fit(X[::5], y[::5], X)
        >>> model.score(X, y) > 0.8
        True
        """
        from sklearn.metrics import r2_score

        predictions, codes, weights = self._scoring_inputs(X, y, sample_weight)
        scored = (weights > 0) & ~np.isnan(predictions[:, 0])
        if not scored.any():
            return np.nan
        return r2_score(codes[scored], predictions[scored], sample_weight=weights[scored])

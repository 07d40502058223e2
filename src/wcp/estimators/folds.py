"""Cross-validation for scikit-learn's own tools, where most rows have no label."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold

from wcp.data.parsing.labels import as_labels
from wcp.targets import UNLABELED, Classes


@dataclass
class LabeledFolds:
    """Stratified k-fold cross-validation that tests on labeled rows only.

    Each fold trains on all the other rows, so the unlabeled ones are in every training set. Pass
    it as `cv=` to `cross_val_score`, `GridSearchCV` and the like. The labels must be classes.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds.
    unlabeled : object, default=-1
        The mark of an unlabeled row, beside None, NaN and "". Pass None if −1 is a class.
    random_state : int or None, default=0
        The seed that shuffles the labeled rows of each class.

    See Also
    --------
    sklearn.model_selection.StratifiedKFold : What deals the labeled rows.

    Examples
    --------
    >>> import numpy as np
    >>> import wcp
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import cross_val_score
    >>> X, truth = load_iris(return_X_y=True)
    >>> y = np.full(len(X), -1)
    >>> y[::5] = truth[::5]
    >>> model = wcp.WCPClassifier(steps=10, random_state=0)
    >>> scores = cross_val_score(model, X, y, cv=wcp.LabeledFolds(2))
    >>> bool(scores.mean() > 0.8)
    True
    """

    n_splits: int = 5
    unlabeled: Any = UNLABELED
    random_state: int | None = 0

    def split(self, X: Any, y: Any, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Generate the training and test rows of each fold.

        Parameters
        ----------
        X : object
            Ignored.
        y : array-like of shape (n_samples,)
            The classes, most of which may be missing.
        groups : object, default=None
            Ignored.

        Yields
        ------
        train : ndarray of shape (n_samples - n_test,)
            The positions of the unlabeled rows and of the other folds' labeled ones.
        test : ndarray of shape (n_test,)
            The positions of this fold's labeled rows.

        Examples
        --------
        >>> import wcp
        >>> y = ["cat", "cat", "dog", "dog", None, None]
        >>> for train, test in wcp.LabeledFolds(2).split(None, y):
        ...     print(train, test)
        [0 3 4 5] [1 2]
        [1 2 4 5] [0 3]
        """
        labels = as_labels(y, len(y))
        codes = Classes.fit(labels, self.unlabeled).encode(labels, self.unlabeled)
        labeled = np.flatnonzero(codes != UNLABELED)
        folds = StratifiedKFold(self.n_splits, shuffle=True, random_state=self.random_state)
        for _, among_labeled in folds.split(labeled, codes[labeled]):
            test = labeled[among_labeled]
            train = np.delete(np.arange(len(codes)), test)
            yield train, test

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Give the number of folds.

        Parameters
        ----------
        X, y, groups : object, default=None
            Ignored.

        Returns
        -------
        int
            The value of `n_splits`.

        Examples
        --------
        >>> import wcp
        >>> wcp.LabeledFolds().get_n_splits()
        5
        """
        return self.n_splits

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
    """A `cv=` that tests on labeled rows only, and trains on all the others, unlabeled ones too."""

    n_splits: int = 5
    unlabeled: Any = UNLABELED
    random_state: int | None = 0

    def split(self, X: Any, y: Any, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        labels = as_labels(y, len(y))
        codes = Classes.fit(labels, self.unlabeled).encode(labels, self.unlabeled)
        labeled = np.flatnonzero(codes != UNLABELED)
        folds = StratifiedKFold(self.n_splits, shuffle=True, random_state=self.random_state)
        for _, tested in folds.split(labeled, codes[labeled]):
            yield np.delete(np.arange(len(codes)), labeled[tested]), labeled[tested]

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

"""A random order of the rows that depends on their content alone.

`suggest` and `audit` take their random rows from its start. So any later fit can tell which labels
are a random sample, with nothing remembered and however the data was sorted meanwhile.
"""

import numpy as np
import pandas as pd
from scipy.special import rel_entr

# Chosen rows are no sample of the pool. Drawn ones tell a fit that, and what the pool is like.
CHOSEN_PER_DRAWN = 3

_DOUBT = 1e-4  # the chance of taking labels that merely happen to come first for a drawn sample
_LEAST_ANSWERED = 0.5  # of the drawn rows; some get skipped, and new rows come in between


class HashOrder:
    """Rows with equal `fingerprints` are copies. Each row has a ticket of its own."""

    def __init__(self, fingerprints: np.ndarray) -> None:
        self._originals = pd.factorize(fingerprints)[0]
        copy = pd.Series(fingerprints).groupby(self._originals).cumcount().to_numpy(np.uint64)
        self.row_hashes = pd.util.hash_array(fingerprints + copy).view(np.int64)
        self.copies = np.bincount(self._originals)[self._originals]
        self._order = np.argsort(self.row_hashes)
        self._distinct = self._order[copy[self._order] == 0]

    def draw(self, blank: np.ndarray) -> np.ndarray:
        """The `blank` rows, in random order."""
        return self._order[blank[self._order]]

    def draw_distinct(self, blank: np.ndarray) -> np.ndarray:
        """Likewise, but one of each set of copies, and none whose copy has a label."""
        return self._distinct[~self._answered(~blank)]

    def drawn(self, labeled: np.ndarray) -> np.ndarray:
        """Which `labeled` rows lie in a start of the order that is far too full of labels."""
        answered = self._answered(labeled)
        lengths, usual = 1 + np.flatnonzero(answered), answered.mean()
        share = np.arange(1, len(lengths) + 1) / lengths
        surprise = lengths * (rel_entr(share, usual) + rel_entr(1 - share, 1 - usual))
        surprise[share < max(_LEAST_ANSWERED, usual)] = 0
        length = lengths[surprise.argmax()] if surprise.max(initial=0) > -np.log(_DOUBT) else 0
        return labeled & np.isin(self._originals, self._originals[self._distinct[:length]])

    def _answered(self, labeled: np.ndarray) -> np.ndarray:
        return np.isin(self._originals[self._distinct], self._originals[labeled])

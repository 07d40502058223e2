"""A random order of the rows that depends on their content alone.

`suggest` and `audit` take their random rows from its start. So any later fit can tell which labels
are a random sample, with nothing remembered and however the data was sorted meanwhile.
"""

import numpy as np
import pandas as pd
from scipy.special import rel_entr

# `suggest` chooses this many rows for each that it draws at random. Chosen rows are no sample of
# the pool. The drawn ones tell a fit that some were chosen, and what the pool is like.
CHOSEN_PER_DRAWN = 3

# This is the probability of taking labels that merely happen to come first for a drawn sample.
_FALSE_ALARM_RATE = 1e-4
# Some drawn rows get skipped, and new rows come in between. At least this share has labels.
_LEAST_LABELED_SHARE = 0.5


class HashOrder:
    """The rows in the order of their hashes.

    Parameters
    ----------
    fingerprints : ndarray of shape (rows,)
        An unsigned 64-bit digest of each row's content. Rows with the same one are copies.

    Attributes
    ----------
    row_hashes : ndarray of shape (rows,)
        A hash for each row, in which even copies differ.
    copies : ndarray of shape (rows,)
        How many rows have each row's content.
    """

    def __init__(self, fingerprints: np.ndarray) -> None:
        self._contents, _ = pd.factorize(fingerprints)
        copy_number = pd.Series(fingerprints).groupby(self._contents).cumcount().to_numpy(np.uint64)
        self.row_hashes = pd.util.hash_array(fingerprints + copy_number).view(np.int64)
        self.copies = np.bincount(self._contents)[self._contents]
        self._order = np.argsort(self.row_hashes)
        self._distinct = self._order[copy_number[self._order] == 0]

    def draw(self, blank: np.ndarray) -> np.ndarray:
        """Give the indices of the rows that the mask `blank` marks, in random order."""
        return self._order[blank[self._order]]

    def draw_distinct(self, blank: np.ndarray) -> np.ndarray:
        """Draw likewise, but one of each set of copies, and none whose copy has a label."""
        return self._distinct[~self._has_labeled_copy(~blank)]

    def drawn(self, labeled: np.ndarray) -> np.ndarray:
        """Mark the `labeled` rows in a start of the order that is far too full of labels."""
        start = self._distinct[: self._drawn_length(labeled)]
        return labeled & np.isin(self._contents, self._contents[start])

    def _drawn_length(self, labeled: np.ndarray) -> int:
        """Find the start that is least likely to hold its labels by chance, by Chernoff's bound."""
        has_label = self._has_labeled_copy(labeled)
        usual_share = has_label.mean()
        lengths = 1 + np.flatnonzero(has_label)
        shares = np.arange(1, len(lengths) + 1) / lengths
        divergences = rel_entr(shares, usual_share) + rel_entr(1 - shares, 1 - usual_share)
        surprise = lengths * divergences
        surprise[shares < max(_LEAST_LABELED_SHARE, usual_share)] = 0
        if surprise.max(initial=0) > -np.log(_FALSE_ALARM_RATE):
            return lengths[surprise.argmax()]
        return 0

    def _has_labeled_copy(self, labeled: np.ndarray) -> np.ndarray:
        """Tell for each distinct row, in order, whether it or a copy of it has a label."""
        return np.isin(self._contents[self._distinct], self._contents[labeled])

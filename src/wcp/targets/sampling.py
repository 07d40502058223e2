"""Hiding most of a data set's labels, for an experiment."""

import numpy as np
import pandas as pd

from wcp.common import InputError


def draw_labels(codes: np.ndarray, count: int, seed: int, equally: bool = True) -> np.ndarray:
    """Choose the rows that keep their label: equally many for each class, or in proportion."""
    sizes = np.bincount(codes[codes >= 0])
    if not len(sizes) <= count <= sizes.sum():
        raise InputError(f"Cannot keep {count} of {sizes.sum()} labels in {len(sizes)} classes.")
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(codes >= 0))
    rank_in_class = pd.Series(codes[rows]).groupby(codes[rows]).cumcount().to_numpy()
    # Rows are dealt in the order in which their class is next due. Every class is due at once.
    due = rank_in_class
    if not equally:
        due = np.where(rank_in_class == 0, 0, (rank_in_class + 0.5) / sizes[codes[rows]])
    return np.sort(rows[np.argsort(due, kind="stable")[:count]])

"""The table that several sources make together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from wcp.annotations.row_keys import LabelsByKey
from wcp.annotations.store import Entries, Entry
from wcp.data.parsing.labels import Origin


@dataclass
class MergedData:
    """Rows from one or more sources, with their labels. All four parts share one index.

    Attributes
    ----------
    X : pandas.DataFrame
        The columns to learn from.
    y : pandas.Series
        The labels, under the name of their column.
    origins : pandas.Series
        Each label's `Origin`, or None for an unlabeled row.
    locations : pandas.DataFrame
        Each row's `source`, and its `row` there.
    """

    X: pd.DataFrame
    y: pd.Series
    origins: pd.Series
    locations: pd.DataFrame

    @property
    def target(self) -> str:
        """The name of the column of labels."""
        return str(self.y.name)

    def keys(self, rows: np.ndarray) -> pd.Series:
        """Give the row keys of `rows`."""
        keys = pd.Series(None, index=rows, dtype=object)
        for source, locations in self.locations.loc[rows].groupby("source", sort=False):
            keys[locations.index] = source.keys(self.target, locations.row.to_numpy()).to_numpy()
        return keys

    def find(self, keys: Sequence[str], columns: Sequence[str]) -> list[tuple[str, int]]:
        """Pair each key with every row that it fits best. The keys were made from `columns`."""
        matches = best_matches(keys, self.locations, self.target, columns)
        return list(zip(matches.key, matches.merged_row.tolist(), strict=True))

    def recall(self, labels: LabelsByKey, columns: Sequence[str]) -> None:
        """Fill blanks with earlier `labels`, whose keys were made from `columns`."""
        entries = {key: Entry(label, Origin.SUGGESTED) for key, label in labels.items()}
        self.recall_entries(entries, columns)

    def recall_entries(self, entries: Entries, columns: Sequence[str]) -> None:
        """Fill blanks with `entries`. A correction also replaces a label that the data gives."""
        origins = self.origins.to_numpy()
        labeled_keys = [key for key, entry in entries.items() if entry.label is not None]
        by_row = {}
        for key, row in self.find(labeled_keys, columns):
            entry = entries[key]
            corrects = entry.origin == Origin.CORRECTED and origins[row] == Origin.GIVEN
            if pd.isna(origins[row]) or corrects:
                by_row[row] = entry
        if by_row:
            self.set_labels(
                rows=list(by_row),
                labels=[entry.label for entry in by_row.values()],
                origins=[entry.origin for entry in by_row.values()],
            )

    def set_labels(self, rows: Any, labels: Any, origins: Origin | list[Origin]) -> None:
        """Give `rows` new labels, with one origin for all or one for each."""
        self.y.loc[rows] = np.array(labels, dtype=object)
        self.origins.loc[rows] = origins


def best_matches(
    keys: Iterable[str], locations: pd.DataFrame, target: str, columns: Sequence[str]
) -> pd.DataFrame:
    """Find the rows among `locations` that fit each key best.

    Returns
    -------
    pandas.DataFrame
        Each match as a `key` and a `merged_row`, which is an index of `locations`.
    """
    distinct_keys = pd.Series(keys, dtype=object).drop_duplicates()
    if distinct_keys.empty or locations.empty:
        return pd.DataFrame({"key": [], "merged_row": np.array([], dtype=int)})
    by_source = []
    for source, its_locations in locations.groupby("source", sort=False):
        rows = its_locations[["row"]].rename_axis("merged_row").reset_index()
        by_source.append(source.find(distinct_keys, target, columns).merge(rows))
    matches = pd.concat(by_source, ignore_index=True)
    return matches[matches.score == matches.groupby("key").score.transform("max")]

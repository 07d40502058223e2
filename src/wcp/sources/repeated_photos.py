"""Counting a photo once, though it lies in several folders."""

import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from wcp.common import log
from wcp.data.images.decoding import digest
from wcp.data.parsing.labels import Origin, loose_key
from wcp.data.photo_columns import path_columns
from wcp.sources.merged_data import MergedData

# Of the labels that one photo has, the most trusted wins. A row without a label has 0.
_TRUST = {Origin.COPIED: 1, Origin.GIVEN: 2, Origin.SUGGESTED: 3, Origin.CORRECTED: 3}


def drop_repeated_photos(data: MergedData) -> None:
    """Drop a folder's photo if another row has the same, and give that row the best label."""
    folders = [source for source in data.locations.source.unique() if source.is_folder]
    if not folders:
        return
    names = path_columns(data.X)
    if not names:
        return
    paths = data.X[names[0]].dropna()
    in_folder = data.locations.source.isin(folders)

    dropped = []
    disputed = []
    for rows in _rows_by_content(paths):
        kept = min(rows, key=in_folder.get)  # A table's row is kept before a folder's.
        repeats = [row for row in rows if row != kept and in_folder[row]]
        if not repeats:
            continue
        dropped += repeats
        best = _most_trusted(data.origins, [kept, *repeats])
        labels = {loose_key(data.y[row]) for row in best if data.origins[row] in _TRUST}
        if len(labels) > 1:
            disputed.append(" and ".join(paths[best]))
            data.y[kept] = None
            data.origins[kept] = None
        else:
            data.y[kept] = data.y[best[0]]
            data.origins[kept] = data.origins[best[0]]

    if dropped:
        log.info(f"{len(dropped):,} photos are copies of others, and count once.")
        data.locations = data.locations.drop(dropped)
    if disputed:
        log.warning(
            f"{len(disputed):,} photos lie under two classes, such as {disputed[0]}. "
            "They count as unlabeled."
        )


def _rows_by_content(paths: pd.Series) -> Iterable[pd.Index]:
    """Give each group of two or more rows whose files are the same."""
    # Only a file that has another's size needs to be read.
    sizes = paths.map(_file_size)
    digests = paths[sizes.duplicated(keep=False) & (sizes > 0)].map(digest)
    repeated = digests[digests.duplicated(keep=False)]
    return repeated.groupby(repeated).groups.values()


def _file_size(path: str) -> int:
    return Path(path).stat().st_size if os.path.isfile(path) else 0  # noqa: PTH113


def _most_trusted(origins: pd.Series, rows: list[int]) -> list[int]:
    trust = {row: _TRUST.get(origins[row], 0) for row in rows}
    highest = max(trust.values())
    return [row for row in rows if trust[row] == highest]

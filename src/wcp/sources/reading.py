"""Data together with the labels that runs have stored for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wcp.annotations.store import Entries, Entry, LabelStore
from wcp.common import log
from wcp.data.parsing.cells import format_cell
from wcp.data.parsing.labels import Origin
from wcp.sources.merged_data import MergedData
from wcp.sources.merging import merge_sources
from wcp.sources.opening import Paths, as_paths, open_sources
from wcp.sources.source import Source
from wcp.storage.run_files import ANSWERS, LABELS, is_finished, is_ours


@dataclass
class AnnotatedData:
    """Data with the annotations that sheets and runs hold for it.

    Attributes
    ----------
    data : MergedData
        The rows, with the annotations among their labels.
    entries : Entries
        All the annotations.
    unstored : Entries
        Those that the store of the last run lacks.
    task : str or None
        The task that a store remembers, if that store is about this data.
    classes : dict or None
        The classes that such a store remembers.
    """

    data: MergedData
    entries: Entries
    unstored: Entries
    task: str | None = None
    classes: dict[str, str] | None = None


def read(
    path: Paths,
    target: str | None = None,
    split: str = "train",
    encoding: str | None = None,
    sheet: str | None = None,
) -> tuple[pd.DataFrame, pd.Series]:
    """Read examples and labels from a table file or a folder, as the command does.

    Parameters
    ----------
    path : path-like or sequence of path-like
        A table, a folder of class folders, or a folder of shards. In a sequence, more data,
        filled-in sheets, corrected predictions and runs that hold labels may follow the first.
    target : str, optional
        The column of labels. By default it is one with a usual name, such as "label".
    split : str, default "train"
        The part to read of a folder that holds both "train" and "test" data.
    encoding : str, optional
        The encoding of a text file that is not UTF-8, UTF-16 or Windows-1252.
    sheet : str, optional
        The sheet to read of a workbook.

    Returns
    -------
    X : pandas.DataFrame of shape (rows, columns)
        The columns to learn from. Photos in files are given by their paths.
    y : pandas.Series of shape (rows,)
        The labels, which are blank for unlabeled rows.

    Examples
    --------
    >>> import pandas as pd
    >>> import wcp
    >>> pets = pd.DataFrame({"weight": [4.0, 24.5, 3.5], "label": ["cat", "dog", None]})
    >>> pets.to_csv("pets.csv", index=False)
    >>> X, y = wcp.read("pets.csv")
    >>> X.shape
    (3, 1)
    >>> y.dropna().tolist()
    ['cat', 'dog']
    """
    paths, runs = split_off_runs(as_paths(path))
    sources = open_sources(paths, split, encoding, sheet)
    data = read_with(sources, runs, target, need_target=target is not None).data
    return data.X, data.y


def split_off_runs(paths: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Split `paths` into the data and the runs that follow it."""
    runs = [path for path in paths[1:] if is_finished(path) or is_ours(path / LABELS)]
    data = [path for path in paths if path not in runs]
    return data, runs


def remembered_target(source: Source, runs: list[Path]) -> str | None:
    """Give the column that was last labeled in one of the `runs`, unless the data has another."""
    names = (LabelStore.usual_target(run) for run in reversed(runs))
    name = next(filter(None, names), None)
    if source.optional_target(name) or not source.optional_target(None):
        return name
    return None


def read_with(
    sources: list[Source],
    runs: list[Path],
    target: str | None,
    mark: Any = None,
    need_target: bool = True,
) -> AnnotatedData:
    """Merge `sources`, and add the annotations that the `runs` have stored.

    A sheet takes precedence over the runs, and a later run over an earlier one.
    """
    target = target or remembered_target(sources[0], runs)
    runs_have_labels = any((run / name).exists() for run in runs for name in (LABELS, ANSWERS))
    data = merge_sources(sources, target, mark, need_target=need_target and not runs_have_labels)
    entered = _entries_from_files(data)
    annotated = AnnotatedData(data, entries=entered, unstored=entered)
    if runs:
        _add_stored_labels(annotated, runs)
    return annotated


def _entries_from_files(data: MergedData) -> Entries:
    """Collect the labels that people entered in sheets, predictions and sorted folders."""
    rows = np.flatnonzero(data.origins.isin([Origin.SUGGESTED, Origin.CORRECTED]))
    entered = zip(data.keys(rows), data.y.iloc[rows], data.origins.iloc[rows], strict=True)
    return {key: Entry(format_cell(label), Origin(origin)) for key, label, origin in entered}


def _add_stored_labels(annotated: AnnotatedData, runs: list[Path]) -> None:
    data = annotated.data
    origins_before = data.origins.copy()
    for age, run in enumerate(reversed(runs)):
        store = LabelStore(run, data.target)
        entries = store.entries()
        # A model that had learnt an audit's labels could not be checked by them.
        to_learn = {key: entry for key, entry in entries.items() if entry.origin != Origin.AUDITED}
        data.recall_entries(to_learn, store.setting("columns", list(data.X)))
        if age > 0:
            unseen = {key: entry for key, entry in entries.items() if key not in annotated.entries}
            annotated.unstored = unseen | annotated.unstored
        annotated.entries = entries | annotated.entries
        # A store whose labels fit no row is about other data.
        if not to_learn or not data.origins.equals(origins_before):
            annotated.task = annotated.task or store.setting("task")
            annotated.classes = annotated.classes or store.setting("classes")
    recalled = int((data.origins.fillna("") != origins_before.fillna("")).sum())
    if recalled:
        log.info(f"{recalled:,} labels come from earlier answers.")

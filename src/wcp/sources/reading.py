"""Data together with the labels that runs have stored for it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wcp.annotations.store import Entries, Entry, LabelStore
from wcp.common import log
from wcp.data.parsing.cells import format_cell
from wcp.data.parsing.labels import Origin
from wcp.sources.merging import MergedData, merge_sources
from wcp.sources.opening import Paths, as_paths, open_sources
from wcp.sources.source import Source
from wcp.storage.run_files import ANSWERS, LABELS, is_finished, is_ours


@dataclass
class Reading:
    data: MergedData
    entries: Entries  # all that people have answered
    new: Entries  # those of them that the last store lacks
    task: str | None = None  # as that store remembers it, if it is about this data
    classes: dict[str, str] | None = None


def read(
    path: Paths,
    target: str | None = None,
    split: str = "train",
    encoding: str | None = None,
    sheet: str | None = None,
) -> tuple[pd.DataFrame, pd.Series]:
    """`X, y` from a table file or a folder, read as the command reads it.

    In a list, more data, filled-in sheets, corrected predictions and runs that hold labels may
    follow the first. Of a folder that holds both "train" and "test" data, `split` picks one.
    `encoding` is that of a text file which is not UTF-8, and `sheet` names one in a workbook.
    """
    paths, runs = apart(as_paths(path))
    sources = open_sources(paths, split, encoding, sheet)
    data = read_with(sources, runs, target, need_target=target is not None).data
    return data.X, data.y


def apart(paths: list[Path]) -> tuple[list[Path], list[Path]]:
    """The data, and the runs that follow it."""
    runs = [path for path in paths[1:] if is_finished(path) or is_ours(path / LABELS)]
    return [path for path in paths if path not in runs], runs


def remembered_target(source: Source, runs: list[Path]) -> str | None:
    """The column that was last labeled in one of the `runs`, unless the data has another."""
    name = next(filter(None, map(LabelStore.usual_target, runs[::-1])), None)
    return name if source.optional_target(name) or not source.optional_target(None) else None


def read_with(
    sources: list[Source],
    runs: list[Path],
    target: str | None,
    mark: Any = None,
    need_target: bool = True,
) -> Reading:
    """Sheets go before the `runs`, and a later run before an earlier one."""
    target = target or remembered_target(sources[0], runs)
    stored = any((run / name).exists() for run in runs for name in (LABELS, ANSWERS))
    data = merge_sources(sources, target, mark, need_target and not stored)
    rows = np.flatnonzero(data.origins.isin([Origin.SUGGESTED, Origin.CORRECTED]))
    entered = zip(data.keys(rows), data.y.iloc[rows], data.origins.iloc[rows], strict=True)
    new = {key: Entry(format_cell(label), Origin(origin)) for key, label, origin in entered}
    reading, before = Reading(data, new, new), data.origins.copy() if runs else data.origins
    for place, run in enumerate(reversed(runs)):
        store = LabelStore(run, str(data.y.name))
        entries = store.entries()
        # A model that had learnt an audit's answers could not be checked by them.
        learnt = {key: entry for key, entry in entries.items() if entry.origin != Origin.AUDITED}
        data.recall_entries(learnt, store.setting("columns", list(data.X)))
        if place:
            reading.new = {
                k: e for k, e in entries.items() if k not in reading.entries
            } | reading.new
        reading.entries = entries | reading.entries
        if not learnt or not data.origins.equals(before):
            reading.task = reading.task or store.setting("task")
            reading.classes = reading.classes or store.setting("classes")
    if runs and (recalled := int((data.origins.fillna("") != before.fillna("")).sum())):
        log.info(f"{recalled:,} labels come from earlier answers.")
    return reading

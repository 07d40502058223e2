"""A run's labels as a plain table."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from wcp.annotations.store import LabelStore
from wcp.data.formats.tables import write_table
from wcp.data.own_columns import ORIGIN
from wcp.sources.merged_data import MergedData
from wcp.workflows.sheets import sheet_of


def write_labels(data: MergedData, folder: Path, out: Path) -> int:
    """Write every labeled row with its origin, as a sheet that `wcp train` takes, and count them.

    The labels are those of `data`, and those that are stored in the run's `folder`.
    """
    data = replace(data, y=data.y.copy(), origins=data.origins.copy())
    store = LabelStore(folder, data.target)
    data.recall_entries(store.entries(), store.setting("columns", list(data.X)))
    rows = np.flatnonzero(data.origins.notna())
    # With no labels, the first row serves to find the header.
    table = sheet_of(data, rows if len(rows) else np.arange(1), out).head(len(rows))
    table.insert(0, data.y.name, data.y[rows].tolist())
    table[ORIGIN] = data.origins[rows].map(str).tolist()
    write_table(table, out)
    return len(rows)

"""A run's labels as a plain table."""

from pathlib import Path

import numpy as np

from wcp.annotations.store import LabelStore
from wcp.data.formats.tables import write_table
from wcp.data.own_columns import ORIGIN
from wcp.sources.merging import MergedData
from wcp.workflows.suggest import sheet_of


def write_labels(data: MergedData, folder: Path, out: Path) -> int:
    """Every labeled row with its origin, as a sheet that `wcp train` takes. Returns how many."""
    data = MergedData(data.X, data.y.copy(), data.origins.copy(), data.places)
    store = LabelStore(folder, str(data.y.name))
    data.recall_entries(store.entries(), store.setting("columns", list(data.X)))
    rows = np.flatnonzero(data.origins.notna())
    table = sheet_of(data, rows if len(rows) else np.arange(1), out)[: len(rows)]
    table.insert(0, data.y.name, data.y[rows].tolist())
    write_table(table.assign(**{ORIGIN: data.origins[rows].map(str).tolist()}), out)
    return len(rows)

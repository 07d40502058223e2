"""A run's store of labels, as training reads it, adds to it and exports it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wcp.io.cells import spell
from wcp.io.gathering import Gathered
from wcp.io.label_store import Entry, LabelStore
from wcp.io.labels import Origin
from wcp.io.own_columns import ORIGIN
from wcp.io.tables import write_table
from wcp.labeling.suggestions import sheet_of


def recall(data: Gathered, stores: Sequence[LabelStore], audited: bool = False) -> dict[str, Entry]:
    """Give the data the stores' labels, and return their entries. The last store wins.

    An audit's answers are left out unless asked for: a model that learnt them cannot be checked.
    """
    every: dict[str, Entry] = {}
    for store in reversed(stores):
        entries = store.entries()
        used = {k: e for k, e in entries.items() if audited or e.origin != Origin.AUDITED}
        data.recall_entries(used, store.setting("columns", list(data.X)))
        every = entries | every
    return every


def entered(data: Gathered) -> dict[str, Entry]:
    """What people put in the sheets and corrections that the data was gathered from."""
    rows = np.flatnonzero(data.origins.isin([Origin.SUGGESTED, Origin.CORRECTED]))
    found = zip(data.keys(rows), data.y[rows], data.origins[rows], strict=True)
    return {key: Entry(spell(label), Origin(origin)) for key, label, origin in found}


def write_labels(data: Gathered, folder: Path, out: Path) -> int:
    """Every labeled row with its origin, as a sheet that `wcp train` takes. Returns how many."""
    data = Gathered(data.X, data.y.copy(), data.origins.copy(), data.places)
    recall(data, [LabelStore(folder, str(data.y.name))], audited=True)
    rows = np.flatnonzero(data.origins.notna())
    table = sheet_of(data, rows if len(rows) else np.arange(1), out)[: len(rows)]
    table.insert(0, data.y.name, data.y[rows].tolist())
    write_table(table.assign(**{ORIGIN: data.origins[rows].map(str).tolist()}), out)
    return len(rows)

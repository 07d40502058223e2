"""Rows of the data as a sheet, which people fill in and `wcp train` reads back."""

from pathlib import Path

import numpy as np
import pandas as pd

from wcp.data.own_columns import ROW_KEY
from wcp.data.photo_columns import without_image_bytes
from wcp.sources.merged_data import MergedData


def sheet_of(data: MergedData, rows: np.ndarray, out: Path) -> pd.DataFrame:
    """Give `rows` as the user knows them, with keys and without labels, for a file at `out`."""
    parts = []
    for source, locations in data.locations.loc[rows].groupby("source", sort=False):
        table = source.without_labels(data.target, only_users=True)
        table = table.assign(**source.folder_column(out))
        parts.append(without_image_bytes(table.iloc[locations.row]).set_axis(locations.index))
    sheet = pd.concat(parts).loc[rows]
    sheet[ROW_KEY] = data.keys(rows)
    return sheet.reset_index(drop=True)

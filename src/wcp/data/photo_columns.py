"""The columns of a table that hold images, or the paths of images."""

import pandas as pd

from wcp.data.images.decoding import is_image
from wcp.data.parsing.cells import as_text, sample


def path_columns(table: pd.DataFrame) -> list[str]:
    def holds_paths(column: pd.Series) -> bool:
        some = sample(column.iloc[:1000], 20)
        return 0 < 0.8 * len(some) <= sum(isinstance(c, str) and is_image(c) for c in some)

    # Most columns are ruled out by their first cells, which is far quicker for a wide table.
    heads = table.iloc[:5].to_numpy(object, na_value=None).T
    hopeful = [any(cell is None or is_image(cell) for cell in head) for head in heads]
    kinds = table.dtypes[hopeful].items()
    return [name for name, kind in kinds if kind.kind == "O" and holds_paths(table[name])]


def stored_images(table: pd.DataFrame) -> list[str]:
    """The columns that hold images themselves, not their paths."""
    objects = table.columns[table.dtypes == "object"]
    firsts = {name: next(iter(table[name].iloc[:1000].dropna()), None) for name in objects}
    return [name for name, cell in firsts.items() if is_image(cell) and not isinstance(cell, str)]


def lacks_its_images(table: pd.DataFrame) -> bool:
    """Whether `without_image_bytes` has left only rows' numbers in a column."""
    heads = (as_text(cells).fillna("") for _, cells in table.iloc[:20, :200].items())
    return any(head.str.fullmatch(r"row \d+").all() for head in heads)


def without_image_bytes(table: pd.DataFrame) -> pd.DataFrame:
    """The table for a person to read: an image stored in a cell gives way to its name or row."""
    table = table.copy(deep=False)
    for name in stored_images(table):
        paths = (cell.get("path") if isinstance(cell, dict) else None for cell in table[name])
        table[name] = [path or f"row {n + 1}" for n, path in zip(table.index, paths, strict=True)]
    return table

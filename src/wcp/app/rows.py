"""The rows of the data as the page shows and searches them."""

import io
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from wcp.data.images.decoding import Decoding, is_image, open_image
from wcp.data.parsing.cells import TEXT, as_text, clean_text, format_cell, sample
from wcp.data.parsing.numbers import plain_numbers

_MAX_COLUMNS = 100
# So many cells show what a column holds.
_SAMPLED_CELLS = 200
# A value is typical of its column if more than this share of the cells hold it.
_TYPICAL_SHARE = 0.1
_TYPICAL_LENGTH = 40


class RowDisplay:
    """The text and the photo of each row of `X`."""

    def __init__(self, X: pd.DataFrame) -> None:
        self._X = X
        self._photo_columns = []
        self._typical_by_column = {}
        for name in X.columns[:_MAX_COLUMNS]:
            cells = sample(X[name], _SAMPLED_CELLS)
            if cells.map(is_image).any():
                self._photo_columns.append(name)
            else:
                self._typical_by_column[name] = _describe_typical(cells)
        self._decoding = Decoding()
        if self._photo_columns:
            self._decoding = Decoding.fit(X[self._photo_columns[0]].dropna())

    def describe(self, row: int, max_length: int) -> dict[str, Any]:
        """Give a row's cells as text of at most `max_length`, and say whether it has a photo."""
        fields = [
            {
                "name": name,
                "value": _cell_text(self._X[name].iat[row])[:max_length],
                "typical": text,
            }
            for name, text in self._typical_by_column.items()
        ]
        return {"row": row, "photo": bool(self._photo_columns), "fields": fields}

    def photo(self, row: int, side: int) -> bytes:
        """Give a row's photo as a JPEG that fits into a square of this `side`."""
        cell = self._X[self._photo_columns[0]].iat[row]
        image = open_image(cell, side, self._decoding).convert("RGB")
        image.thumbnail((side, side))
        encoded = io.BytesIO()
        image.save(encoded, "JPEG", quality=88)
        return encoded.getvalue()

    def search(self, query: str) -> pd.Index:
        """Find the rows whose cells or file names hold `query`, in any case."""
        text = self._searched_text
        return text.index[text.str.contains(query.lower(), regex=False)]

    @cached_property
    def _searched_text(self) -> pd.Series:
        paths = [name for name in self._photo_columns if isinstance(self._X[name].iat[0], str)]
        columns = [as_text(self._X[name]).fillna("") for name in [*self._typical_by_column, *paths]]
        empty = pd.Series("", index=self._X.index, dtype=TEXT)
        return empty.str.cat(columns, sep=" ").str.lower()


def _cell_text(cell: Any) -> str:
    is_blank = cell is None or cell is pd.NA or cell is np.nan
    return "" if is_blank else format_cell(cell)


def _describe_typical(cells: pd.Series) -> str:
    """Give the middle half of a column of numbers, or else its commonest value."""
    texts = clean_text(cells).dropna()
    numbers = plain_numbers(texts)
    if numbers is not None and len(numbers):
        low, high = np.quantile(numbers, [0.25, 0.75])
        return f"{low:.4g} to {high:.4g}"
    counts = texts.value_counts()
    needed = _TYPICAL_SHARE * len(texts)
    # Among a handful of cells, any value would have that share.
    if needed > 1 and counts.iloc[0] > needed:
        return counts.index[0][:_TYPICAL_LENGTH]
    return ""

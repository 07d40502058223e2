"""Several tags in one cell, as a list or as a text such as `refund; card`."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from wcp.common import InputError
from wcp.data.parsing.cells import format_cell
from wcp.data.parsing.labels import blank_keys, is_list, loose_key, nested_label_error

# This says that no tag applies. A blank cell is not labeled at all.
NO_TAG = "none"
# The first of these that occurs in a column separates its tags.
SEPARATORS = (";", "|", ",")


def separator_in(cells: Iterable[Any]) -> str:
    """Find the character that separates tags in these cells."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    for separator in SEPARATORS:
        if any(separator in text for text in texts):
            return separator
    return SEPARATORS[0]


def tag_lists(cells: Iterable[Any], mark: Any, separator: str) -> list[list[Any] | None]:
    """Give each cell's tags, or None if it is blank or `mark`."""
    blanks = blank_keys(mark)

    def parse(cell: Any) -> list[Any] | None:
        if is_list(cell):
            return _tags_in_list(cell)
        if pd.isna(cell) or loose_key(cell) in blanks:
            return None
        if isinstance(cell, str):
            return _tags_in_text(cell, separator)
        return [_as_tag(cell)]

    return [parse(cell) for cell in cells]


def format_tags(tags: Iterable[Any], separator: str = ";") -> str:
    """Write tags as one cell, which `tag_lists` reads back."""
    joiner = separator if separator == "|" else f"{separator} "
    return joiner.join(map(format_cell, tags)) or NO_TAG


def _tags_in_text(text: str, separator: str) -> list[Any]:
    if loose_key(text) in (NO_TAG, "-"):
        return []
    # Programs write lists in brackets. Whatever fails as such a list is ordinary text.
    if text.strip().startswith("[") and text.strip().endswith("]"):
        with suppress(ValueError):
            return _tags_in_list(json.loads(text.replace("'", '"')))
    # A semicolon always separates tags, so that a later sheet may use it.
    parts = text.replace(";", separator).split(separator)
    return [part.strip() for part in parts if part.strip()]


def _tags_in_list(values: Iterable[Any]) -> list[Any]:
    if any(map(is_list, values)):
        raise nested_label_error(values)
    return [_as_tag(value) for value in values if not pd.isna(value) and loose_key(value)]


def _as_tag(value: Any) -> Any:
    if isinstance(value, float | np.floating) and not float(value).is_integer():
        raise InputError(f"Unknown label type: {value} is continuous, and no tag.")
    return value.item() if isinstance(value, np.generic) else value

"""Several tags in one cell, as a list or as a text such as `refund; card`."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from wcp.common import InputError
from wcp.data.parsing.cells import format_cell
from wcp.data.parsing.labels import is_list, loose_key

NO_TAG = "none"  # a blank cell has no label at all
SEPARATORS = (";", "|", ",")


def separator_in(cells: Iterable[Any]) -> str:
    texts = [cell for cell in cells if isinstance(cell, str)]
    return next((mark for mark in SEPARATORS if any(mark in text for text in texts)), ";")


def tag_lists(cells: Iterable[Any], mark: Any, separator: str) -> list[list[Any] | None]:
    """None where a row is unlabeled."""
    blank = {"", loose_key("" if mark is None else mark)}

    def tags_in(cell: Any) -> list[Any] | None:
        if is_list(cell):
            return [_plain(tag) for tag in cell if not pd.isna(tag) and loose_key(tag)]
        if pd.isna(cell) or loose_key(cell) in blank:
            return None
        if not isinstance(cell, str):
            return [_plain(cell)]
        if loose_key(cell) in (NO_TAG, "-"):
            return []
        if cell.strip().startswith("[") and cell.strip().endswith("]"):  # as programs write lists
            with suppress(ValueError):
                return tags_in(json.loads(cell.replace("'", '"')))
        # A semicolon always parts tags, so that a later sheet may use it.
        return [tag.strip() for tag in cell.replace(";", separator).split(separator) if tag.strip()]

    return list(map(tags_in, cells))


def _plain(tag: Any) -> Any:
    if isinstance(tag, float | np.floating) and not float(tag).is_integer():
        raise InputError(f"Unknown label type: {tag} is continuous, and no tag.")
    return tag.item() if isinstance(tag, np.generic) else tag


def format_tags(tags: Iterable[Any], separator: str = ";") -> str:
    return (separator + " " * (separator != "|")).join(map(format_cell, tags)) or NO_TAG

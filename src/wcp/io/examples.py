"""Whatever Python object holds X, as a DataFrame or an array, and its columns by name."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from torch import Tensor

from wcp.common import InputError, limits, nearest_hint
from wcp.io.images import is_image

Examples: TypeAlias = pd.DataFrame | np.ndarray
LONE_COLUMN = "input"  # the name given to a plain list of texts or images


def as_examples(X: Any) -> Examples:
    """A DataFrame, or a checked array of two axes or more."""
    if isinstance(X, pd.Series):
        X = X.to_frame(LONE_COLUMN if X.name is None else X.name)
    elif isinstance(X, Tensor):
        X = X.detach().cpu().numpy()
    elif isinstance(X, str):
        raise InputError("X must be the data itself. For a file, use `X, y = wcp.read(path)`.")
    elif _is_list_of_items(X):
        X = _lone_column(X)
    elif isinstance(X, list) and X and isinstance(X[0], Mapping):
        X = pd.DataFrame(X)
    if isinstance(X, pd.DataFrame):
        if X.empty:
            raise InputError(f"The data is empty: its shape is {X.shape}.")
        if not X.columns.is_unique:
            raise InputError(f"Two columns are called {X.columns[X.columns.duplicated()][0]!r}.")
        return X
    from sklearn.utils import check_array

    if hasattr(X, "toarray"):
        remedy = "Reduce them first, as with TruncatedSVD."
        limits.refuse_beyond(limits.COLUMNS, X.shape[-1], "columns", remedy)
        limits.refuse_beyond(limits.CELLS, math.prod(X.shape), "feature values", remedy)
        X = X.toarray()
    return check_array(X, dtype=None, ensure_all_finite=False, allow_nd=True, input_name="X")


def _is_list_of_items(X: Any) -> bool:
    """Whether X lists texts or images, one per example. Arrays of one shape stack instead."""
    if not isinstance(X, list | tuple | np.ndarray) or getattr(X, "ndim", 1) != 1:
        return False
    first = next((item for item in X if item is not None), None)
    if isinstance(first, np.ndarray):
        return first.ndim > 1 and len({np.shape(item) for item in X}) > 1
    return isinstance(first, str) or is_image(first)


def _lone_column(items: Any) -> pd.DataFrame:
    return pd.DataFrame({LONE_COLUMN: pd.Series(list(items), dtype=object)})


def stacked(first: Examples, second: Examples) -> Examples:
    """The rows of both, under the columns of the first."""
    if isinstance(first, np.ndarray):
        return np.concatenate([first, np.asarray(second)])
    if isinstance(second, np.ndarray):
        second = pd.DataFrame(second, columns=first.columns)
    return pd.concat([first, aligned(second, first.columns)], ignore_index=True)


def take(examples: Examples, rows: np.ndarray) -> Examples:
    return examples[rows] if isinstance(examples, np.ndarray) else examples.iloc[rows]


def is_named(examples: Examples) -> bool:
    return isinstance(examples, pd.DataFrame) and all(isinstance(n, str) for n in examples.columns)


def pixel_levels(examples: Examples) -> list[float] | None:
    """The black and the white of an array of images that are not bytes."""
    if examples.ndim == 2 or examples.dtype == np.uint8:
        return None
    return [min(0.0, float(examples.min())), float(examples.max())]


def as_table(examples: Examples, levels: list[float] | None) -> pd.DataFrame:
    """With text for column names. An array of images becomes one column of byte images."""
    if examples.ndim == 2:
        table = pd.DataFrame(examples, copy=False) if isinstance(examples, np.ndarray) else examples
        return table.reset_index(drop=True).rename(columns=str)
    if examples.ndim == 4 and examples.shape[3] not in (1, 3, 4):
        examples = examples.transpose(0, 2, 3, 1)
    if examples.shape[3:] not in ((), (1,), (3,), (4,)):
        raise InputError("Images must be [image, row, column], with 1, 3 or 4 channels.")
    if examples.dtype != np.uint8:
        if not np.isfinite(examples).all():
            raise InputError("The images hold NaN or infinite values.")
        black, white = levels or (0, 1 if examples.max() <= 1 else 255)
        scaled = (examples - np.float32(black)) * (255 / ((white - black) or 1))
        examples = scaled.round().clip(0, 255).astype(np.uint8)
    return _lone_column(examples)


def _name_key(name: object) -> str:
    return re.sub(r"[\s_-]+", "", str(name).casefold())


def find_column(name: object, names: Iterable[Any], role: str = "column") -> Any:
    """The one of `names` that is `name`, apart from case and spacing."""
    names = list(names)
    if name in names:
        return name
    alike = [other for other in names if _name_key(other) == _name_key(name)]
    if len(alike) != 1:
        raise InputError(f"The data has no {role} {name!r}. {nearest_hint(name, names)}")
    return alike[0]


def aligned(table: pd.DataFrame, names: Iterable[Any]) -> pd.DataFrame:
    """The columns of `table` that go by `names`, in that order and spelling."""
    names = list(names)
    found = [name if name in table else find_column(name, table.columns) for name in names]
    return table[found].set_axis(names, axis=1)

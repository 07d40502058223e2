"""The user's X as a DataFrame or an array, and its columns by name."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from wcp.common import InputError, limits, nearest_hint
from wcp.data.images.bit_depth import Levels, as_bytes
from wcp.data.images.decoding import is_image
from wcp.data.parsing.frames import as_array, as_pandas

type Examples = pd.DataFrame | np.ndarray
# A plain list of texts or images becomes a column of this name.
LONE_COLUMN = "input"

_CHANNEL_COUNTS = (1, 3, 4)


def as_examples(X: Any) -> Examples:
    """Convert whatever holds the user's data to a DataFrame, or an array of two axes or more."""
    X = as_pandas(X)
    if isinstance(X, str):
        raise InputError("X must be the data itself. For a file, use `X, y = wcp.read(path)`.")
    if isinstance(X, pd.Series):
        X = X.to_frame(LONE_COLUMN if X.name in (None, "") else X.name)
    elif _is_tensor(X):
        X = X.detach().cpu().numpy()
    elif _is_sparse(X):
        X = _from_sparse(X)
    elif _has_named_columns(X):
        X = _as_frame(X)
    elif isinstance(X, list | tuple | np.ndarray) and getattr(X, "ndim", 1) == 1:
        X = _from_list(X)
    if isinstance(X, pd.DataFrame):
        return _checked_frame(X)
    return _checked_array(X)


def _is_tensor(X: Any) -> bool:
    return hasattr(X, "detach") and hasattr(X, "cpu")


def _is_sparse(X: Any) -> bool:
    return not isinstance(X, pd.DataFrame) and hasattr(X, "toarray")


def _has_named_columns(X: Any) -> bool:
    return bool(X.dtype.names) if isinstance(X, np.ndarray) else isinstance(X, Mapping)


def _from_sparse(X: Any) -> np.ndarray:
    remedy = "Reduce them first, as with TruncatedSVD."
    limits.refuse_beyond(limits.COLUMNS, X.shape[-1], "columns", remedy)
    limits.refuse_beyond(limits.CELLS, math.prod(X.shape), "feature values", remedy)
    return X.toarray()


def _from_list(items: Any) -> Any:
    """Make a table of texts, images or records, and leave rows of numbers. Any may be missing."""
    first = next((item for item in items if not _is_missing(item)), None)
    if isinstance(first, np.ndarray) and first.ndim > 1:
        have_one_shape = len({np.shape(item) for item in items}) == 1
        return np.stack(list(items)) if have_one_shape else _lone_column(items)
    if isinstance(first, str) or is_image(first):
        return _lone_column(items)
    if isinstance(first, Mapping):
        return _as_frame([{} if _is_missing(item) else item for item in items])
    if isinstance(first, list | tuple | np.ndarray):
        return [[np.nan] * len(first) if _is_missing(item) else item for item in items]
    return items


def _is_missing(item: Any) -> bool:
    return pd.api.types.is_scalar(item) and pd.isna(item)


def _lone_column(items: Any) -> pd.DataFrame:
    return pd.DataFrame({LONE_COLUMN: pd.Series(list(items), dtype=object)})


def _as_frame(data: Any) -> pd.DataFrame:
    try:
        return pd.DataFrame(data)
    except ValueError as error:
        raise InputError(f"X cannot be read as a table: {error}") from error


def _checked_frame(table: pd.DataFrame) -> pd.DataFrame:
    if table.empty:
        raise InputError(f"The data is empty: its shape is {table.shape}.")
    if not table.columns.is_unique:
        repeated = table.columns[table.columns.duplicated()]
        raise InputError(f"Two columns are called {repeated[0]!r}.")
    return table


def _checked_array(X: Any) -> np.ndarray:
    """Check an array, in the words that scikit-learn's tests of an estimator look for."""
    array = as_array(X, "X")
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported.")
    if array.ndim < 2:
        raise InputError(
            f"Expected 2D array, got {array.ndim}D array instead. Reshape your data either using "
            "array.reshape(-1, 1) if your data has a single feature or array.reshape(1, -1) if it "
            "contains a single sample."
        )
    if array.size == 0:
        lacking = "sample(s)" if len(array) == 0 else "feature(s)"
        raise InputError(
            f"Found array with 0 {lacking} (shape={array.shape}) while a minimum of 1 is required."
        )
    return array


def concat_rows(first: Examples, second: Examples) -> Examples:
    """Join the rows of both, under the columns of the first."""
    have_names = isinstance(first, pd.DataFrame) and isinstance(second, pd.DataFrame)
    if not have_names and first.shape[1:] != second.shape[1:]:
        raise InputError(
            f"Data of shape {second.shape} cannot be added to data of shape {first.shape}: "
            "their rows differ."
        )
    if isinstance(first, np.ndarray):
        return np.concatenate([first, np.asarray(second)])
    if isinstance(second, np.ndarray):
        second = pd.DataFrame(second, columns=first.columns)
    return pd.concat([first, select_columns(second, first.columns)], ignore_index=True)


def take(examples: Examples, rows: np.ndarray) -> Examples:
    """Select `rows` by position."""
    return examples[rows] if isinstance(examples, np.ndarray) else examples.iloc[rows]


def is_named(examples: Examples) -> bool:
    """Tell whether every column has a name, and not just a position."""
    if not isinstance(examples, pd.DataFrame):
        return False
    return all(isinstance(name, str) for name in examples.columns)


def as_table(examples: Examples, levels: Levels | None) -> pd.DataFrame:
    """Convert to a table whose column names are strings.

    An array of images becomes one column of images. `levels` are their black and their white, if
    they are deeper than 8 bits.
    """
    if examples.ndim != 2:
        return _lone_column(_checked_images(examples, levels))
    table = pd.DataFrame(examples, copy=False) if isinstance(examples, np.ndarray) else examples
    return table.reset_index(drop=True).rename(columns=str)


def _checked_images(images: np.ndarray, levels: Levels | None) -> np.ndarray:
    """Put the channels last, and scale to bytes if the `levels` are known."""
    if images.ndim == 4 and images.shape[3] not in _CHANNEL_COUNTS:
        images = images.transpose(0, 2, 3, 1)
    has_channels = images.ndim == 4 and images.shape[3] in _CHANNEL_COUNTS
    if images.ndim != 3 and not has_channels:
        raise InputError("Images must be [image, row, column], with 1, 3 or 4 channels.")
    if images.dtype == np.uint8:
        return images
    if images.dtype.kind not in "biuf":
        raise InputError(f"The images must be numbers, but their type is {images.dtype}.")
    if not np.isfinite(images).all():
        raise InputError("The images hold NaN or infinite values.")
    # Scaling all at once is quicker. Without levels, each image is scaled alone later.
    return as_bytes(images, levels) if levels else images


def name_key(name: object) -> str:
    """Give the same key to names that differ in case, spaces, underscores or hyphens."""
    return re.sub(r"[\s_-]+", "", str(name).casefold())


def find_columns(wanted: Iterable[Any], names: Iterable[Any], role: str = "column") -> list[Any]:
    """Find each of the `wanted` among `names`: exactly, or else apart from case and spacing.

    Raise `InputError` unless there is just one match. Its message calls the missing thing `role`.
    """
    wanted = list(wanted)
    available = dict.fromkeys(names)
    if all(name in available for name in wanted):
        return wanted
    names_by_key = defaultdict(list)
    for name in available:
        names_by_key[name_key(name)].append(name)

    columns = []
    for name in wanted:
        matches = [name] if name in available else names_by_key[name_key(name)]
        if len(matches) != 1:
            raise InputError(f"The data has no {role} {name!r}. {nearest_hint(name, available)}")
        columns.append(matches[0])
    return columns


def select_columns(table: pd.DataFrame, names: Iterable[Any]) -> pd.DataFrame:
    """Select the columns of `table` that go by `names`, in that order and spelling."""
    names = list(names)
    return table[find_columns(names, table.columns)].set_axis(names, axis=1)

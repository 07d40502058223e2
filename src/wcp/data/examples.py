"""Whatever Python object holds X, as a DataFrame or an array, and its columns by name."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from wcp.common import InputError, limits, nearest_hint
from wcp.data.images.bit_depth import Levels, as_bytes
from wcp.data.images.decoding import is_image
from wcp.data.parsing.frames import as_pandas

type Examples = pd.DataFrame | np.ndarray
LONE_COLUMN = "input"  # the name given to a plain list of texts or images


def as_examples(X: Any) -> Examples:
    """A DataFrame, or a checked array of two axes or more."""
    X = as_pandas(X)
    if isinstance(X, pd.Series):
        X = X.to_frame(LONE_COLUMN if X.name in (None, "") else X.name)
    elif isinstance(X, Tensor):
        X = X.detach().cpu().numpy()
    elif isinstance(X, str):
        raise InputError("X must be the data itself. For a file, use `X, y = wcp.read(path)`.")
    elif _is_by_column(X):
        X = pd.DataFrame(X)
    elif isinstance(X, list | tuple | np.ndarray) and getattr(X, "ndim", 1) == 1:
        X = _of_list(X)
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


def _is_by_column(X: Any) -> bool:
    if isinstance(X, np.ndarray):
        return bool(X.dtype.names)
    return isinstance(X, Mapping) and not hasattr(X, "toarray")  # one sparse format is a dict


def _of_list(items: Any) -> Any:
    """Texts, images or records as a table, and rows of numbers as they are. Any may be missing."""

    def is_missing(item: Any) -> bool:
        return pd.api.types.is_scalar(item) and pd.isna(item)

    first = next((item for item in items if not is_missing(item)), None)
    if isinstance(first, np.ndarray) and first.ndim > 1:
        stacks = len({np.shape(item) for item in items}) == 1
        return np.stack(list(items)) if stacks else _lone_column(items)
    if isinstance(first, str) or is_image(first):
        return _lone_column(items)
    if isinstance(first, Mapping):
        return pd.DataFrame([{} if is_missing(item) else item for item in items])
    if isinstance(first, list | tuple | np.ndarray):
        return [[np.nan] * len(first) if is_missing(item) else item for item in items]
    return items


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


def as_table(examples: Examples, levels: Levels | None) -> pd.DataFrame:
    """With text for column names. An array of images becomes one column of images."""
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
        if levels:  # all at once is quicker; with none, each image is judged alone later
            examples = as_bytes(examples, levels)
    return _lone_column(examples)


def name_key(name: object) -> str:
    return re.sub(r"[\s_-]+", "", str(name).casefold())


def find_columns(wanted: Iterable[Any], names: Iterable[Any], role: str = "column") -> list[Any]:
    """For each of the `wanted`, the one of `names` that is it, apart from case and spacing."""
    wanted, exact, alike = list(wanted), dict.fromkeys(names), defaultdict(list)
    if all(name in exact for name in wanted):
        return wanted
    for name in exact:
        alike[name_key(name)].append(name)
    found = [[name] if name in exact else alike[name_key(name)] for name in wanted]
    for name, matches in zip(wanted, found, strict=True):
        if len(matches) != 1:
            raise InputError(f"The data has no {role} {name!r}. {nearest_hint(name, exact)}")
    return [matches[0] for matches in found]


def aligned(table: pd.DataFrame, names: Iterable[Any]) -> pd.DataFrame:
    """The columns of `table` that go by `names`, in that order and spelling."""
    names = list(names)
    return table[find_columns(names, table.columns)].set_axis(names, axis=1)

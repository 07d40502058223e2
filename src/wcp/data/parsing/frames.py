"""Other libraries' dataframes, series and arrays, as those of pandas and NumPy."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from wcp.common import InputError


def as_pandas(data: Any) -> Any:
    """Convert any library's dataframe or series, with its names. Return anything else as it is."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    if isinstance(data, pa.Array):
        data = pa.chunked_array([data])
    elif isinstance(data, pa.RecordBatch):
        data = pa.table(data)
    wrapped = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        wrapped = wrapped.collect()
    if isinstance(wrapped, nw.DataFrame):
        return wrapped.to_pandas()
    if isinstance(wrapped, nw.Series):
        # Through Arrow, whole numbers with gaps stay whole.
        series = wrapped.to_arrow().to_pandas(integer_object_nulls=True)
        return series.rename(wrapped.name or None)
    return data


def as_array(data: Any, name: str, dtype: type | None = None) -> np.ndarray:
    """Convert the user's argument `name` to an array, or raise `InputError`."""
    try:
        return np.asarray(data, dtype=dtype)
    except ValueError as error:
        raise InputError(f"{name} cannot be read as an array: {error}") from error

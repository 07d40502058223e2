"""Any library's dataframe or series as pandas', with its names."""

from typing import Any

import narwhals.stable.v2 as nw
import pandas as pd
import pyarrow as pa


def as_pandas(data: Any) -> Any:
    """Anything else comes back as it is."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    if isinstance(data, pa.Array):
        data = pa.chunked_array([data])
    elif isinstance(data, pa.RecordBatch):
        data = pa.table(data)
    found = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(found, nw.LazyFrame):
        found = found.collect()
    if isinstance(found, nw.Series):  # through Arrow, whole numbers with gaps stay whole
        return found.to_arrow().to_pandas(integer_object_nulls=True).rename(found.name or None)
    return found.to_pandas() if isinstance(found, nw.DataFrame) else data

"""Tables as Parquet, with the class names that the Hugging Face Hub keeps in its schema."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

SUFFIX = ".parquet"


def from_arrow(stored: pa.Table) -> pd.DataFrame:
    """Convert a table that was read from Parquet. Whole numbers with gaps stay whole."""
    table = stored.to_pandas(integer_object_nulls=True).reset_index(drop=True)
    # The Hub stores classes as numbers, their names in the schema, and −1 for no label.
    metadata = stored.schema.metadata or {}
    description = json.loads(metadata.get(b"huggingface", b"{}"))
    features = description.get("info", {}).get("features", {})
    for name, feature in features.items():
        if isinstance(feature, dict) and feature.get("names") and name in table:
            table[name] = table[name].map(dict(enumerate(feature["names"])))
    return table


def write_parquet(table: pd.DataFrame, path: Path) -> None:
    """Write `table`. A column that has no one type is written as text."""
    columns = {str(name): _as_arrow(table[name]) for name in table}
    pq.write_table(pa.table(columns), path)


def _as_arrow(column: pd.Series) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        # A sheet's column may mix numbers and words, and JSON's integers may exceed 64 bits.
        return pa.array(column.astype("string"), from_pandas=True)

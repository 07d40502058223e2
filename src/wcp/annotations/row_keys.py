"""Keys by which a row that was sent out is found again, though its table has changed.

A key is "r" and a digest of the row. If the row has an identifier, "-", a digest of that, and
shorter ones of a few other cells follow.
"""

import hashlib
import re
import zlib
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wcp.data.images.decoding import digest
from wcp.data.parsing.cells import as_text, sample
from wcp.data.photo_columns import path_columns, stored_images

LabelsByKey = dict[str, Any]  # labels by row key

CONTENT = slice(17)
_IDENTIFIER, _CELLS = slice(18, 26), slice(26, None)
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid)$|^id[\W_])|[a-z](Id|ID)$")
_COUNTER_NAME = re.compile(r"(?i:(^|[\W_])(index|idx)$|^unnamed)")  # numbered anew by each export
_CELLS_IN_KEY, _COLUMNS_SEARCHED = 4, 30
_LEAST_AGREEMENT = 0.4  # from chance to full; a table of two columns may have had one edited


def names_identifier(name: object) -> bool:
    return bool(_IDENTIFIER_NAME.search(str(name)) or _COUNTER_NAME.search(str(name)))


def content_keys(examples: pd.DataFrame) -> pd.Series:
    """Of an image it is the content that counts: file names recur, and photos move."""
    pictures = path_columns(examples) + stored_images(examples)

    def spelled(name: str) -> pa.Array:
        column = examples[name]
        if name in pictures:
            column = column.map(lambda cell: digest(cell).hex())
        return pa.array(as_text(column).fillna("")).cast(pa.large_binary())

    gap, keys = pa.scalar(b"\x1f", pa.large_binary()), []
    rows = pc.binary_join_element_wise(*map(spelled, examples.columns), gap)
    for start in range(0, len(rows), 4096):
        some = rows[start : start + 4096].to_pylist()
        keys += [f"r{hashlib.sha256(row).hexdigest()[:16]}" for row in some]
    return pd.Series(keys, examples.index, object)


def row_keys(examples: pd.DataFrame, rows: np.ndarray | slice) -> pd.Series:
    chosen = examples.iloc[rows]
    keys = content_keys(chosen)
    if (name := next(_identifiers(examples), None)) is None:
        return keys
    others = _comparable(chosen).drop(columns=name, errors="ignore").iloc[:, :_CELLS_IN_KEY]
    parts = [_digests(chosen[name], 8), *(_digests(others[n], 3) for n in others)]
    return (keys + "-").str.cat(parts).where(as_text(chosen[name]).notna(), keys)


def by_identifier(keys: pd.Series, examples: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """The `row` with each `key`'s identifier, and as its `score` the share of cells still alike.

    Another table may number its rows in the same way, so they must agree by more than chance.
    """
    wanted = pd.DataFrame({"key": keys, "name": keys.str[_IDENTIFIER]})
    for name in islice(_identifiers(examples), 3):
        own = pd.DataFrame({"name": _digests(examples[name], 8), "row": range(len(examples))})
        if (found := wanted.merge(own)).empty:
            continue
        others = _comparable(examples).drop(columns=name, errors="ignore")
        outliers = np.random.default_rng(0).integers(len(others), size=(2, max(200, len(found))))
        scores = _agreement(found.key, others.iloc[found.row])
        chance = _agreement(found.key.iloc[outliers[0] % len(found)], others.iloc[outliers[1]])
        if scores.mean() - chance.mean() >= _LEAST_AGREEMENT * (1 - chance.mean()):
            yield found[["key", "row"]].assign(score=scores)


def _agreement(keys: pd.Series, rows: pd.DataFrame) -> np.ndarray:
    now = np.array([_digests(rows[name], 3) for name in rows], object).reshape(-1, len(rows)).T
    then = (re.findall("...", key[_CELLS]) for key in keys)
    pairs = zip(then, map(set, now), strict=True)
    return np.array([sum(c in new for c in old) / len(old) if old else 1 for old, new in pairs])


def _identifiers(examples: pd.DataFrame) -> Iterator[str]:
    """Columns of codes or whole numbers that hardly ever recur, those named like one first."""
    named = [name for name in examples.columns if _IDENTIFIER_NAME.search(name)]
    for name in dict.fromkeys([*named, *_comparable(examples).columns]):
        some = as_text(sample(examples[name], 200))
        codes = some.str.fullmatch(r"\d+|[^\W\d]\S*|[\w-]*[^\W\deE][\w-]*").all()
        hopeful = name in named or (codes and some.is_unique and not _COUNTER_NAME.search(name))
        if hopeful and as_text(examples[name]).nunique() >= 0.95 * len(examples):
            yield name


def _comparable(examples: pd.DataFrame) -> pd.DataFrame:
    first = examples.iloc[:, :_COLUMNS_SEARCHED]
    return first.drop(columns=path_columns(first) + stored_images(first))


def _digests(column: pd.Series, length: int) -> pd.Series:
    places, values = pd.factorize(as_text(column).fillna(""))
    digests = [f"{zlib.crc32(value.encode()):08x}"[:length] for value in values.tolist()]
    return pd.Series(np.array(digests, object)[places], column.index, object)

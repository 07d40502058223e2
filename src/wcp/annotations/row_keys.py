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

LabelsByKey = dict[str, Any]

# These are the lengths of a key's digests, in hexadecimal digits.
_CONTENT_DIGITS = 16
_IDENTIFIER_DIGITS = 8
_CELL_DIGITS = 3
# These are the parts of a key.
CONTENT = slice(1 + _CONTENT_DIGITS)
_IDENTIFIER = slice(CONTENT.stop + 1, CONTENT.stop + 1 + _IDENTIFIER_DIGITS)
_CELLS = slice(_IDENTIFIER.stop, None)

_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid)$|^id[\W_])|[a-z](Id|ID)$")
# Each export numbers such a column anew.
_COUNTER_NAME = re.compile(r"(?i:(^|[\W_])(index|idx)$|^unnamed)")
# This is a whole number, or a word that cannot be read as a number.
_CODE = r"\d+|[^\W\d]\S*|[\w-]*[^\W\deE][\w-]*"
# An identifier has at least this many distinct values for each row.
_LEAST_DISTINCT_SHARE = 0.95

# A key has digests of so many cells besides the identifier.
_CELLS_IN_KEY = 4
# These limits keep the search quick in a wide or a long table.
_COLUMNS_SEARCHED = 30
_IDENTIFIERS_TRIED = 3
_ROWS_SAMPLED = 200
# So many rows are held as Python objects at a time.
_ROWS_AT_ONCE = 4096
# This runs from 0 for chance to 1 for full agreement. One of two columns may have been edited.
_LEAST_AGREEMENT = 0.4


def names_identifier(name: object) -> bool:
    """Tell whether a column's name is that of an identifier or of a row counter."""
    return bool(_IDENTIFIER_NAME.search(str(name)) or _COUNTER_NAME.search(str(name)))


def content_keys(examples: pd.DataFrame) -> pd.Series:
    """Give the part of each row's key that digests all its cells."""
    image_columns = path_columns(examples) + stored_images(examples)

    def as_bytes(name: str) -> pa.Array:
        column = examples[name]
        # An image counts by its content, because file names recur and photos move.
        if name in image_columns:
            column = column.map(lambda cell: digest(cell).hex())
        return pa.array(as_text(column).fillna("")).cast(pa.large_binary())

    separator = pa.scalar(b"\x1f", pa.large_binary())
    rows = pc.binary_join_element_wise(*map(as_bytes, examples.columns), separator)
    keys = []
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        batch = rows[start : start + _ROWS_AT_ONCE].to_pylist()
        keys += ["r" + hashlib.sha256(row).hexdigest()[:_CONTENT_DIGITS] for row in batch]
    return pd.Series(keys, index=examples.index, dtype=object)


def row_keys(examples: pd.DataFrame, rows: np.ndarray | slice) -> pd.Series:
    """Give the whole keys of some `rows`. All the `examples` decide what the identifier is."""
    chosen = examples.iloc[rows]
    keys = content_keys(chosen)
    identifier = next(_identifier_columns(examples), None)
    if identifier is None:
        return keys
    others = _comparable(chosen).drop(columns=identifier, errors="ignore").iloc[:, :_CELLS_IN_KEY]
    parts = [_digests(chosen[identifier], _IDENTIFIER_DIGITS)]
    parts += [_digests(others[name], _CELL_DIGITS) for name in others]
    long_keys = (keys + "-").str.cat(parts)
    return long_keys.where(as_text(chosen[identifier]).notna(), keys)


def match_by_identifier(keys: pd.Series, examples: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Find the rows that have the identifiers of `keys`.

    Yields
    ------
    pandas.DataFrame
        The matches by one column: a `key`, its `row`, and as `score` the share of the key's other
        cells that the row still has.
    """
    wanted = pd.DataFrame({"key": keys, "identifier": keys.str[_IDENTIFIER]})
    for name in islice(_identifier_columns(examples), _IDENTIFIERS_TRIED):
        identifiers = _digests(examples[name], _IDENTIFIER_DIGITS)
        rows = pd.DataFrame({"identifier": identifiers, "row": range(len(examples))})
        matches = wanted.merge(rows)
        if matches.empty:
            continue
        others = _comparable(examples).drop(columns=name, errors="ignore")
        scores = _agreement(matches.key, others.iloc[matches.row])
        # Another table may number its rows in the same way, so they must agree by more than chance.
        chance = _chance_agreement(matches.key, others)
        if scores.mean() - chance >= _LEAST_AGREEMENT * (1 - chance):
            yield matches[["key", "row"]].assign(score=scores)


def _agreement(keys: pd.Series, rows: pd.DataFrame) -> np.ndarray:
    """Give the share of each key's cells that its row has, in any column."""
    by_column = np.array([_digests(rows[name], _CELL_DIGITS) for name in rows], dtype=object)
    by_row = by_column.reshape(-1, len(rows)).T
    shares = []
    for key, cells_now in zip(keys, map(set, by_row), strict=True):
        cells_then = re.findall("." * _CELL_DIGITS, key[_CELLS])
        kept = [cell for cell in cells_then if cell in cells_now]
        shares.append(len(kept) / len(cells_then) if cells_then else 1)
    return np.array(shares)


def _chance_agreement(keys: pd.Series, table: pd.DataFrame) -> float:
    """Give the mean agreement of keys with rows that are drawn at random."""
    pairs = max(_ROWS_SAMPLED, len(keys))
    key_draws, row_draws = np.random.default_rng(0).integers(len(table), size=(2, pairs))
    return _agreement(keys.iloc[key_draws % len(keys)], table.iloc[row_draws]).mean()


def _identifier_columns(examples: pd.DataFrame) -> Iterator[str]:
    """Yield the columns of codes that hardly ever recur, first those named like an identifier."""
    named = [name for name in examples.columns if _IDENTIFIER_NAME.search(name)]
    for name in dict.fromkeys([*named, *_comparable(examples).columns]):
        if name not in named and not _looks_like_identifier(examples[name]):
            continue
        if as_text(examples[name]).nunique() >= _LEAST_DISTINCT_SHARE * len(examples):
            yield name


def _looks_like_identifier(column: pd.Series) -> bool:
    cells = as_text(sample(column, _ROWS_SAMPLED))
    holds_codes = cells.str.fullmatch(_CODE).all()
    return holds_codes and cells.is_unique and not _COUNTER_NAME.search(column.name)


def _comparable(examples: pd.DataFrame) -> pd.DataFrame:
    """Give the first columns, without those of images."""
    first = examples.iloc[:, :_COLUMNS_SEARCHED]
    return first.drop(columns=path_columns(first) + stored_images(first))


def _digests(column: pd.Series, digits: int) -> pd.Series:
    indices, values = pd.factorize(as_text(column).fillna(""))
    digests = [f"{zlib.crc32(value.encode()):08x}"[:digits] for value in values.tolist()]
    return pd.Series(np.array(digests, dtype=object)[indices], index=column.index, dtype=object)

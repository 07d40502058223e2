"""The columns that wcp adds to a user's table. They are never features, and never doubled."""

import re
import zlib
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from wcp.data.examples import name_key
from wcp.data.parsing.cells import as_text
from wcp.data.parsing.labels import loose_key

# On a sheet to label, these hold the row's key and the model's prediction.
ROW_KEY = "wcp_row"
GUESS = "wcp_guess"
# On an audit's sheet, this holds the order in which the rows were drawn.
DRAW = "wcp_audit"
# In predictions, this says whether the row is unlike every labeled class.
NOVEL = "wcp_novel"
# In predictions, this holds the row's key, and checksums of its prediction and its label.
CHECK = "wcp_check"
# This is the folder in which a row's image paths start, as seen from the file.
FOLDER = "wcp_folder"
# In predictions of a number, these hold the ends of its interval.
LOW = "wcp_low"
HIGH = "wcp_high"
# Among exported labels, this holds each one's `Origin`.
ORIGIN = "wcp_origin"
# In a filled table, this says whether a label is given, `ACCEPTED` or undecided.
STATUS = "wcp_status"
ACCEPTED = "accepted"
RESERVED = (LOW, HIGH, ORIGIN, STATUS, ROW_KEY, GUESS, DRAW, NOVEL, CHECK, FOLDER)

PREDICTION = "prediction"
CONFIDENCE = "confidence"
RESULTS = (PREDICTION, CONFIDENCE)
# A class's name follows this prefix.
PROBABILITY = "probability_"
# A user's column that has the name of one of these results is written out with this prefix.
GIVEN = "given_"

_CHECK_PARTS = r"^(?P<key>r[0-9a-f-]+)_(?P<prediction>[0-9a-f]{4})(?P<label>[0-9a-f]{4})$"


def header_renames(names: Collection[str]) -> dict[str, str]:
    """Map column names back to wcp's own, if its file's header got another case or spacing."""
    absent = {name_key(name): name for name in (*RESERVED, *RESULTS) if name not in names}
    renames = {name: absent[name_key(name)] for name in names if name_key(name) in absent}
    # Only a reserved name shows that the file is wcp's.
    if set(renames.values()).isdisjoint(RESERVED):
        return {}
    return {name: re.sub(r"(?i)^probability[ _-]", PROBABILITY, name) for name in names} | renames


def own_columns(table: pd.DataFrame) -> list[str]:
    """List those of the table's columns that wcp wrote."""
    names = [name for name in table.columns if isinstance(name, str)]
    own = [name for name in names if name in RESERVED]
    from_prediction = names[names.index(PREDICTION) :] if PREDICTION in names else []
    # Release 0.1.0 wrote no check, and people delete columns.
    if CHECK in own or _starts_with_results(table, from_prediction):
        own += [name for name in names if name in RESULTS]
        probabilities = [name for name in from_prediction if name.startswith(PROBABILITY)]
        if probabilities:
            return own + probabilities
    return own + _last_that_sum_to_one(table, [n for n in names if n.startswith(PROBABILITY)])


def _starts_with_results(table: pd.DataFrame, names: list[str]) -> bool:
    """Tell whether `names` start with a prediction, and a confidence between 0 and 1."""
    if names[:2] != [PREDICTION, CONFIDENCE]:
        return False
    confidences = _first_numbers(table[[CONFIDENCE]])
    return bool(((confidences >= 0) & (confidences <= 1)).all())


def _last_that_sum_to_one(table: pd.DataFrame, names: list[str]) -> list[str]:
    """Give the last few of these columns, if they add up to 1 in each row."""
    if len(names) < 2:
        return []
    totals = np.cumsum(_first_numbers(table[names[::-1]]), axis=1)
    counts = 1 + np.flatnonzero((abs(totals - 1) < 0.01).all(axis=0))
    count = counts.max(initial=0)
    return names[-count:] if totals.size and count > 1 else []


def _first_numbers(table: pd.DataFrame) -> np.ndarray:
    """Parse the first rows that are not blank. What is no number becomes NaN."""
    head = table.iloc[:50].dropna(how="all")
    cells = pd.Series(head.to_numpy(object).ravel())
    text = as_text(cells).str.replace(",", ".").astype(object)
    return pd.to_numeric(text, errors="coerce").to_numpy(float).reshape(head.shape)


def users_columns(table: pd.DataFrame, own: list[str]) -> pd.DataFrame:
    """Give the table as it was before wcp added its `own` columns."""
    return table.drop(columns=own).rename(columns={GIVEN + name: name for name in own})


def label_checksums(labels: pd.Series) -> pd.Series:
    """Give each label a checksum that an edit changes, and a re-save by a spreadsheet does not."""
    indices, values = pd.factorize(labels.to_numpy(object))
    # The last entry is for missing labels, whose index is -1.
    checksums = np.array([_checksum(value) for value in (*values, "")], dtype=object)
    return pd.Series(checksums[indices], index=labels.index)


def _checksum(label: Any) -> str:
    key = loose_key(label)
    with suppress(ValueError):  # A spreadsheet turns 007 into 7.
        key = str(float(key.replace(",", ".")))
    return f"{zlib.crc32(key.encode()) & 0xFFFF:04x}"


def checks(keys: pd.Series, predictions: pd.Series, labels: pd.Series) -> pd.Series:
    """Make the cells of the `CHECK` column."""
    return keys.astype(object) + "_" + label_checksums(predictions) + label_checksums(labels)


def read_checks(column: pd.Series) -> pd.DataFrame:
    """Split the checks into "key", "prediction" and "label". A row that a person added has none."""
    return as_text(column).astype(object).str.extract(_CHECK_PARTS)

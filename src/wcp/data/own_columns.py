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

ROW_KEY, GUESS = "wcp_row", "wcp_guess"  # on a sheet
DRAW = "wcp_audit"  # on an audit's sheet: the order in which its rows were drawn
NOVEL = "wcp_novel"  # in predictions: whether the row is unlike every labeled class
CHECK = "wcp_check"  # in predictions: the row's key, and seals on its prediction and its label
FOLDER = "wcp_folder"  # where a row's image paths start, as seen from the file
LOW, HIGH = "wcp_low", "wcp_high"  # in predictions of a number: the ends of its interval
ORIGIN = "wcp_origin"  # among exported labels
STATUS, ACCEPTED = "wcp_status", "accepted"  # in a filled table: given, accepted or undecided
RESERVED = (LOW, HIGH, ORIGIN, STATUS, ROW_KEY, GUESS, DRAW, NOVEL, CHECK, FOLDER)

# A user's column may have one of these names too. It then goes out with `GIVEN` before it.
PREDICTION, CONFIDENCE = "prediction", "confidence"
RESULTS = (PREDICTION, CONFIDENCE)
PROBABILITY, GIVEN = "probability_", "given_"


def respellings(names: Collection[str]) -> dict[str, str]:
    """wcp's own names for columns of its file whose header was put in another case or spacing."""
    ours = {name_key(name): name for name in (*RESERVED, *RESULTS) if name not in names}
    found = {name: ours[name_key(name)] for name in names if name_key(name) in ours}
    if not set(found.values()) & set(RESERVED):
        return {}
    return {name: re.sub(r"(?i)^probability[ _-]", PROBABILITY, name) for name in names} | found


def own_columns(table: pd.DataFrame) -> list[str]:
    """Those of the `table`'s columns that wcp wrote."""
    names = [name for name in table.columns if isinstance(name, str)]
    own = [name for name in names if name in RESERVED]
    first = names.index(PREDICTION) if PREDICTION in names else len(names)
    by_class = [name for name in names if name.startswith(PROBABILITY)]
    # Release 0.1.0 wrote no check, and people delete columns.
    alike = names[first : first + 2] == [PREDICTION, CONFIDENCE]
    if CHECK in own or (alike and (abs(_numbers(table[[CONFIDENCE]]) - 0.5) <= 0.5).all()):
        own += [name for name in names if name in RESULTS]
        if later := [name for name in by_class if name in names[first:]]:
            return own + later
    if len(by_class) < 2:
        return own
    totals = np.cumsum(_numbers(table[by_class[::-1]]), 1)
    whole = np.flatnonzero((abs(totals - 1) < 0.01).all(0))  # the last few, if they add up to 1
    return own + (by_class[-whole[-1] - 1 :] if totals.size and whole.any() else [])


def _numbers(table: pd.DataFrame) -> np.ndarray:
    """Of the first rows that are not blank."""
    cells = table.iloc[:50].dropna(how="all")
    text = as_text(pd.Series(cells.to_numpy(object).ravel())).str.replace(",", ".").astype(object)
    return pd.to_numeric(text, errors="coerce").to_numpy(float).reshape(cells.shape)


def users_columns(table: pd.DataFrame, own: list[str]) -> pd.DataFrame:
    """The table as it was before wcp added its `own`."""
    return table.drop(columns=own).rename(columns={GIVEN + name: name for name in own})


def seals(labels: pd.Series) -> pd.Series:
    """A short digest of each label. An edit changes it, and a trip through a program does not."""

    def seal(label: Any) -> str:
        key = loose_key(label)
        with suppress(ValueError):  # a spreadsheet turns 007 into 7
            key = str(float(key.replace(",", ".")))
        return f"{zlib.crc32(key.encode()) & 0xFFFF:04x}"

    places, values = pd.factorize(labels.to_numpy(object))
    return pd.Series(np.array([*map(seal, values), seal("")], object)[places], labels.index)


def checks(keys: pd.Series, predictions: pd.Series, labels: pd.Series) -> pd.Series:
    return keys.astype(object) + "_" + seals(predictions) + seals(labels)


def read_checks(column: pd.Series) -> pd.DataFrame:
    """The parts of each check; missing in a row that a person added."""
    pattern = r"^(?P<key>r[0-9a-f-]+)_(?P<prediction>[0-9a-f]{4})(?P<label>[0-9a-f]{4})$"
    return as_text(column).astype(object).str.extract(pattern)

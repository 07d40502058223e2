"""What kind of thing each column holds, and which columns to set aside."""

from collections.abc import Collection
from typing import Literal

import numpy as np
import pandas as pd

from wcp.annotations.row_keys import names_identifier
from wcp.common import InputError, log
from wcp.data.examples import find_columns
from wcp.data.images.decoding import is_image
from wcp.data.own_columns import own_columns
from wcp.data.parsing import cells
from wcp.data.parsing.dates import holds_dates, holds_serials
from wcp.data.parsing.durations import holds_durations
from wcp.data.parsing.numbers import NumberFormat, holds_numbers, plain_numbers
from wcp.data.parsing.vectors import vector_width

Kind = Literal["number", "category", "date", "duration", "vector", "text", "image"]

_FEWEST_ROWS_TO_JUDGE = 20


def column_kinds(table: pd.DataFrame, ignore: Collection[str], named: bool) -> dict[str, Kind]:
    """The kinds of the columns worth learning from. Only `named` columns can be identifiers."""
    # An item that is no column's name may list several.
    listed = ([given] if given in table else map(str.strip, given.split(",")) for given in ignore)
    ignored = set(find_columns((name for names in listed for name in names), table.columns))
    kinds: dict[str, Kind] = {}
    aside: dict[str, list[str]] = {"constant": [], "identifier": []}
    aside["wcp output"] = [name for name in own_columns(table) if name not in ignored]
    ignored.update(aside["wcp output"])
    for name in table.columns:
        if name in ignored:
            continue
        kind = _kind(table[name], alone=table.shape[1] - len(ignored) == 1)
        if kind == "number" and holds_serials(table[name]):
            kind = "date"
        if kind is None:
            aside["constant"].append(name)
        elif named and _identifies(table[name], kind):
            aside["identifier"].append(name)
        else:
            kinds[name] = kind
    if not kinds:  # short titles look like identifiers, but here they are all there is
        kinds = {n: "text" for n in aside["identifier"] if _mean_spaces(table[n]) >= 0.5}
        aside["identifier"] = [name for name in aside["identifier"] if name not in kinds]
    for reason, names in aside.items():
        if names:
            shown = ", ".join(map(repr, names[:8])) + (", …" if len(names) > 8 else "")
            tell = log.warning if named else log.debug
            tell(f"Set aside {len(names)} {reason} column(s): {shown}.")
    if not kinds:
        raise InputError("No column is left: all are constant, identifiers or ignored.")
    return kinds


def _kind(column: pd.Series, alone: bool) -> Kind | None:
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
        values = NumberFormat().read(column)
        missing = np.isnan(values)
        varies = not missing.all() if missing.any() else (values != values[0]).any()
        return "number" if varies else None
    if cells.is_text(column):
        numbers = plain_numbers(column)
        if numbers is not None and len(pd.unique(numbers[~np.isnan(numbers)][:1000])) > 1:
            return "number"
    some = cells.sample(column, 100)
    if len(some) and np.mean([is_image(cell) for cell in some]) >= 0.8:
        return "image"
    if vector_width(column):
        return "vector"
    some = cells.present(cells.sample(column)).dropna()
    if some.str.lower().nunique() < 2:
        if cells.category_keys(column).nunique() < 2:
            return None
        some = cells.sample(cells.present(column))
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    if holds_dates(some):  # before numbers, as most of them may be a spreadsheet's counts
        return "date"
    if holds_numbers(some):
        return "number"
    if holds_durations(some):
        return "duration"
    spaced = _mean_spaces(some) >= 2 or some.str.contains("[\u3000-\u9fff]").mean() > 0.5
    varied = some.nunique() > min(100, len(some) / 2)
    return "text" if (varied and alone) or (spaced and (varied or alone)) else "category"


def _mean_spaces(column: pd.Series) -> float:
    return cells.as_text(cells.sample(column)).str.count(r"\s+").mean()


def _identifies(column: pd.Series, kind: Kind) -> bool:
    if kind not in ("number", "category") or len(column) < _FEWEST_ROWS_TO_JUDGE:
        return False
    if not column.iloc[:1000].dropna().is_unique or column.nunique() < 0.95 * len(column):
        return False
    if kind == "category" or names_identifier(column.name):
        return True
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    return bool((values == values.round()).all() and np.ptp(values) < 1.1 * len(values))

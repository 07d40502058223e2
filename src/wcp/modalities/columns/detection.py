"""What kind of thing each column holds, and which columns to set aside."""

from collections.abc import Collection

import pandas as pd

from wcp.common import InputError, log
from wcp.data.examples import find_columns
from wcp.data.own_columns import own_columns
from wcp.modalities.columns.base import Column
from wcp.modalities.columns.category import CategoryColumn
from wcp.modalities.columns.profile import ColumnProfile
from wcp.modalities.columns.registry import COLUMNS
from wcp.modalities.columns.text import TextColumn

_MOST_NAMES_SHOWN = 8


def column_kinds(
    table: pd.DataFrame, ignore: Collection[str], named: bool
) -> dict[str, type[Column]]:
    """Find the class of each column that is worth learning from, and log which are set aside.

    Parameters
    ----------
    table : pandas.DataFrame
        The examples.
    ignore : collection of str
        The columns to leave out. An item that is no column's name may list several, with commas.
    named : bool
        Whether the user named the columns. Only then can one be an identifier.
    """
    ignored = _ignored_columns(table, ignore)
    outputs = [name for name in own_columns(table) if name not in ignored]
    ignored.update(outputs)
    candidates = [name for name in table.columns if name not in ignored]

    kinds: dict[str, type[Column]] = {}
    constants = []
    identifiers = []
    for name in candidates:
        profile = ColumnProfile(table[name], is_alone=len(candidates) == 1)
        kind = _kind_of(profile)
        if kind.is_constant(profile):
            constants.append(name)
        elif named and kind.is_identifier(profile):
            identifiers.append(name)
        else:
            kinds[name] = kind
    if not kinds:
        # Short titles look like identifiers, but here they are all there is.
        kinds = {name: TextColumn for name in identifiers if TextColumn.holds_titles(table[name])}
        identifiers = [name for name in identifiers if name not in kinds]

    _log_set_aside(constants, "constant", warn=named)
    _log_set_aside(identifiers, "identifier", warn=named)
    _log_set_aside(outputs, "wcp output", warn=named)
    if not kinds:
        raise InputError("No column is left: all are constant, identifiers or ignored.")
    return kinds


def _kind_of(profile: ColumnProfile) -> type[Column]:
    for kind in reversed(COLUMNS.values()):
        if kind.recognises(profile):
            return kind
    return CategoryColumn


def _ignored_columns(table: pd.DataFrame, ignore: Collection[str]) -> set[str]:
    names = []
    for item in ignore:
        if item in table:
            names.append(item)
        else:
            names += [name.strip() for name in item.split(",")]
    return set(find_columns(names, table.columns))


def _log_set_aside(names: list[str], reason: str, warn: bool) -> None:
    if not names:
        return
    shown = ", ".join(repr(name) for name in names[:_MOST_NAMES_SHOWN])
    if len(names) > _MOST_NAMES_SHOWN:
        shown += ", …"
    write = log.warning if warn else log.debug
    write(f"Set aside {len(names)} {reason} column(s): {shown}.")

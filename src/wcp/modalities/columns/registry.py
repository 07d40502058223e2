"""The list of the kinds of column, and the reading of a stored one."""

from collections.abc import Mapping
from typing import Any

from wcp.common import InputError
from wcp.modalities.columns.base import Column
from wcp.modalities.columns.category import CategoryColumn
from wcp.modalities.columns.date import DateColumn
from wcp.modalities.columns.duration import DurationColumn
from wcp.modalities.columns.image import ImageColumn
from wcp.modalities.columns.number import NumberColumn
from wcp.modalities.columns.text import TextColumn
from wcp.modalities.columns.vector import VectorColumn

# The last kind that recognises a column gets it, so one that is added from outside wins.
# A stored run names each column's kind by one of these keys.
COLUMNS: dict[str, type[Column]] = {
    TextColumn.kind: TextColumn,
    DurationColumn.kind: DurationColumn,
    NumberColumn.kind: NumberColumn,
    # Dates win over numbers, because most of their cells may be a spreadsheet's counts of days.
    DateColumn.kind: DateColumn,
    CategoryColumn.kind: CategoryColumn,
    VectorColumn.kind: VectorColumn,
    ImageColumn.kind: ImageColumn,
}


def column_from_json(fields: Mapping[str, Any]) -> Column:
    """Rebuild a column of any kind from what its `to_json` gave."""
    kind = fields["kind"]
    if kind not in COLUMNS:
        raise InputError(
            f"The run has a column of the kind {kind!r}, which this wcp lacks. "
            "Upgrade wcp, or add your own class to COLUMNS again."
        )
    return COLUMNS[kind].from_json(fields)

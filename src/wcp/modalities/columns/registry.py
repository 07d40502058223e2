"""The list of the kinds of column, and the reading of a stored one."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from wcp.common import InputError
from wcp.data.parsing.cells import shortened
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
    return COLUMNS[kind].from_json(upgrade_column(fields))


def upgrade_column(fields: Mapping[str, Any]) -> Mapping[str, Any]:
    """Convert a column that was stored with the fields of all kinds. Any other stays as it is."""
    if "scales" not in fields or "categories" not in fields:
        return fields
    is_format_1 = fields.get("format") is None
    converted = {
        **fields,
        "categories": [shortened(key) for key in fields["categories"]],
        "format": fields.get("format"),
        "fixed_order": not is_format_1,
        "by_pillow": is_format_1,
    }
    own_fields = {field.name for field in dataclasses.fields(COLUMNS[fields["kind"]])}
    return {key: value for key, value in converted.items() if key in own_fields}

"""Stored runs of every earlier format, converted one format at a time to the one of today."""

import dataclasses
from typing import Any

from torch import Tensor

from wcp.data.parsing.cells import shorten_key
from wcp.ensemble import NETWORK, SUPERVISED_BASELINE
from wcp.modalities.columns import COLUMNS
from wcp.targets import LearnerName

Description = dict[str, Any]

_MODALITIES_OF_FORMAT_1 = {"features": "columns", "raw": "arrays", "pixels": "pixels"}
# A design without a floor had this one, for any number of classes.
_FIRST_FLOOR = 0.002
_TENSORS_OF_FORMAT_2 = {
    "held_out.answers": "held_out.predictions",
    "held_out.slips": "held_out.label_error_probability",
    "tickets": "row_hashes",
}


def upgraded(description: Description) -> Description:
    """Convert the content of a run.json. Its files are left alone."""
    if description["format"] == 1:
        description = _from_format_1(description)
    if description["format"] == 2:
        description = _from_format_2(description)
    return description


def upgraded_tensors(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Give the stored tensors the names that they have today."""
    return {_TENSORS_OF_FORMAT_2.get(name, name): tensor for name, tensor in tensors.items()}


def _from_format_1(old: Description) -> Description:
    """Convert it to format 2. It had classes only, and one design for both of its networks."""
    design = old["design"]
    if design["kind"] == "finetuned":
        modality_kind = design["encoder"]["kind"]
    else:
        modality_kind = _MODALITIES_OF_FORMAT_1[old["preparation"]["kind"]]
    network_learner = LearnerName.COMMITTEE if design["kind"] == "committee" else NETWORK

    experts = {}
    for name in old["experts"]:
        if name in (NETWORK, SUPERVISED_BASELINE):
            experts[name] = design | {"learner": str(network_learner)}
        else:
            experts[name] = {"learner": name.removeprefix("plain_")}
    return old | {
        "format": 2,
        "modality": old["preparation"] | {"kind": modality_kind},
        "target": {
            "kind": "classes",
            "column": old["target"],
            "classes": old["classes"],
            "dtype": old["classes_dtype"],
        },
        "experts": experts,
        "answers": True,
    }


def _from_format_2(old: Description) -> Description:
    """Convert it to format 3. Its designs could lack keys, and its evidence named the target."""
    columns = [upgraded_column(column) for column in old["modality"]["columns"]]
    return old | {
        "format": 3,
        "modality": old["modality"] | {"columns": columns},
        "experts": {name: _upgraded_design(design) for name, design in old["experts"].items()},
        "evidence": {key: value for key, value in old["evidence"].items() if key != "kind"},
    }


def upgraded_column(old: Description) -> Description:
    """Convert a column of format 1 or 2, which had the fields of all kinds of column."""
    # Format 1 kept no format for numbers, and a run that was saved again still lacks one.
    is_format_1 = old.get("format") is None
    fields = old | {
        "categories": [shorten_key(key) for key in old["categories"]],
        "format": old.get("format"),
        "fixed_order": not is_format_1,
        "by_pillow": is_format_1,
    }
    own_fields = {field.name for field in dataclasses.fields(COLUMNS[old["kind"]])}
    return {key: value for key, value in fields.items() if key in own_fields}


def _upgraded_design(design: Description) -> Description:
    if design["learner"] == LearnerName.COMMITTEE:
        return {"floor": _FIRST_FLOOR} | design
    if design["learner"] == LearnerName.NETWORK:
        return {"floor": _FIRST_FLOOR, "mirrors": False} | design
    return design

"""Stored runs of every earlier release, converted to what this one writes.

So far only run.json has needed that. The tensors have kept their names, and format 1 merely lacks
those of the held-out labels and of novelty.
"""

from typing import Any

from wcp.ensemble import NETWORK, SUPERVISED_BASELINE
from wcp.targets import LearnerName

Description = dict[str, Any]

# A design without a floor had this one, for any number of classes.
_FIRST_FLOOR = 0.002
_MODALITIES_OF_FORMAT_1 = {"features": "columns", "raw": "arrays", "pixels": "pixels"}


def upgraded(description: Description) -> Description:
    """Give the content of a run.json of format 1 or 2 with all of today's keys."""
    if description["format"] == 1:
        description = _from_format_1(description)
    experts = {name: _upgraded_design(design) for name, design in description["experts"].items()}
    # The evidence once named the kind of target, whose metric now stands in for that.
    evidence = {key: value for key, value in description["evidence"].items() if key != "kind"}
    return description | {"experts": experts, "evidence": evidence}


def _upgraded_design(design: Description) -> Description:
    if design["learner"] == LearnerName.COMMITTEE:
        return {"floor": _FIRST_FLOOR} | design
    if design["learner"] == LearnerName.NETWORK:
        return {"floor": _FIRST_FLOOR, "mirrors": False} | design
    return design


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

import json

import pytest
import torch
from helpers import own_network

from wcp.encoders import EncoderName
from wcp.nn.designs import CommitteeDesign, network_design_from_json

COMMON = {"shape": [3, 32, 32], "classes": 4, "floor": 0.001, "mirrors": True}


@pytest.mark.parametrize("kind", ["whitened_convnet", "convnet", "own", "finetuned"])
def test_a_design_builds_its_network_and_keeps_its_stored_keys(kind, image_encoder):
    stored = COMMON | {"kind": kind}
    if kind != "own":
        stored["width"] = 16
    if kind == "finetuned":
        stored["encoder"] = vars(EncoderName.resolve(image_encoder))
    design = network_design_from_json(stored)
    assert json.loads(json.dumps(design.to_json())) == stored
    assert design.build(own_network)(torch.rand(2, 3, 32, 32)).shape == (2, 4)


def test_a_committees_design_has_no_kind():
    stored = {"shape": [6], "classes": 2, "floor": 0.002, "members": 5, "hidden": [8, 4]}
    design = CommitteeDesign.from_json(stored | {"learner": "committee"})
    assert json.loads(json.dumps(design.to_json())) == stored
    assert design.build().votes(torch.rand(3, 6)).shape == (5, 3, 2)

import numpy as np
import pytest
import torch
from helpers import reviews

import wcp
from wcp.learners.stage import Stage


@pytest.mark.parametrize("method", [None, "supervised"])
def test_only_a_semi_supervised_method_weighs_the_labels_to_the_pools_mix(
    method, text_encoder, monkeypatch
):
    """The blend's bias assumes that a supervised network has learnt the labels' own mix."""
    texts, truth = reviews(200)
    rows = np.flatnonzero((truth == 0) | (np.arange(200) < 20))
    weights = {}
    make_trainer = Stage.trainer

    def spy(stage, model, data, *rest):
        weights[stage.name] = data.weights
        return make_trainer(stage, model, data, *rest)

    monkeypatch.setattr(Stage, "trainer", spy)
    model = wcp.WCPClassifier(
        encoder=text_encoder, finetune=True, method=method, safeguard=False, steps=2, random_state=0
    )
    model.fit([texts[row] for row in rows], np.where(rows < 20, truth[rows], -1))
    assert model.run_.is_finetuned
    is_unweighted = torch.allclose(weights["fine-tuning"], torch.ones(len(rows)))
    assert is_unweighted == (method == "supervised")

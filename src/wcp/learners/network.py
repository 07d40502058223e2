"""One costly network: a convnet, a fine-tuned encoder, or the user's own.

It affords one fold, whose labels are hidden for the first part of training and then handed back.
"""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from wcp.fitting import Fit, Learner, Pool
from wcp.learners.job import MAIN_STAGE, Job
from wcp.learners.linear import Linear
from wcp.networks import EncoderName, Network, OwnModel, build_network, copy_on, load_encoder
from wcp.training.recipe import Recipe

_HIDDEN_UNTIL = 0.5  # of the schedule: enough to be scored, and enough left to learn them in


@dataclass
class NetworkLearner(Learner):
    name = "network"
    job: Job
    recipe: Recipe
    design: dict[str, Any]
    start: nn.Module
    stage: str = MAIN_STAGE
    time_share: float = 1.0

    def fit_folds(self, pool: Pool) -> Fit:
        (fold,), job = pool.folds, self.job
        data = pool.training_set(pool.inputs, fold.visible)
        trainer = job.trainer(self.stage, deepcopy(self.start), data, self.recipe, self.time_share)
        if "held_out" not in trainer.notes:
            trainer.run(self.stage, job.checkpoints, until=_HIDDEN_UNTIL)
            halfway, asked = Network(trainer.result()), torch.cat([fold.hidden, pool.surveyed])
            trainer.notes["held_out"] = pool.scores(halfway, asked, job.runtime.device)
        trainer.feed(pool.training_set(pool.inputs, pool.labeled))
        model, scores = Network(job.finish(self.stage, trainer)), trainer.notes["held_out"]
        return Fit(model, lambda *_: scores, dict(self.design), history=trainer.history)

    @classmethod
    def blank(cls, design: Mapping[str, Any], own: OwnModel | None) -> Network:
        return Network(build_network(design, own))


def with_fitted_head(design: dict[str, Any], pool: Pool, device: torch.device) -> nn.Module:
    """An encoder to fine-tune. A random head would send aimless gradients through its weights."""
    encoder, rows = load_encoder(EncoderName(**design["encoder"])), pool.folds[0].visible
    vectors = pool.scores(copy_on(device, encoder), rows, device)
    probe = Linear.fit(vectors, pool.labels[rows], pool.weights[rows])
    design["width"] = len(probe.centre)
    model, bias = build_network(design), probe.bias - probe.weight @ probe.centre
    model.get_submodule("1").load_state_dict({"weight": probe.weight, "bias": bias})
    return model

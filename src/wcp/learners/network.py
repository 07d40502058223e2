"""One costly network: a convnet, a fine-tuned encoder, or the user's own.

It affords one fold, whose labels are hidden for the first part of training and then handed back.
"""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from wcp.fitting.learner import Fit, Learner
from wcp.fitting.pool import Pool
from wcp.learners.job import Job
from wcp.learners.linear import Linear
from wcp.networks.architectures import OwnModel, build_network
from wcp.networks.devices import copy_on
from wcp.networks.expert import Network
from wcp.training.recipe import Recipe

_HIDDEN_UNTIL = (
    0.5  # of the schedule: the score is of a half-trained model, the model of all labels
)


@dataclass
class NetworkLearner(Learner):
    name = "network"
    job: Job
    recipe: Recipe
    design: dict[str, Any]
    start: nn.Module
    stage: str = "training"
    time_share: float = 1.0

    def fit_folds(self, pool: Pool) -> Fit:
        (fold,), job = pool.folds, self.job
        data = pool.training_set(pool.inputs, fold.visible)
        trainer = job.trainer(
            self.stage, copy.deepcopy(self.start), data, self.recipe, self.time_share
        )
        if "held_out" not in trainer.notes:
            trainer.run(self.stage, job.checkpoints, until=_HIDDEN_UNTIL)
            halfway = Network(trainer.result())
            trainer.notes["held_out"] = pool.scores(halfway, fold.hidden, job.runtime.device)
        trainer.feed(pool.training_set(pool.inputs, pool.labeled))
        model, scores = Network(job.finish(self.stage, trainer)), trainer.notes["held_out"]
        return Fit(model, lambda *_: scores, dict(self.design), history=trainer.history)

    @classmethod
    def blank(cls, design: Mapping[str, Any], own: OwnModel | None) -> Network:
        return Network(build_network(design, own))


def probe_head(model: nn.Module, pool: Pool, device: torch.device) -> None:
    """Fit the head of an encoder: a random one would send aimless gradients through its weights."""
    (encoder, head), rows = model.children(), pool.folds[0].visible
    probe = Linear.fit(pool.scores(copy_on(device, encoder), rows, device), pool.labels[rows])
    head.load_state_dict({"weight": probe.weight, "bias": probe.bias - probe.weight @ probe.centre})

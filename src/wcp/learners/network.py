"""One costly network: a convnet, or the user's own.

It affords one fold, whose labels are hidden for the first part of training and then handed back.
"""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn

from wcp.ensemble import Fit, Learner, Pool
from wcp.learners.config import MAIN_STAGE, FitConfig
from wcp.nn import Network, OwnModel, build_network
from wcp.nn.fitted import FLOOR
from wcp.targets import Target
from wcp.training.recipe import Recipe

_HIDDEN_UNTIL = 0.5  # of the schedule: enough to be scored, and enough left to learn them in


@dataclass
class NetworkLearner(Learner):
    name = "network"
    config: FitConfig
    recipe: Recipe
    design: dict[str, Any]
    start: nn.Module
    stage: str = MAIN_STAGE
    time_share: float = 1.0

    def fit_folds(self, pool: Pool) -> Fit:
        (fold,), config = pool.folds, self.config
        data = pool.training_set(pool.inputs, fold.visible)
        trainer = config.trainer(
            self.stage, deepcopy(self.start), data, self.recipe, self.time_share
        )
        if "held_out" not in trainer.notes:
            trainer.run(self.stage, config.checkpoints, until=_HIDDEN_UNTIL)
            halfway = network_of(trainer.result(), self.design, pool.target)
            asked = torch.cat([fold.validation, pool.sample])
            trainer.notes["held_out"] = pool.scores(halfway, asked, config.runtime.device)
        trainer.feed(pool.training_set(pool.inputs, pool.labeled))
        model, scores = (
            network_of(config.finish(self.stage, trainer), self.design, pool.target),
            trainer.notes["held_out"],
        )
        return Fit(model, lambda *_: scores, dict(self.design), history=trainer.history)

    @classmethod
    def blank(cls, design: Mapping[str, Any], target: Target, own: OwnModel | None) -> Network:
        return network_of(build_network(design, own), design, target)


def network_of(
    body: nn.Module, design: Mapping[str, Any], target: Target, prepare: nn.Module | None = None
) -> Network:
    return Network(body, partial(target.network_scores, floor=design.get("floor", FLOOR)), prepare)


def outputs_for(target: Target) -> dict[str, Any]:
    """A design's part about them. Many classes share the floor, or none could be sure."""
    count = len(target.names)
    return {"classes": count, "floor": FLOOR * min(1, 9 / count)}

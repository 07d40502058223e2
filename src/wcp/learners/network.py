"""One costly network: a convnet, or the user's own.

It affords one fold, whose labels are held out for the first part of training and then handed back.
"""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from wcp.ensemble import Fit, Learner, Pool
from wcp.learners.config import FitConfig
from wcp.learners.stage import MAIN_STAGE
from wcp.nn import Network, OwnModel
from wcp.nn.designs import Design, NetworkDesign, network_design_from_json
from wcp.targets import LearnerName, Target
from wcp.training.recipe import Recipe

# This share of the schedule is enough to be scored on, and leaves enough to learn those labels in.
_HELD_OUT_UNTIL = 0.5
# This is added to each class's probability.
_PROBABILITY_FLOOR = 0.002
# More classes than this share their floors, or no prediction could be sure.
_MOST_FULL_FLOORS = 9


@dataclass
class NetworkLearner(Learner):
    """Train a copy of the network `initial`, which was built from `design`."""

    name = LearnerName.NETWORK
    config: FitConfig
    recipe: Recipe
    design: NetworkDesign
    initial: nn.Module
    stage_name: str = MAIN_STAGE
    time_share: float = 1.0

    def fit_folds(self, pool: Pool) -> Fit:
        (fold,) = pool.folds
        stage = self.config.stage(self.stage_name)
        data = pool.training_set(pool.inputs, fold.visible)
        trainer = stage.trainer(deepcopy(self.initial), data, self.recipe, self.time_share)
        # The scores are kept in the checkpoints, since a resumed fit cannot compute them again.
        if "held_out" not in trainer.notes:
            stage.train(trainer, until=_HELD_OUT_UNTIL)
            halfway = as_network(trainer.result(), self.design, pool.target)
            scored = torch.cat([fold.validation, pool.sample])
            trainer.notes["held_out"] = pool.scores(halfway, scored, self.config.runtime.device)
        scores = trainer.notes["held_out"]
        trainer.feed(pool.training_set(pool.inputs, pool.labeled))
        model = as_network(stage.finish(trainer), self.design, pool.target)

        def predict_fold(fold: int, rows: Tensor) -> Tensor:
            """Give the scores of the only rows that `cross_fit` asks for."""
            return scores

        return Fit(model, predict_fold, design=self.design.to_json(), history=trainer.history)

    @classmethod
    def blank(cls, design: Mapping[str, Any], target: Target, own: OwnModel | None) -> Network:
        parsed = network_design_from_json(design)
        return as_network(parsed.build(own), parsed, target)


def as_network(
    body: nn.Module, design: Design, target: Target, prepare: nn.Module | None = None
) -> Network:
    """Wrap `body` so that it gives the target's scores."""
    return Network(body, partial(target.network_scores, floor=design.floor), prepare)


def probability_floor(target: Target) -> float:
    """Choose the `floor` of a new design."""
    return _PROBABILITY_FLOOR * min(1, _MOST_FULL_FLOORS / len(target.names))

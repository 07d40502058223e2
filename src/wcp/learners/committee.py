"""The network for tables and embeddings: a committee, each member blind to one fold.

Together they predict better than one network would, and they cross-fit in a single training.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor

from wcp.fitting import Fit, Learner, Pool
from wcp.learners.job import MAIN_STAGE, Job
from wcp.modalities import defaults
from wcp.networks import Committee, Network, OwnModel, Projection, Vote, as_scores
from wcp.training.recipe import Recipe


@dataclass
class CommitteeLearner(Learner):
    name = "committee"
    job: Job
    recipe: Recipe
    projection: Projection
    points: Tensor  # the pool's inputs, projected
    stage: str = MAIN_STAGE
    time_share: float = 1.0

    def fit_folds(self, pool: Pool) -> Fit:
        design = {"shape": self.points.shape[1:], "classes": len(pool.target.names)}
        design |= {"members": len(pool.folds), "hidden": defaults.HIDDEN}
        data = pool.training_set(self.points, *(fold.visible for fold in pool.folds))
        model = _committee(design)
        trainer = self.job.trainer(self.stage, model, data, self.recipe, self.time_share)
        committee = cast(Committee, self.job.finish(self.stage, trainer))

        @torch.no_grad()
        def blind(fold: int, rows: Tensor) -> Tensor:
            return as_scores(committee.votes(self.points[rows])[fold].exp())

        voting = Network(Vote(committee), self.projection)
        return Fit(voting, blind, design, history=trainer.history)

    @classmethod
    def blank(cls, design: Mapping[str, Any], own: OwnModel | None) -> Network:
        return Network(Vote(_committee(design)), Projection())


def _committee(design: Mapping[str, Any]) -> Committee:
    return Committee(design["members"], design["shape"][0], design["hidden"], design["classes"])

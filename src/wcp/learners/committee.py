"""The network for tables and embeddings: a committee, each member blind to one fold.

Together they predict better than one network would, and they cross-fit in a single training.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, cast

import torch
from torch import Tensor

from wcp.fitting import Fit, Learner, Pool
from wcp.learners.job import MAIN_STAGE, Job
from wcp.learners.network import network_of, outputs_for
from wcp.learners.space import Space
from wcp.networks import Committee, Network, OwnModel, Projection, Vote
from wcp.training.batches import View
from wcp.training.recipe import Recipe


@dataclass
class CommitteeLearner(Learner):
    name = "committee"
    job: Job
    recipe: Recipe
    space: Space
    hidden: tuple[int, ...]
    stage: str = MAIN_STAGE
    time_share: float = 1.0

    def fit_folds(self, pool: Pool) -> Fit:
        points, stretch = self.space.points, self.space.stretch
        design = {"shape": points.shape[1:], **outputs_for(pool.target)}
        design |= {"members": len(pool.folds), "hidden": self.hidden}
        data = pool.training_set(points, *(fold.visible for fold in pool.folds))
        if stretch is not None:
            data = replace(data, view=_stretched(data.view, stretch))
        trainer = self.job.trainer(
            self.stage, _committee(design), data, self.recipe, self.time_share
        )
        committee = cast(Committee, self.job.finish(self.stage, trainer))
        if stretch is not None:  # from now on all members take the same points
            committee.weights[0].data *= stretch[..., None]
        voting = _voting(committee, design, self.space.projection)

        @torch.no_grad()
        def blind(fold: int, rows: Tensor) -> Tensor:
            return voting.scores(committee.member(fold, points[rows]))

        return Fit(voting, blind, design, history=trainer.history)

    @classmethod
    def blank(cls, design: Mapping[str, Any], own: OwnModel | None) -> Network:
        return _voting(_committee(design), design, Projection())


def _committee(design: Mapping[str, Any]) -> Committee:
    return Committee(design["members"], design["shape"][0], design["hidden"], design["classes"])


def _voting(committee: Committee, design: Mapping[str, Any], projection: Projection) -> Network:
    return network_of(Vote(committee, design.get("divergence", "kl") == "kl"), design, projection)


def _stretched(view: View, stretch: Tensor) -> View:
    """A batch is the members' batches one after another."""
    on = cache(stretch[:, None].to)
    return lambda rows, kind: view(
        (rows.unflatten(0, (len(stretch), -1)) * on(rows.device)).flatten(0, 1), kind
    )

"""The network for tables and embeddings: a committee, each member blind to one fold.

Together they predict better than one network would, and they cross-fit in a single training.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, cast

import torch
from torch import Tensor

from wcp.ensemble import Fit, Learner, Pool
from wcp.geometry import Projection
from wcp.learners.config import MAIN_STAGE, FitConfig
from wcp.learners.network import network_of, outputs_for
from wcp.learners.space import Space
from wcp.nn import Committee, Network, OwnModel, Vote
from wcp.targets import Target
from wcp.training.batches import View
from wcp.training.recipe import Recipe


@dataclass
class CommitteeLearner(Learner):
    name = "committee"
    config: FitConfig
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
        trainer = self.config.trainer(
            self.stage, _committee(design), data, self.recipe, self.time_share
        )
        committee = cast(Committee, self.config.finish(self.stage, trainer))
        if stretch is not None:  # from now on all members take the same points
            committee.weights[0].data *= stretch[..., None]
        voting = _voting(committee, design, pool.target, self.space.projection)

        @torch.no_grad()
        def predict_fold(fold: int, rows: Tensor) -> Tensor:
            return voting.to_scores(committee.member(fold, points[rows]))

        return Fit(voting, predict_fold, design, history=trainer.history)

    @classmethod
    def blank(cls, design: Mapping[str, Any], target: Target, own: OwnModel | None) -> Network:
        return _voting(_committee(design), design, target, Projection())


def _committee(design: Mapping[str, Any]) -> Committee:
    return Committee(design["members"], design["shape"][0], design["hidden"], design["classes"])


def _voting(
    committee: Committee, design: Mapping[str, Any], target: Target, projection: Projection
) -> Network:
    return network_of(Vote(committee, target.average_votes), design, target, projection)


def _stretched(view: View, stretch: Tensor) -> View:
    """A batch is the members' batches one after another."""
    on = cache(stretch[:, None].to)
    return lambda rows, kind: view(
        (rows.unflatten(0, (len(stretch), -1)) * on(rows.device)).flatten(0, 1), kind
    )

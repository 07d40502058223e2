"""The network for tables and embeddings: a committee, in which each member holds out one fold.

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
from wcp.learners.config import FitConfig
from wcp.learners.network import as_network, probability_floor
from wcp.learners.space import Space
from wcp.learners.stage import MAIN_STAGE
from wcp.nn import Committee, Network, OwnModel, Vote
from wcp.nn.designs import CommitteeDesign
from wcp.targets import LearnerName, Target
from wcp.training.batches import View
from wcp.training.recipe import Recipe


@dataclass
class CommitteeLearner(Learner):
    """Train a committee with these `hidden` layers on the points of `space`."""

    name = LearnerName.COMMITTEE
    config: FitConfig
    recipe: Recipe
    space: Space
    hidden: tuple[int, ...]
    stage_name: str = MAIN_STAGE
    time_share: float = 1.0

    def fit_folds(self, pool: Pool) -> Fit:
        points = self.space.points
        stretch = self.space.stretch
        design = CommitteeDesign(
            shape=tuple(points.shape[1:]),
            classes=len(pool.target.names),
            floor=probability_floor(pool.target),
            members=len(pool.folds),
            hidden=self.hidden,
        )
        data = pool.training_set(points, *(fold.visible for fold in pool.folds))
        if stretch is not None:
            data = replace(data, view=_stretched(data.view, stretch))
        stage = self.config.stage(self.stage_name)
        trainer = stage.trainer(design.build(), data, self.recipe, self.time_share)
        committee = cast(Committee, stage.finish(trainer))
        if stretch is not None:  # From now on all members take the same points.
            committee.weights[0].data *= stretch[..., None]
        network = _voting(committee, design, pool.target, self.space.projection)

        @torch.no_grad()
        def predict_fold(fold: int, rows: Tensor) -> Tensor:
            return network.to_scores(committee.member(fold, points[rows]))

        return Fit(network, predict_fold, design=design.to_json(), history=trainer.history)

    @classmethod
    def blank(cls, design: Mapping[str, Any], target: Target, own: OwnModel | None) -> Network:
        parsed = CommitteeDesign.from_json(design)
        return _voting(parsed.build(), parsed, target, Projection())


def _voting(
    committee: Committee, design: CommitteeDesign, target: Target, projection: Projection
) -> Network:
    return as_network(Vote(committee, target.average_votes), design, target, prepare=projection)


def _stretched(view: View, stretch: Tensor) -> View:
    """Make a view that first gives each member's part of a batch its own fold's metric."""
    stretch_on = cache(stretch[:, None].to)

    def stretched_view(rows: Tensor, kind: str) -> Tensor:
        by_member = rows.unflatten(0, (len(stretch), -1))
        return view((by_member * stretch_on(rows.device)).flatten(0, 1), kind)

    return stretched_view

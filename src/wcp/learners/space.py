"""Where the graph and the committee work: the pool's rows as points."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from wcp.ensemble import Pool
from wcp.geometry import Projection, random_walk
from wcp.learners.metric import Metric
from wcp.training.batches import apply, as_stored


@dataclass
class Space:
    projection: Projection
    points: Tensor
    # [fold, axis]: what makes the points those of that fold's own metric. None if all share them.
    stretch: Tensor | None = None
    _walks: dict[tuple[int, int], tuple[Tensor, Tensor]] = field(default_factory=dict)

    @classmethod
    def of(cls, pool: Pool, projection: Projection) -> "Space":
        return cls(projection, apply(projection, pool.inputs, as_stored, torch.device("cpu")))

    @classmethod
    def learnt(cls, pool: Pool, metric: Metric) -> "Space":
        space = cls.of(pool, metric.of(pool, pool.labeled))
        lengths = [metric.of(pool, fold.visible).matrix.norm(dim=0) for fold in pool.folds]
        space.stretch = torch.stack(lengths) / space.projection.matrix.norm(dim=0)
        return space

    def walk(self, nodes: Tensor, fold: int = 0) -> tuple[Tensor, Tensor]:
        """On the neighbour graph of those rows, which are always the same."""
        key = len(nodes), 0 if self.stretch is None else fold
        if key not in self._walks:
            stretch = 1 if self.stretch is None else self.stretch[fold]
            self._walks[key] = random_walk(self.points[nodes] * stretch)
        return self._walks[key]

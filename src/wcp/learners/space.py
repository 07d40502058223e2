"""Where the graph and the committee work: the pool's rows as points."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from wcp.ensemble import Pool
from wcp.geometry import Projection, random_walk
from wcp.learners.metric import Metric
from wcp.training.batches import apply, as_stored

# These are a random walk's sparse transition matrix and the nodes' degrees.
Graph = tuple[Tensor, Tensor]


@dataclass
class Space:
    """The pool's rows after a projection.

    Attributes
    ----------
    projection : Projection
        It maps inputs to points.
    points : Tensor of shape (rows, axes)
        All the pool's rows.
    stretch : Tensor of shape (folds, axes) or None
        The factors that turn the points into those of a fold's own metric, if it has one.
    """

    projection: Projection
    points: Tensor
    stretch: Tensor | None = None
    _walks: dict[tuple[int, int], Graph] = field(default_factory=dict)

    @classmethod
    def of(cls, pool: Pool, projection: Projection) -> "Space":
        """Make a space that all folds share."""
        return cls(projection, apply(projection, pool.inputs, as_stored, torch.device("cpu")))

    @classmethod
    def learnt(cls, pool: Pool, metric: Metric) -> "Space":
        """Make a space from labels, in which no fold's metric has read its held-out ones."""
        space = cls.of(pool, metric.projection(pool, pool.labeled))
        lengths = [metric.projection(pool, fold.visible).matrix.norm(dim=0) for fold in pool.folds]
        space.stretch = torch.stack(lengths) / space.projection.matrix.norm(dim=0)
        return space

    def walk(self, nodes: Tensor, fold: int = 0) -> Graph:
        """Give the random walk on the neighbour graph of these rows, and keep it.

        Calls with equally many `nodes` must have the same ones.
        """
        key = (len(nodes), 0 if self.stretch is None else fold)
        if key not in self._walks:
            stretch = 1 if self.stretch is None else self.stretch[fold]
            self._walks[key] = random_walk(self.points[nodes] * stretch)
        return self._walks[key]

"""Which rows are near which."""

import warnings

import torch
from torch import Tensor

from wcp.perturb.spaces import highest

_NEIGHBOURS = 8


def nearest_neighbours(rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each row's nearest others and their squared distances, exactly, in no order."""
    half_norms, others = rows.square().sum(1) / 2, rows.T.contiguous()
    found = torch.empty(len(rows), min(count, len(rows) - 1), dtype=torch.long)
    scores = torch.empty(min(128, len(rows)), len(rows))
    for start in range(0, len(rows), len(scores)):
        block = rows[start : start + len(scores)]
        closeness = torch.addmm(half_norms, block, others, beta=-1, out=scores[: len(block)])
        closeness.diagonal(start).fill_(-torch.inf)  # a row is not its own neighbour
        found[start : start + len(block)] = highest(closeness, found.shape[1])
    distances = [(rows - rows[column]).square().sum(1) for column in found.T]
    return found, torch.stack(distances, 1)


def random_walk(points: Tensor) -> tuple[Tensor, Tensor]:
    """A step on the neighbour graph, as a sparse matrix; and the nodes' degrees."""
    neighbours, distances = nearest_neighbours(points, _NEIGHBOURS)
    weights = (-4 * distances / distances.amax(1, keepdim=True).clamp_min(1e-12)).exp().flatten()
    starts = torch.arange(len(points)).repeat_interleave(neighbours.shape[1])
    edges = torch.stack([starts, neighbours.flatten()])
    edges, weights = torch.cat([edges, edges.flip(0)], 1), weights.repeat(2)
    degrees = torch.zeros(len(points)).index_add_(0, edges[0], weights)
    size = (len(points), len(points))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
        walk = torch.sparse_coo_tensor(edges, weights / degrees[edges[0]], size)
        return walk.coalesce().to_sparse_csr(), degrees

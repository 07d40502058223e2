"""Exact nearest neighbours, and the random walk on their graph."""

import warnings

import torch
from torch import Tensor

from wcp.perturb.spaces import top_indices

# So many rows are compared with all the others at once, which bounds the memory.
_BLOCK_ROWS = 128
_GRAPH_NEIGHBOURS = 8
# The edge to a node's farthest neighbour has the weight exp(−4).
_EDGE_DECAY = 4


def nearest_neighbours(rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Find each row's nearest other rows, exactly and in no order.

    Parameters
    ----------
    rows : Tensor of shape (rows, features)
        The points.
    count : int
        How many neighbours to find. If there are fewer other rows, all of them are given.

    Returns
    -------
    indices : Tensor of shape (rows, count)
        The neighbours.
    distances : Tensor of shape (rows, count)
        Their squared Euclidean distances.
    """
    count = min(count, len(rows) - 1)
    block_rows = min(_BLOCK_ROWS, len(rows))
    half_norms = rows.square().sum(dim=1) / 2
    transposed = rows.T.contiguous()
    indices = torch.empty(len(rows), count, dtype=torch.long)
    workspace = torch.empty(block_rows, len(rows))
    for start in range(0, len(rows), block_rows):
        block = rows[start : start + block_rows]
        # The nearest y to x has the highest x·y − |y|²/2.
        closeness = torch.addmm(half_norms, block, transposed, beta=-1, out=workspace[: len(block)])
        closeness.diagonal(start).fill_(-torch.inf)  # A row is not its own neighbour.
        indices[start : start + len(block)] = top_indices(closeness, count)
    distances = [(rows - rows[column]).square().sum(dim=1) for column in indices.T]
    return indices, torch.stack(distances, dim=1)


def random_walk(points: Tensor) -> tuple[Tensor, Tensor]:
    """Build the random walk on the symmetric nearest-neighbour graph of `points`.

    Returns
    -------
    transitions : sparse Tensor of shape (points, points)
        The probability of each step. Each row sums to 1.
    degrees : Tensor of shape (points,)
        The total weight of each node's edges.
    """
    nodes = len(points)
    neighbours, distances = nearest_neighbours(points, _GRAPH_NEIGHBOURS)
    farthest = distances.amax(dim=1, keepdim=True).clamp_min(1e-12)
    weights = (-_EDGE_DECAY * distances / farthest).exp().flatten()
    sources = torch.arange(nodes).repeat_interleave(neighbours.shape[1])
    edges = torch.stack([sources, neighbours.flatten()])

    # Every edge also runs backwards.
    edges = torch.cat([edges, edges.flip(0)], dim=1)
    weights = weights.repeat(2)
    degrees = torch.zeros(nodes).index_add_(0, edges[0], weights)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
        transitions = torch.sparse_coo_tensor(edges, weights / degrees[edges[0]], (nodes, nodes))
        return transitions.coalesce().to_sparse_csr(), degrees

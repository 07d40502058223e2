"""Pseudo-labels for the unlabeled rows, by spreading the labels over their neighbour graph.

This is Poisson learning (Calder et al., 2020), slightly damped: each label is a source of its
own class and a sink of the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.ensemble import Fit, Learner, Pool
from wcp.learners.space import Space
from wcp.targets import LearnerName
from wcp.training.batches import PseudoLabels

_DAMPING = 0.99
_ITERATIONS = 120
# Each node's scores are scaled until the largest has this size.
_INVERSE_TEMPERATURE = 5.0

# The neighbour search is quadratic in the nodes, and is made once for each graph.
_MOST_NODES = 65_536
# The pseudo-labels hold nodes × classes scores for each fold.
_MOST_SCORES = 4_000_000


@dataclass
class GraphLearner(Learner):
    """Score only the graph's nodes: the labeled rows, and the first `unlabeled_nodes` others."""

    name = LearnerName.GRAPH
    space: Space
    unlabeled_nodes: int

    def fit_folds(self, pool: Pool) -> Fit:
        nodes = torch.cat([pool.labeled, pool.unlabeled[: self.unlabeled_nodes]])
        labels = F.one_hot(pool.labels[pool.labeled]) * pool.weights[pool.labeled, None]
        visible = [torch.isin(pool.labeled, fold.visible).nonzero()[:, 0] for fold in pool.folds]
        # Folds that share a graph are spread over it together.
        folds_by_graph = [visible] if self.space.stretch is None else [[each] for each in visible]
        scores = []
        for number, folds in enumerate(folds_by_graph):
            walk, degrees = self.space.walk(nodes, fold=number)
            scores.append(spread_labels(walk, degrees, labels, folds))
        return transductive_fit(nodes, torch.cat(scores), pool)


def transductive_fit(nodes: Tensor, scores: Tensor, pool: Pool) -> Fit:
    """Make a fit without a model, which looks the `nodes` up.

    The nodes start with `pool.labeled`. The `scores` have the shape (folds, nodes, classes), and
    treat all classes as equally common.
    """
    # Any other row gets an index that is out of range, so asking for it fails.
    node_of_row = torch.full((len(pool.inputs),), len(nodes))
    node_of_row[nodes] = torch.arange(len(nodes))
    log_prior = pool.label_shares.log()

    def predict_fold(fold: int, rows: Tensor) -> Tensor:
        return scores[fold, node_of_row[rows]] + log_prior

    unlabeled = slice(len(pool.labeled), None)
    pseudo_labels = PseudoLabels(nodes[unlabeled], scores[:, unlabeled])
    return Fit(model=None, predict_fold=predict_fold, pseudo_labels=pseudo_labels)


def node_limit(classes: int, graphs: int = 1) -> int:
    """Give the number of nodes that each of so many `graphs` can afford."""
    return min(round(_MOST_NODES / graphs**0.75), _MOST_SCORES // classes)


def spread_labels(
    walk: Tensor, degrees: Tensor, labels: Tensor, labeled: Sequence[Tensor]
) -> Tensor:
    """Spread several sets of labels over one graph.

    Parameters
    ----------
    walk, degrees : Tensor
        The graph, as `random_walk` gives it.
    labels : Tensor of shape (labeled nodes, classes)
        The weighted one-hot labels of the first nodes.
    labeled : sequence of Tensor
        For each set, the indices of the nodes whose labels it may read.

    Returns
    -------
    Tensor of shape (sets, nodes, classes)
        The scores.
    """
    sources = torch.zeros(len(degrees), len(labeled), labels.shape[1])
    for number, nodes in enumerate(labeled):
        balanced = labels[nodes] / labels[nodes].sum(dim=0)  # Every class gets the same weight.
        centred = balanced - balanced.mean(dim=1, keepdim=True)
        sources[nodes, number] = centred / degrees[nodes, None]
    sources = sources.flatten(1)
    values = sources
    for _ in range(_ITERATIONS):
        values = torch.addmm(sources, walk, values, alpha=_DAMPING)
    values = values.view(len(degrees), len(labeled), -1).transpose(0, 1)
    largest = values.abs().amax(dim=-1, keepdim=True).clamp_min(1e-30)
    return _INVERSE_TEMPERATURE * values / largest

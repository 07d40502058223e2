"""What the names of the classes say about texts, and through CLIP about photos.

A name lies far from every text, so it only gives a first classification. That is balanced between
the classes and smoothed over the neighbour graph, and the classes' centres then classify again.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.ensemble import Fit, Learner, Pool
from wcp.geometry import Projection, random_walk
from wcp.learners.graph import spread_labels, transductive_fit
from wcp.learners.space import Graph, Space
from wcp.modalities import NameEmbeddings
from wcp.targets import UNLABELED, LearnerName, Target

# The character n-grams have this weight, and the meaning 1.
_CHAR_NGRAM_WEIGHT = 0.45
# Labels must suit their own names this well, as a share of how they suit the nearest name.
_LEAST_AGREEMENT = 0.3

# This is the factor on standardised similarities.
_INVERSE_TEMPERATURE = 3.0
_ROUNDS = 4
# In each of so many hops, a row takes this share of its probabilities from its neighbours.
_HOPS = 10
_SMOOTHING = 0.75
# A name keeps this share in its class's centre, so that the class does not drift away from it.
_NAME_SHARE = 0.3
# In a centre, a label counts for this share of the rows that a class would have at equal shares.
_LABEL_WEIGHT = 0.4
# The graph's scores have this weight, and the centres' 1.
_GRAPH_WEIGHT = 0.8

# Without this slack, balancing would force equal shares.
_BALANCING_SLACK = 0.45
_BALANCING_STEPS = 15
_BALANCING_RATE = 0.7

_MOST_SEEDS_PER_CLASS = 3
_MOST_SEED_CANDIDATES = 20_000


@dataclass
class NamesLearner(Learner):
    """Like `GraphLearner`, score only the graph's nodes, and offer them as pseudo-labels."""

    name = LearnerName.NAMES
    name_embeddings: NameEmbeddings
    space: Space
    unlabeled_nodes: int

    def fit_folds(self, pool: Pool) -> Fit:
        nodes = torch.cat([pool.labeled, pool.unlabeled[: self.unlabeled_nodes]])
        rows, names = _directions(self.name_embeddings, pool.inputs[nodes])
        graph = self.space.walk(nodes)
        by_fold: list[Tensor] = []
        for visible, validation in pool.folds:
            if by_fold and not len(validation):  # Any other fold's scores serve.
                by_fold.append(by_fold[-1])
                continue
            is_known = torch.isin(nodes, visible) & ~pool.is_pseudo_labeled[nodes]
            codes = pool.labels[nodes].where(is_known, UNLABELED)
            probabilities = _class_probabilities(rows, names, graph, codes)
            by_fold.append(probabilities.clamp_min(1e-4).log())
        return transductive_fit(nodes, torch.stack(by_fold), pool)


def names_fit(name_embeddings: NameEmbeddings, inputs: Tensor, codes: Tensor) -> bool:
    """Tell whether the names can be trusted, which they can unless the labels contradict them."""
    known = codes != UNLABELED
    if not known.any():
        return True
    rows, names = _directions(name_embeddings, inputs)
    similarities = rows[known] @ names.T
    similarities = similarities - similarities.mean(dim=1, keepdim=True)
    to_own_name = similarities.gather(1, codes[known, None]).mean()
    to_nearest_name = similarities.amax(dim=1).mean()
    return bool(to_own_name / to_nearest_name > _LEAST_AGREEMENT - 1 / len(similarities))


def seed_labels(
    name_embeddings: NameEmbeddings, inputs: Tensor, codes: Tensor, target: Target
) -> tuple[Tensor, Tensor]:
    """Pick the surest unlabeled rows of each class that has no label. Give them and their codes."""
    order = torch.randperm(len(codes))
    is_labeled = codes[order] != UNLABELED
    candidates = order[~is_labeled][:_MOST_SEED_CANDIDATES]
    nodes = torch.cat([order[is_labeled], candidates])
    labels = codes[nodes]
    rows, names = _directions(name_embeddings, inputs[nodes])
    graph = random_walk(Projection.fit(rows)(rows))
    # The similarity to the name decides among the many rows that are all but certain.
    merit = _class_probabilities(rows, names, graph, labels) + rows @ names.T
    merit[labels != UNLABELED] = -torch.inf

    missing = [code for code in range(len(target.names)) if not (labels == code).any()]
    # Beyond one for each class, the seeds take at most a quarter of the candidates.
    seeds_per_class = max(1, min(_MOST_SEEDS_PER_CLASS, len(candidates) // (4 * len(missing))))
    seed_codes = missing * seeds_per_class
    picks = []
    for code in seed_codes:
        pick = int(merit[:, code].argmax())
        merit[pick] = -torch.inf
        picks.append(pick)
    return nodes[picks], torch.tensor(seed_codes)


def _directions(name_embeddings: NameEmbeddings, inputs: Tensor) -> tuple[Tensor, Tensor]:
    """Give unit vectors for the rows and for the names, each from the centre of their own kind."""
    parts = [part for part in name_embeddings if part is not None]
    rows = _joined([inputs[:, part.block] for part in parts])
    names = _joined([part.vectors for part in parts])
    return rows, names


def _joined(parts: Sequence[Tensor]) -> Tensor:
    """Put the meaning and any character n-grams side by side."""
    units = [
        F.normalize(part - part.mean(dim=0), dim=1) * weight
        for part, weight in zip(parts, (1.0, _CHAR_NGRAM_WEIGHT), strict=False)
    ]
    return F.normalize(torch.cat(units, dim=1), dim=1)


def _class_probabilities(rows: Tensor, names: Tensor, graph: Graph, codes: Tensor) -> Tensor:
    """Give the rows' class probabilities, from the names and from any labels in `codes`."""
    names = _standardised(names, rows)
    by_centres = _classify_by_centres(rows, names, graph, codes)
    by_graph = _spread_from_names(rows, names, graph, codes)
    return _balanced(_GRAPH_WEIGHT * by_graph + by_centres.clamp_min(1e-3).log())


def _classify_by_centres(rows: Tensor, names: Tensor, graph: Graph, codes: Tensor) -> Tensor:
    """Give probabilities, as in k-means, with centres that start at the names."""
    walk, _ = graph
    known = codes != UNLABELED
    labels = F.one_hot(codes[known], len(names)).float()
    label_sums = _label_weight(rows, names) * labels.T @ rows[known]
    # A class's third label halves the share of its name.
    name_shares = _NAME_SHARE / (1 + labels.sum(dim=0)[:, None] / 3)
    centres = names
    for _ in range(_ROUNDS):
        unsmoothed = _balanced(_INVERSE_TEMPERATURE * rows @ centres.T)
        probabilities = unsmoothed
        for _ in range(_HOPS):
            probabilities = torch.addmm(
                unsmoothed, walk, probabilities, beta=1 - _SMOOTHING, alpha=_SMOOTHING
            )
            probabilities[known] = labels
        means = F.normalize(probabilities.T @ rows + label_sums, dim=1)
        centres = _standardised(means, rows).lerp(names, name_shares)
    return probabilities


def _spread_from_names(rows: Tensor, names: Tensor, graph: Graph, codes: Tensor) -> Tensor:
    """Give scores that follow the clusters, by spreading from the rows that suit a name best."""
    walk, degrees = graph
    known = codes != UNLABELED
    similarities = rows @ names.T
    merit = similarities + (_INVERSE_TEMPERATURE * similarities).log_softmax(dim=1)
    # Each name gets a third of the rows that a class would have at equal shares.
    best = merit.topk(max(1, round(len(rows) / len(names) / 3)), dim=0).indices
    sources = torch.zeros_like(similarities).scatter_(0, best, 1)
    sources[known] = _label_weight(rows, names) * F.one_hot(codes[known], len(names)).float()
    (scores,) = spread_labels(walk, degrees, sources + 1e-6, labeled=[torch.arange(len(rows))])
    return scores


def _label_weight(rows: Tensor, names: Tensor) -> float:
    class_size = len(rows) / len(names)
    return max(1, _LABEL_WEIGHT * class_size)


def _standardised(centres: Tensor, rows: Tensor) -> Tensor:
    """Scale `centres` so that their products with `rows` have a standard deviation of 1."""
    return centres / (rows @ centres.T).std().clamp_min(1e-9)


def _balanced(scores: Tensor) -> Tensor:
    """Give probabilities whose class shares are nearer to equal."""
    classes = scores.shape[1]
    # Among many classes, none is likely to dominate.
    strength = 1 - min(_BALANCING_SLACK, 3 / classes)
    bias = torch.zeros(classes)
    for _ in range(_BALANCING_STEPS):
        shares = (scores + bias).softmax(dim=1).mean(dim=0)
        excess = (classes * shares).clamp_min(1e-9).log()
        bias -= _BALANCING_RATE * (strength * excess + (1 - strength) * bias)
    return (scores + bias).softmax(dim=1)

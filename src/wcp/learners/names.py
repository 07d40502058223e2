"""What the names of the classes say about texts, and through CLIP about photos.

A name lies far from every text, so it only gives first guesses. These are evened out between the
classes and smoothed over the neighbour graph, and the classes' centres then guess again.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.ensemble import Fit, Learner, Pool
from wcp.geometry import Projection, random_walk
from wcp.learners.graph import answering_for, spread_labels
from wcp.learners.space import Space
from wcp.modalities import NameEmbeddings
from wcp.targets import UNLABELED, Target

Graph = tuple[Tensor, Tensor]  # as `random_walk` gives it

_SHARPNESS, _SLACK, _SECOND = 3.0, 0.45, 0.8  # no slack would force equal shares
_SMOOTHING, _HOPS = 0.75, 10
_ROUNDS, _NAME_SHARE = 3, 0.3  # the latter keeps a class from drifting off its name
_SPELLING = 0.45  # beside the meaning
_LABEL_WORTH = 0.4  # in a class's centre, as a share of the rows that it would have at even shares
_LEAST_FIT = 0.3  # of labels to their own names, beside each row's to the name that suits it best
_STAND_INS, _MOST_NODES = 3, 20_000


def names_fit(named: NameEmbeddings, inputs: Tensor, codes: Tensor) -> bool:
    """Whether the labels do not speak against the names."""
    if not (known := codes >= 0).any():
        return True
    rows, names = directions(named, inputs)
    fits = rows[known] @ names.T
    fits = fits - fits.mean(1, keepdim=True)
    own = fits.gather(1, codes[known, None]).mean()
    return bool(own / fits.amax(1).mean() > _LEAST_FIT - 1 / len(fits))


@dataclass
class NamesLearner(Learner):
    """Like the graph, it answers only for its nodes, and passes what it finds on as guesses."""

    name = "names"
    named: NameEmbeddings
    space: Space
    unlabeled_nodes: int

    def fit_folds(self, pool: Pool) -> Fit:
        unlabeled = pool.unlabeled[: self.unlabeled_nodes]
        nodes = torch.cat([pool.labeled, unlabeled])
        about = *directions(self.named, pool.inputs[nodes]), self.space.walk(nodes)
        by_fold: list[Tensor] = []
        for visible, validation in pool.folds:
            seen = torch.isin(nodes, visible) & ~pool.is_pseudo_labeled[nodes]
            if len(validation) or not by_fold:
                chances = guess(*about, pool.labels[nodes].where(seen, UNLABELED))
            by_fold.append(chances.clamp_min(1e-4).log())
        return answering_for(nodes, torch.stack(by_fold), pool)


def seed_labels(
    named: NameEmbeddings, inputs: Tensor, codes: Tensor, target: Target
) -> tuple[Tensor, Tensor]:
    """For each class that has no label, the unlabeled rows that are surest to be of it."""
    blank = torch.randperm(len(codes))
    nodes = torch.cat([blank[codes[blank] >= 0], blank[codes[blank] < 0][:_MOST_NODES]])
    (rows, names), labels = directions(named, inputs[nodes]), codes[nodes]
    chances = guess(rows, names, random_walk(Projection.fit(rows)(rows)), labels)
    chances += rows @ names.T  # among the many that are all but certain
    chances[labels >= 0] = -9
    missing = [code for code in range(len(target.names)) if not (labels == code).any()]
    turns = max(1, min(_STAND_INS, int((labels < 0).sum()) // (4 * len(missing))))
    picks = []
    for code in missing * turns:
        picks.append(int(chances[:, code].argmax()))
        chances[picks[-1]] = -9
    return nodes[picks], torch.tensor(missing * turns)


def guess(rows: Tensor, names: Tensor, graph: Graph, codes: Tensor) -> Tensor:
    """Each row's chances."""
    known, weight = codes >= 0, names / (rows @ names.T).std().clamp_min(1e-9)
    labels, anchor = F.one_hot(codes[known], len(names)).float(), weight
    size, trust = len(rows) / len(names), _NAME_SHARE / (1 + labels.sum(0)[:, None] / 3)
    for _ in range(_ROUNDS + 1):
        chances = own = _evened(_SHARPNESS * rows @ weight.T)
        for _ in range(_HOPS):
            chances = torch.addmm(own, graph[0], chances, beta=1 - _SMOOTHING, alpha=_SMOOTHING)
            chances[known] = labels
        centres = F.normalize(
            chances.T @ rows + max(1, _LABEL_WORTH * size) * labels.T @ rows[known]
        )
        weight = (centres / (rows @ centres.T).std().clamp_min(1e-9)).lerp(anchor, trust)

    # A second opinion, which follows the clusters: spreading from the rows that suit a name best.
    fits = rows @ anchor.T
    best = (fits + (3 * fits).log_softmax(1)).topk(max(1, round(size / 3)), 0).indices
    sources = torch.zeros_like(fits).scatter_(0, best, 1)
    sources[known] = max(1, _LABEL_WORTH * size) * labels
    spread = spread_labels(*graph, sources + 1e-6, [torch.arange(len(rows))])[0]
    return _evened(_SECOND * spread + chances.clamp_min(1e-3).log())


def _evened(scores: Tensor) -> Tensor:
    """Chances whose shares are nearer to equal. Among many classes, none is likely to dominate."""
    bias, evening = torch.zeros(scores.shape[1]), 1 - min(_SLACK, 3 / scores.shape[1])
    for _ in range(15):
        excess = (len(bias) * (scores + bias).softmax(1).mean(0)).clamp_min(1e-9).log()
        bias -= 0.7 * (evening * excess + (1 - evening) * bias)
    return (scores + bias).softmax(1)


def directions(named: NameEmbeddings, inputs: Tensor) -> tuple[Tensor, Tensor]:
    """Of rows and of names, each from the centre of their own kind."""

    def joined(*parts: Tensor) -> Tensor:
        units = (F.normalize(part - part.mean(0)) * _SPELLING**n for n, part in enumerate(parts))
        return F.normalize(torch.cat(list(units), 1))

    parts = [part for part in named if part is not None]
    return joined(*(inputs[:, part.block] for part in parts)), joined(
        *(part.vectors for part in parts)
    )

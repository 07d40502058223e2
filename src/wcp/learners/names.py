"""What the names of the classes say about texts, and through CLIP about photos.

A name lies far from every text, so it only gives first guesses. These are evened out between the
classes and smoothed over the neighbour graph, and the classes' centres then guess again.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.fitting import Fit, Learner, Pool
from wcp.learners.graph import spread_labels
from wcp.learners.linear import Linear
from wcp.learners.space import Space
from wcp.modalities import Named
from wcp.networks import Projection, random_walk
from wcp.targets import UNLABELED, Target
from wcp.training.batches import Hints

Graph = tuple[Tensor, Tensor]  # as `random_walk` gives it

_SHARPNESS, _SLACK, _SECOND = 3.0, 0.45, 0.8  # no slack would force equal shares
_SMOOTHING, _HOPS = 0.75, 10
_ROUNDS, _NAME_SHARE = 3, 0.3  # the latter keeps a class from drifting off its name
_LABEL_WORTH = 0.1  # in a class's centre, as a share of the rows that it would have at even shares
_LEAST_FIT = 0.3  # of labels to their own names, beside each row's to the name that suits it best
_STAND_INS, _MOST_NODES = 3, 20_000


def names_fit(named: Named, pool: Pool) -> bool:
    """Whether the labels do not speak against the names."""
    rows = torch.cat([pool.labeled, pool.unlabeled[:2000]])
    fits = _directions(named.features(pool.inputs[rows])) @ _directions(named.vectors).T
    fits = (fits - fits.mean(0))[: len(pool.labeled)]
    fits = fits - fits.mean(1, keepdim=True)
    own = fits.gather(1, pool.labels[pool.labeled, None]).mean()
    return bool(own / fits.amax(1).mean() > _LEAST_FIT - 1 / len(fits))


@dataclass
class NamesLearner(Learner):
    name, model = "names", Linear
    named: Named
    space: Space
    unlabeled_nodes: int

    def fit_folds(self, pool: Pool) -> Fit:
        unlabeled = pool.unlabeled[: self.unlabeled_nodes]
        nodes = torch.cat([pool.labeled, unlabeled])
        features, walk = self.named.features(pool.inputs[nodes]), self.space.walk(nodes)
        rows, names, models, guesses = (
            _directions(features),
            _directions(self.named.vectors),
            [],
            [],
        )
        length = (features - features.mean(0)).norm(dim=1).mean().clamp_min(1e-9)
        for visible in (*(fold.visible for fold in pool.folds), pool.labeled):
            seen = torch.isin(nodes, visible) & ~pool.stand_in[nodes]
            found, weight = _guess(rows, names, walk, pool.labels[nodes].where(seen, UNLABELED))
            tensors = {"weight": weight / length / 2, "bias": pool.given_mix.log()}
            models.append(Linear(centre=features.mean(0), **tensors).after(self.named.start))
            guesses.append(found.clamp_min(1e-6).log())
        hints = Hints(unlabeled, torch.stack(guesses[:-1])[:, len(pool.labeled) :])
        return Fit(models[-1], lambda fold, rows: pool.scores(models[fold], rows), guesses=hints)


def stand_ins(named: Named, inputs: Tensor, codes: Tensor, target: Target) -> tuple[Tensor, Tensor]:
    """For each class that has no label, the unlabeled rows that are surest to be of it."""
    blank = torch.randperm(len(codes))
    nodes = torch.cat([blank[codes[blank] >= 0], blank[codes[blank] < 0][:_MOST_NODES]])
    features, labels = named.features(inputs[nodes]), codes[nodes]
    walk = random_walk(Projection.fit(features)(features))
    chances = _guess(_directions(features), _directions(named.vectors), walk, labels)[0]
    chances[labels >= 0] = -1
    missing = [code for code in range(len(target.names)) if not (labels == code).any()]
    turns = max(1, min(_STAND_INS, int((labels < 0).sum()) // (4 * len(missing))))
    rows = []
    for code in missing * turns:
        rows.append(int(chances[:, code].argmax()))
        chances[rows[-1]] = -1
    return nodes[rows], torch.tensor(missing * turns)


def _guess(rows: Tensor, names: Tensor, graph: Graph, codes: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's chances; and each class's direction, whose products with rows are scores."""
    known, weight = codes >= 0, names / (rows @ names.T).std().clamp_min(1e-9)
    labels, anchor = F.one_hot(codes[known], len(names)).float(), weight
    size = len(rows) / len(names)
    for _ in range(_ROUNDS + 1):
        chances = own = _evened(_SHARPNESS * rows @ weight.T)
        for _ in range(_HOPS):
            chances = torch.addmm(own, graph[0], chances, beta=1 - _SMOOTHING, alpha=_SMOOTHING)
            chances[known] = labels
        centres = F.normalize(
            chances.T @ rows + max(1, _LABEL_WORTH * size) * labels.T @ rows[known]
        )
        weight = (centres / (rows @ centres.T).std().clamp_min(1e-9)).lerp(anchor, _NAME_SHARE)

    # A second opinion, which follows the clusters: spreading from the rows that suit a name best.
    fits = rows @ anchor.T
    best = (fits + (3 * fits).log_softmax(1)).topk(max(1, round(size / 3)), 0).indices
    sources = torch.zeros_like(fits).scatter_(0, best, 1)
    sources[known] = max(1, _LABEL_WORTH * size) * labels
    spread = spread_labels(*graph, sources + 1e-6, [torch.arange(len(rows))])[0]
    return _evened(_SECOND * spread + chances.clamp_min(1e-3).log()), _SHARPNESS * weight


def _evened(scores: Tensor) -> Tensor:
    """Chances whose shares are nearer to equal. Among many classes, none is likely to dominate."""
    bias, evening = torch.zeros(scores.shape[1]), 1 - min(_SLACK, 3 / scores.shape[1])
    for _ in range(15):
        excess = (len(bias) * (scores + bias).softmax(1).mean(0)).clamp_min(1e-9).log()
        bias -= 0.7 * (evening * excess + (1 - evening) * bias)
    return (scores + bias).softmax(1)


def _directions(vectors: Tensor) -> Tensor:
    return F.normalize(vectors - vectors.mean(0))

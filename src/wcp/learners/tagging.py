"""Tags from a ridge regression on all features, and from each tag's likeness to the text.

A few weights, which all tags share, make log-odds of the two. So a tag that has one label or none
is still found by its name.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.ensemble import Learner, Pool
from wcp.learners.linear import Linear, ridge
from wcp.modalities import NameEmbeddings

# The weights that are expected of the ridge, a constant, and the names' meaning and spelling.
_EXPECTED, _WIDTHS = torch.tensor([[10.0, -4.5, 0.6, 0.5], [4, 2, 0.5, 0.5]]).double()
_SURVEYED, _NEWTON_STEPS, _STAND_INS = 2000, 12, 3
_CLEARLY = 4.0  # deviations of likeness, in meaning and spelling together, that mark a stand-in


def likenesses(named: NameEmbeddings, sample: Tensor) -> list[Linear]:
    """Of a row to each name, in deviations from the `sample`: in meaning, and in spelling."""
    meaning = named.meaning.vectors
    meaning = F.normalize(meaning - meaning.mean(0) * (len(meaning) > 2))
    weights = []
    for part in filter(None, named._replace(meaning=named.meaning._replace(vectors=meaning))):
        weights.append(torch.zeros(len(meaning), sample.shape[1]))
        weights[-1][:, part.block] = part.vectors
    scaled = (w / (sample @ w.T).std(0, correction=0).clamp_min(1e-6)[:, None] for w in weights)
    return [Linear(centre=sample.mean(0), weight=w, bias=torch.zeros(len(w))) for w in scaled]


def seed_labels(named: NameEmbeddings, inputs: Tensor) -> tuple[Tensor, Tensor]:
    """Where no row has a label: those that are most like each tag's name, with their tags."""
    rows = torch.randperm(len(inputs))[: 10 * _SURVEYED]
    parts = [part(inputs[rows]) for part in likenesses(named, inputs[rows])]
    alike = 1.5 * parts[0] + 0.5 * parts[-1]
    best = alike.topk(max(1, min(_STAND_INS, len(rows) // 10)), 0).indices
    tags = (alike > _CLEARLY).scatter(0, best, True).float()
    return rows[best.unique()], tags[best.unique()]


@dataclass
class TaggingLearner(Learner):
    name, model = "tagging", Linear
    named: NameEmbeddings | None

    def fit(self, pool: Pool, visible: Tensor) -> Linear:
        rows, labels, weights = pool.examples(visible, 1500)
        model, left_out = ridge(rows, labels, weights)
        sample = pool.inputs[torch.cat([pool.labeled, pool.unlabeled])[:_SURVEYED]]
        names = [] if self.named is None else likenesses(self.named, sample)
        signs = [left_out, torch.ones_like(labels), *(part(rows) for part in names)]
        slope, constant, *others = _logistic(torch.stack(signs, -1).flatten(0, 1), labels.flatten())
        weight, bias = slope * model.weight, slope * model.bias + constant
        for factor, part in zip(others, names, strict=True):
            weight, bias = (
                weight + factor * part.weight,
                bias + factor * part(model.centre[None])[0],
            )
        return Linear(centre=model.centre, weight=weight, bias=bias)


def _logistic(signs: Tensor, truth: Tensor) -> Tensor:
    signs, expected = signs.double(), _EXPECTED[: signs.shape[1]]
    weights, stiffness = expected.clone(), _WIDTHS[: len(expected)] ** -2
    for _ in range(_NEWTON_STEPS):
        chances = (signs @ weights).sigmoid()
        slope = (truth - chances) @ signs - stiffness * (weights - expected)
        curvature = (signs.T * (chances * (1 - chances)).clamp_min(2e-3)) @ signs + stiffness.diag()
        step = torch.linalg.solve(curvature, slope)
        weights += step / step.abs().max().clamp_min(2) * 2
    return weights.float()

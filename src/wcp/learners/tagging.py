"""Tags from a ridge regression on all features, and from each tag's similarity to the text.

A logistic regression, whose few weights all tags share, makes log-odds of the two. So a tag that
has one label or none is still found by its name.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.ensemble import Learner, Pool
from wcp.learners.linear import MOST_RIDGE_ROWS, Linear, fit_ridge
from wcp.modalities import NameEmbeddings, NameFeatures
from wcp.targets import LearnerName

# This is a Gaussian prior on the weights of the ridge regression, a constant, and the similarities
# in meaning and in character n-grams.
_PRIOR_MEAN = torch.tensor([10.0, -4.5, 0.6, 0.5]).double()
_PRIOR_WIDTHS = torch.tensor([4.0, 2.0, 0.5, 0.5]).double()
_NEWTON_STEPS = 12
# Far from the optimum a Newton step overshoots, so no weight moves further than this.
_LONGEST_STEP = 2
# The similarities are standardised on so many rows.
_SAMPLE_SIZE = 2000

_MOST_SEEDS_PER_TAG = 3
_MOST_SEED_CANDIDATES = 20_000
# A seed also gets each other tag whose similarity, by meaning and letters together, is this high.
_CLEAR_SIMILARITY = 4.0


@dataclass
class TaggingLearner(Learner):
    """Fit a ridge regression, and calibrate it together with the tags' names, if there are any."""

    name = LearnerName.TAGGING
    model = Linear
    name_embeddings: NameEmbeddings | None

    def fit(self, pool: Pool, visible: Tensor) -> Linear:
        rows, labels, weights = pool.examples(visible, MOST_RIDGE_ROWS)
        ridge, solution = fit_ridge(rows, labels, weights)
        similarities = []
        if self.name_embeddings is not None:
            sampled = torch.cat([pool.labeled, pool.unlabeled])[:_SAMPLE_SIZE]
            similarities = _name_similarities(self.name_embeddings, pool.inputs[sampled])

        # On its own training rows the ridge regression would seem far better than it is.
        left_out = labels - solution.leave_one_out_residuals().float()
        predictors = [left_out, torch.ones_like(labels), *(each(rows) for each in similarities)]
        features = torch.stack(predictors, dim=-1).flatten(0, 1)
        slope, constant, *name_weights = _logistic_regression(features, labels.flatten())

        # All the parts are linear, so they add up to one linear model.
        weight = slope * ridge.weight
        bias = slope * ridge.bias + constant
        for name_weight, similarity in zip(name_weights, similarities, strict=True):
            weight = weight + name_weight * similarity.weight
            bias = bias + name_weight * similarity(ridge.centre[None])[0]
        return Linear(centre=ridge.centre, weight=weight, bias=bias)


def seed_labels(name_embeddings: NameEmbeddings, inputs: Tensor) -> tuple[Tensor, Tensor]:
    """Pick the rows that are most like each tag's name. Give them and their codes."""
    rows = torch.randperm(len(inputs))[:_MOST_SEED_CANDIDATES]
    sample = inputs[rows]
    parts = [similarity(sample) for similarity in _name_similarities(name_embeddings, sample)]
    # Photos have no character n-grams, and their meaning then takes both weights.
    similarities = 1.5 * parts[0] + 0.5 * parts[-1]
    seeds_per_tag = max(1, min(_MOST_SEEDS_PER_TAG, len(rows) // 10))
    best = similarities.topk(seeds_per_tag, dim=0).indices
    tags = (similarities > _CLEAR_SIMILARITY).scatter(0, best, value=True).float()
    seeds = best.unique()
    return rows[seeds], tags[seeds]


def _name_similarities(name_embeddings: NameEmbeddings, sample: Tensor) -> list[Linear]:
    """Make the model of a row's similarity to each name by meaning, and then any by letters."""
    meaning = name_embeddings.meaning.vectors
    if len(meaning) > 2:  # Centred, two names would only be each other's opposite.
        meaning = meaning - meaning.mean(dim=0)
    parts = [name_embeddings.meaning._replace(vectors=F.normalize(meaning, dim=1))]
    if name_embeddings.char_ngrams is not None:
        parts.append(name_embeddings.char_ngrams)
    return [_similarity(part, sample) for part in parts]


def _similarity(names: NameFeatures, sample: Tensor) -> Linear:
    """Make a model whose outputs are z-scores among the rows of `sample`."""
    weight = torch.zeros(len(names.vectors), sample.shape[1])
    weight[:, names.block] = names.vectors
    deviations = (sample @ weight.T).std(dim=0, correction=0).clamp_min(1e-6)
    return Linear(
        centre=sample.mean(dim=0),
        weight=weight / deviations[:, None],
        bias=torch.zeros(len(weight)),
    )


def _logistic_regression(features: Tensor, labels: Tensor) -> Tensor:
    """Find the most probable weights under the prior, by Newton's method."""
    features = features.double()
    prior_mean = _PRIOR_MEAN[: features.shape[1]]
    prior_precision = _PRIOR_WIDTHS[: features.shape[1]] ** -2
    weights = prior_mean.clone()
    for _ in range(_NEWTON_STEPS):
        probabilities = (features @ weights).sigmoid()
        gradient = (labels - probabilities) @ features - prior_precision * (weights - prior_mean)
        variances = (probabilities * (1 - probabilities)).clamp_min(2e-3)
        hessian = (features.T * variances) @ features + prior_precision.diag()
        step = torch.linalg.solve(hessian, gradient)
        weights += step / step.abs().max().clamp_min(_LONGEST_STEP) * _LONGEST_STEP
    return weights.float()

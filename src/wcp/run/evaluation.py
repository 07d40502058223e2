"""A run against known labels, and which learners and columns it leans on."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from wcp.data.examples import Examples
from wcp.nn import copy_on
from wcp.run.model import Run
from wcp.targets import Metrics
from wcp.training.batches import apply

# Each column is shuffled in so many rows.
_MOST_ROWS = 500
_FEWEST_ROWS = 50
# All the columns together get so many predictions.
_MOST_PREDICTIONS = 20_000


def evaluate(run: Run, examples: Examples, labels: Any, mark: Any, device: torch.device) -> Metrics:
    """Score the rows whose `labels` are neither blank nor `mark`."""
    inputs, readable = run.modality.encode(examples, device)
    predictions = run.assess_inputs(inputs, device).at(readable, len(examples)).predictions
    metrics = run.target.evaluate(predictions, labels, mark)
    return metrics | {"learners": learners(run), "columns": columns(run, inputs, device)}


def learners(run: Run) -> list[dict[str, Any]]:
    """Give each learner's error on the held-out labels and its share of the blend, best first."""
    shares = dict(zip(run.blend.experts, run.blend.weights / run.blend.weights.sum(), strict=True))
    errors = run.evidence.learner_errors
    return [
        {"learner": name, "held_out_error": errors[name], "share": float(shares.get(name, 0))}
        for name in sorted(errors, key=lambda name: errors[name])
    ]


def columns(run: Run, inputs: Tensor, device: torch.device) -> list[dict[str, Any]]:
    """Give the share of the decisions that shuffling a column changes, where it changes any."""
    features_by_column = run.modality.features_by_column(inputs.shape[1])
    if len(features_by_column) < 2:
        return []
    size = min(_MOST_ROWS, _MOST_PREDICTIONS // len(features_by_column))
    if size < _FEWEST_ROWS:  # Among hundreds of columns, no single one matters.
        return []
    order = np.random.default_rng(0).permutation(len(inputs))
    sample = inputs[torch.from_numpy(order[:size])]
    blend = copy_on(device, run.blend)
    original_scores = apply(blend.scores, sample, run.modality.view(), device)

    changed = {}
    for name, features in features_by_column.items():
        shuffled = sample.clone()
        shuffled[:, features] = sample[:, features].roll(1, dims=0)
        scores = apply(blend.scores, shuffled, run.modality.view(), device)
        changed[name] = float(run.target.disagreement(scores, original_scores).mean())
    ranked = sorted(changed, key=lambda name: -changed[name])
    return [{"column": name, "changed": changed[name]} for name in ranked if changed[name]]

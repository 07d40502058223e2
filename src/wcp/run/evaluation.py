"""A run against known labels, and which columns it leans on."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from wcp.data.examples import Examples
from wcp.nn import copy_on
from wcp.run.model import Run
from wcp.targets import Metrics
from wcp.training.batches import apply

_MOST_ROWS, _FEWEST_ROWS, _PREDICTIONS = 500, 50, 20_000  # for each column, and for all together


def evaluate(run: Run, examples: Examples, labels: Any, mark: Any, device: torch.device) -> Metrics:
    inputs, rows = run.modality.encode(examples, device)
    predictions = run.assess(inputs, device).at(rows, len(examples)).predictions
    scores = run.target.evaluate(predictions, labels, mark)
    return scores | {"learners": learners(run), "columns": columns(run, inputs, device)}


def learners(run: Run) -> list[dict[str, Any]]:
    """Each learner's error on the held-out labels, and its share of the blend."""
    shares = dict(zip(run.blend.experts, run.blend.weights / run.blend.weights.sum(), strict=True))
    return [
        {"learner": name, "held_out_error": error, "share": float(shares.get(name, 0))}
        for name, error in sorted(run.evidence.learner_errors.items(), key=lambda item: item[1])
    ]


def columns(run: Run, inputs: Tensor, device: torch.device) -> list[dict[str, Any]]:
    """The share of the answers that change when a column is shuffled, for those where any do."""
    features = run.modality.features_by_column(inputs.shape[1])
    size = min(_MOST_ROWS, _PREDICTIONS // max(1, len(features)))
    if len(features) < 2 or size < _FEWEST_ROWS:  # among hundreds of columns, no one matters
        return []
    order = np.random.default_rng(0).permutation(len(inputs))
    sample = inputs[torch.from_numpy(order[:size])]

    blend = copy_on(device, run.blend)

    def scores(shuffled: list[int]) -> Tensor:
        rows = sample.clone()
        rows[:, shuffled] = sample[:, shuffled].roll(1, 0)
        return apply(blend.scores, rows, run.modality.view(), device)

    before = scores([])
    changed = {
        n: float(run.target.disagreement(scores(f), before).mean()) for n, f in features.items()
    }
    ranked = sorted(changed.items(), key=lambda item: -item[1])
    return [{"column": name, "changed": share} for name, share in ranked if share]

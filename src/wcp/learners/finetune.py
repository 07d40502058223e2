"""Fine-tuning an encoder, from the frozen model's head and its guesses for the pool."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from wcp.ensemble import Fit, Learner, Pool
from wcp.learners.config import FitConfig
from wcp.learners.linear import Linear
from wcp.learners.network import network_of
from wcp.nn import build_network, copy_on
from wcp.training.recipe import Recipe

_GUESSES = 0.5  # their weight in the head, all together, beside the labels'


@dataclass
class FineTuningLearner(Learner):
    """It is trained once for each fold, as a fifth of a few labels could not tell if it helps."""

    name = "network"
    config: FitConfig
    design: dict[str, Any]
    recipe: Recipe
    vectors: Tensor  # the frozen encoder's, by row

    def fit_folds(self, pool: Pool) -> Fit:
        trainings = 1 + sum(len(fold.validation) > 0 for fold in pool.folds)

        def predict_fold(fold: int, rows: Tensor) -> Tensor:
            share, device = 1 / max(1, trainings - 1 - fold), self.config.runtime.device
            tuned = self._tuned(pool, fold, share)[0] if len(pool.folds[fold].validation) else model
            return pool.scores(copy_on(device, tuned), rows, device)

        model, history = self._tuned(pool, None, 1 / trainings)
        return Fit(model, predict_fold, dict(self.design), history=history)

    def _tuned(self, pool: Pool, fold: int | None, time_share: float) -> tuple[nn.Module, list]:
        visible = pool.labeled if fold is None else pool.folds[fold].visible
        rows = pool.some(visible, 5000)
        labels, weights = pool.labels[rows], pool.weights[rows]
        if pool.pseudo_labels is not None:
            guesses = pool.pseudo_labels.probabilities
            guesses = guesses.mean(0) if fold is None else guesses[min(fold, len(guesses) - 1)]
            guessed = pool.target.codes_for(guesses)
            light = torch.full((len(guessed),), _GUESSES * len(rows) / len(guessed))
            rows, labels = torch.cat([rows, pool.pseudo_labels.rows]), torch.cat([labels, guessed])
            weights = torch.cat([weights, light])
        head = Linear.fit(self.vectors[rows], labels, weights, pool.target)
        model, bias = build_network(self.design), head.bias - head.weight @ head.centre
        model.get_submodule("1").load_state_dict({"weight": head.weight, "bias": bias})
        for table in (part for part in model.modules() if isinstance(part, nn.Embedding)):
            table.requires_grad_(False)  # half of the weights, of which a few labels reach few
        stage = "fine-tuning" + ("" if fold is None else f"-fold-{fold + 1}")
        data = replace(pool, pseudo_labels=None).training_set(pool.inputs, visible)
        trainer = self.config.trainer(stage, model, data, self.recipe, time_share)
        return network_of(
            self.config.finish(stage, trainer), self.design, pool.target
        ), trainer.history

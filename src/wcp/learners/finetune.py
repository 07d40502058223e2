"""Fine-tuning an encoder, from a head that was fitted to the frozen model's pseudo-labels."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from wcp.ensemble import Fit, Learner, Pool
from wcp.learners.config import FitConfig
from wcp.learners.linear import Linear
from wcp.learners.network import as_network
from wcp.nn import Network, copy_on
from wcp.nn.designs import NetworkDesign
from wcp.targets import LearnerName
from wcp.training.recipe import Recipe

# In the head, all the pseudo-labels together have this weight, and all the labels 1.
_PSEUDO_LABEL_WEIGHT = 0.5


@dataclass
class FineTuningLearner(Learner):
    """Train once for each fold, since a fifth of a few labels could not tell whether it helps.

    Attributes
    ----------
    vectors : Tensor of shape (rows, width)
        The frozen encoder's output for the labeled and the pseudo-labeled rows.
    """

    name = LearnerName.NETWORK
    config: FitConfig
    design: NetworkDesign
    recipe: Recipe
    vectors: Tensor

    def fit_folds(self, pool: Pool) -> Fit:
        scored_folds = len([fold for fold in pool.folds if len(fold.validation)])
        model, history = self._train(pool, fold=None, time_share=1 / (1 + scored_folds))
        device = self.config.runtime.device

        def predict_fold(fold: int, rows: Tensor) -> Tensor:
            fold_model = model
            if len(pool.folds[fold].validation):
                # The folds that are still to come share the time that is left.
                fold_model, _ = self._train(pool, fold, time_share=1 / max(1, scored_folds - fold))
            return pool.scores(copy_on(device, fold_model), rows, device)

        return Fit(model, predict_fold, design=self.design.to_json(), history=history)

    def _train(
        self, pool: Pool, fold: int | None, time_share: float
    ) -> tuple[Network, list[dict[str, float]]]:
        """Fine-tune without one fold's labels, or with all. Give the network and its history."""
        visible = pool.labeled if fold is None else pool.folds[fold].visible
        model = self._initial_model(self._fit_head(pool, visible, fold))
        data = replace(pool, pseudo_labels=None).training_set(pool.inputs, visible)
        stage = self.config.stage("fine-tuning" if fold is None else f"fine-tuning-fold-{fold + 1}")
        trainer = stage.trainer(model, data, self.recipe, time_share)
        return as_network(stage.finish(trainer), self.design, pool.target), trainer.history

    def _fit_head(self, pool: Pool, visible: Tensor, fold: int | None) -> Linear:
        rows = pool.subsample(visible)
        labels = pool.labels[rows]
        weights = pool.weights[rows]
        if pool.pseudo_labels is not None:
            by_fold = pool.pseudo_labels.probabilities
            soft = by_fold.mean(dim=0) if fold is None else by_fold[min(fold, len(by_fold) - 1)]
            weight = _PSEUDO_LABEL_WEIGHT * len(rows) / len(soft)
            rows = torch.cat([rows, pool.pseudo_labels.rows])
            labels = torch.cat([labels, pool.target.codes_for(soft)])
            weights = torch.cat([weights, torch.full((len(soft),), weight)])
        return Linear.fit(self.vectors[rows], labels, weights, pool.target)

    def _initial_model(self, head: Linear) -> nn.Module:
        model = self.design.build()
        _, last_layer = model.children()
        bias = head.bias - head.weight @ head.centre
        last_layer.load_state_dict({"weight": head.weight, "bias": bias})
        # Embedding tables are half of the weights, and a few labels reach few of their rows.
        for module in model.modules():
            if isinstance(module, nn.Embedding):
                module.requires_grad_(False)
        return model

"""Temporal Ensembling (Laine and Aila, 2017): agree with your own earlier predictions."""

from typing import Any

import torch
from torch import Tensor, nn

from wcp.methods.base import Batch, Task
from wcp.methods.pi import Pi


class TemporalEnsembling(Pi):
    views = ("weak",)
    ensemble: Tensor

    def __init__(self, task: Task, weight: float = 30.0, decay: float = 0.6, **pi: Any) -> None:
        super().__init__(task, weight, **pi)
        self.decay = decay
        self.register_buffer("ensemble", torch.zeros(task.pool_size, task.classes))

    def regularizer(self, model: nn.Module, batch: Batch) -> Tensor:
        prediction = self.predict(model, batch.views[0])
        earlier = self.ensemble[batch.rows]
        # A row's sum is 1 − decayᵗ after t visits: its own correction for starting at zero.
        mass = earlier.sum(1, keepdim=True)
        target = earlier / mass.clamp_min(1e-12)
        self.ensemble.index_copy_(0, batch.rows, prediction.detach().lerp(earlier, self.decay))
        return ((prediction - target).square() * (mass > 0)).mean()

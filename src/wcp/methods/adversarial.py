"""Adversarial training (Goodfellow et al., 2015): it needs labels, so it leaves the pool unused."""

from typing import Any

from torch import Tensor, nn

from wcp.methods.base import Batch, Method, Task
from wcp.perturb import AdversarialLoss


class Adversarial(Method):
    """Every setting but `weight` and `ramp` is one of `AdversarialLoss`."""

    views = ()

    def __init__(self, task: Task, weight: float = 1.0, ramp: float = 0.0, **loss: Any) -> None:
        super().__init__(task, weight, ramp)
        self.loss = AdversarialLoss(**loss)

    def regularizer(self, model: nn.Module, batch: Batch) -> Tensor:
        return self.loss(model, batch.inputs, batch.targets)

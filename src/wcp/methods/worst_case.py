"""WCP (Zhang and Qi, 2020): predictions should survive the worst small change to the model."""

from collections.abc import Callable
from typing import Any, ClassVar

from torch import Tensor, nn

from wcp.methods.base import Batch, Method, Task
from wcp.perturb import WCPLoss


class WCP(Method):
    """Every setting but `weight` and `ramp` is one of `WCPLoss`."""

    make_loss: ClassVar[Callable[..., nn.Module]] = WCPLoss
    needs_classes = False

    def __init__(self, task: Task, weight: float = 1.0, ramp: float = 0.0, **loss: Any) -> None:
        super().__init__(task, weight, ramp)
        given = {"class_prior": task.class_prior} if task.divergence == "kl" else {}
        self.loss = type(self).make_loss(**{"divergence": task.divergence, **given, **loss})

    def regularizer(self, model: nn.Module, batch: Batch) -> Tensor:
        return self.loss(model, batch.views[0])

"""The Π model (Laine and Aila, 2017): two noisy passes over an example should agree."""

from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wcp.methods.base import Batch, Method, Task


class Pi(Method):
    """The defaults are the authors' for CIFAR-10: a ramp of 80 epochs in 300, noise of 0.15."""

    views: ClassVar[tuple[str, ...]] = ("weak", "weak")

    def __init__(
        self, task: Task, weight: float = 100.0, ramp: float = 80 / 300, noise: float = 0.15
    ) -> None:
        super().__init__(task, weight, ramp)
        self.noise = noise

    def forward(self, model: nn.Module, batch: Batch) -> Tensor:
        # The noise is the network's first layer in the authors' code, so labels see it too.
        return super().forward(model, batch._replace(inputs=self.noisy(batch.inputs)))

    def regularizer(self, model: nn.Module, batch: Batch) -> Tensor:
        first, second = batch.views
        return F.mse_loss(self.predict(model, first), self.predict(model, second))

    def noisy(self, inputs: Tensor) -> Tensor:
        if not inputs.is_floating_point():
            return inputs  # tokens have dropout alone
        return inputs + self.noise * torch.randn_like(inputs)

    def predict(self, model: nn.Module, inputs: Tensor) -> Tensor:
        return model(self.noisy(inputs)).float().softmax(1)

    def ramped(self, progress: Tensor) -> Tensor:
        return (-5 * (1 - super().ramped(progress)).square()).exp()

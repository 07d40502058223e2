"""Labels only: the baseline that every other method must beat."""

import torch
from torch import Tensor, nn

from wcp.methods.base import Batch, Method


class Supervised(Method):
    views, needs_classes = (), False

    def regularizer(self, model: nn.Module, batch: Batch) -> Tensor:
        return torch.zeros_like(batch.progress)

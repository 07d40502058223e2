"""FixMatch (Sohn et al., 2020): a confident guess on a weak view labels a strong view."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wcp.methods.base import Batch, Method, Task


class FixMatch(Method):
    views = ("weak", "strong")

    def __init__(self, task: Task, threshold: float = 0.95, **method: Any) -> None:
        super().__init__(task, **method)
        self.threshold = threshold

    def regularizer(self, model: nn.Module, batch: Batch) -> Tensor:
        weak, strong = batch.views
        with torch.no_grad():
            guesses, trust = self.pseudo_labels(model(weak).float().softmax(1))
        return (trust * F.cross_entropy(model(strong).float(), guesses, reduction="none")).mean()

    def pseudo_labels(self, predictions: Tensor) -> tuple[Tensor, Tensor]:
        """Each example's guessed class, and that guess's weight."""
        confidence, guesses = predictions.max(1)
        return guesses, confidence >= self.threshold

"""SoftMatch (Chen et al., 2023): FixMatch with a Gaussian weight in place of the threshold."""

from typing import Any

import torch
from torch import Tensor

from wcp.methods.base import Task
from wcp.methods.fixmatch import FixMatch


class SoftMatch(FixMatch):
    """Running statistics of the confidence, with momentum `decay`, place the Gaussian."""

    class_prior: Tensor
    predicted_mix: Tensor
    moments: Tensor

    def __init__(
        self, task: Task, decay: float = 0.999, sigmas: float = 2.0, **method: Any
    ) -> None:
        super().__init__(task, **method)
        self.decay, self.sigmas = decay, sigmas
        self.register_buffer("class_prior", task.class_prior.clone())
        self.register_buffer("predicted_mix", task.class_prior.clone())
        self.register_buffer("moments", torch.tensor([1 / task.classes, 1.0]))

    def pseudo_labels(self, predictions: Tensor) -> tuple[Tensor, Tensor]:
        return predictions.argmax(1), self.trust(self.aligned(predictions))

    def aligned(self, predictions: Tensor) -> Tensor:
        """Shift the predictions from their recent class mix towards the prior."""
        self.predicted_mix.lerp_(predictions.mean(0), 1 - self.decay)
        aligned = predictions * self.class_prior / self.predicted_mix.clamp_min(1e-6)
        return aligned / aligned.sum(1, keepdim=True)

    def trust(self, aligned: Tensor) -> Tensor:
        """Weigh each prediction by how far its confidence falls short of the recent mean."""
        confidence = aligned.amax(1)
        seen = torch.stack([confidence.mean(), confidence.var(correction=0)])
        mean, variance = self.moments.lerp_(seen, 1 - self.decay)
        shortfall = (confidence - mean).clamp_max(0) * self.sigmas
        return (-shortfall.square() / (2 * variance + 1e-12)).exp()

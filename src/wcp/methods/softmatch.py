"""SoftMatch (Chen et al., 2023): FixMatch with a Gaussian weight in place of the threshold."""

from typing import Any

import torch
from torch import Tensor

from wcp.methods.base import Task
from wcp.methods.fixmatch import FixMatch


class SoftMatch(FixMatch):
    """SoftMatch [1]_, named "softmatch": pseudo-labels weighted by a truncated Gaussian.

    Running statistics of the confidence place the Gaussian. The confidence is taken after the
    predictions have been aligned to the class prior.

    Parameters
    ----------
    task : Task
        The model, the pool and the classes.
    decay : float, default=0.999
        The momentum of the running statistics.
    sigmas : float, default=2.0
        The Gaussian's width is the confidence's standard deviation divided by this.
    **settings
        The `weight` and `ramp` of `Method`.

    Attributes
    ----------
    predicted_mix : Tensor of shape (classes,)
        The running mean of the predictions.
    moments : Tensor of shape (2,)
        The running mean and variance of the confidence.

    References
    ----------
    .. [1] Chen et al., "SoftMatch: Addressing the Quantity-Quality Trade-off in Semi-supervised
       Learning", ICLR 2023.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> model = torch.nn.Linear(8, 3)
    >>> task = wcp.Task(model, pool_size=100, class_prior=torch.full((3,), 1 / 3))
    >>> method = wcp.methods.SoftMatch(task, decay=0.9)
    >>> labels, weights = method.pseudo_labels(torch.tensor([[0.9, 0.1, 0.0], [0.3, 0.3, 0.4]]))
    >>> labels
    tensor([0, 2])
    """

    class_prior: Tensor
    predicted_mix: Tensor
    moments: Tensor

    def __init__(
        self, task: Task, decay: float = 0.999, sigmas: float = 2.0, **settings: Any
    ) -> None:
        super().__init__(task, **settings)
        self.decay = decay
        self.sigmas = sigmas
        self.register_buffer("class_prior", task.class_prior.clone())
        self.register_buffer("predicted_mix", task.class_prior.clone())
        self.register_buffer("moments", torch.tensor([1 / task.classes, 1.0]))

    def pseudo_labels(self, predictions: Tensor) -> tuple[Tensor, Tensor]:
        """Choose each example's likeliest class and weigh it. This updates the statistics.

        Parameters
        ----------
        predictions : Tensor of shape (unlabeled, classes)
            The probabilities on the weak view.

        Returns
        -------
        labels : Tensor of shape (unlabeled,)
            Class indices.
        weights : Tensor of shape (unlabeled,)
            Weights from 0 to 1.
        """
        labels = predictions.argmax(dim=1)
        return labels, self._gaussian_weights(self._align(predictions))

    def _align(self, predictions: Tensor) -> Tensor:
        """Update the predictions' running mean, and shift them from it towards the prior."""
        self.predicted_mix.lerp_(predictions.mean(dim=0), 1 - self.decay)
        aligned = predictions * self.class_prior / self.predicted_mix.clamp_min(1e-6)
        return aligned / aligned.sum(dim=1, keepdim=True)

    def _gaussian_weights(self, aligned: Tensor) -> Tensor:
        """Update the moments, and weigh each prediction by how far it falls short of their mean."""
        confidence = aligned.amax(dim=1)
        batch_moments = torch.stack([confidence.mean(), confidence.var(correction=0)])
        mean, variance = self.moments.lerp_(batch_moments, 1 - self.decay)
        shortfall = (confidence - mean).clamp_max(0) * self.sigmas
        return (-shortfall.square() / (2 * variance + 1e-12)).exp()

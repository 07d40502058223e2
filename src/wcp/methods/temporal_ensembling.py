"""Temporal Ensembling (Laine and Aila, 2017): agree with your own earlier predictions."""

from typing import Any

import torch
from torch import Tensor, nn

from wcp.methods.base import Batch, Task
from wcp.methods.pi import Pi


class TemporalEnsembling(Pi):
    """Temporal Ensembling [1]_, named "temporal_ensembling": the target averages earlier visits.

    Parameters
    ----------
    task : Task
        The model, the pool and the classes.
    weight : float, default=30.0
        The factor on the regulariser.
    decay : float, default=0.6
        The momentum of each example's average.
    **settings
        The `ramp` and `noise` of `Pi`.

    Attributes
    ----------
    ensemble : Tensor of shape (pool_size, classes)
        The moving average of each example's predictions, which starts at zero.

    References
    ----------
    .. [1] Laine and Aila, "Temporal Ensembling for Semi-Supervised Learning", ICLR 2017.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> model = torch.nn.Linear(8, 3)
    >>> task = wcp.Task(model, pool_size=100, class_prior=torch.full((3,), 1 / 3))
    >>> method = wcp.methods.TemporalEnsembling(task)
    >>> method.ensemble.shape
    torch.Size([100, 3])
    """

    views = ("weak",)
    ensemble: Tensor

    def __init__(
        self, task: Task, weight: float = 30.0, decay: float = 0.6, **settings: Any
    ) -> None:
        super().__init__(task, weight, **settings)
        self.decay = decay
        self.register_buffer("ensemble", torch.zeros(task.pool_size, task.classes))

    def regularizer(self, model: nn.Module, batch: Batch) -> Tensor:
        """Compare the probabilities with their averages so far, and update those.

        Parameters
        ----------
        model : torch.nn.Module
            The network that is being trained.
        batch : Batch
            The examples of this step.

        Returns
        -------
        Tensor of shape ()
            The mean squared difference. An example's first visit counts as 0.
        """
        prediction = self._noisy_prediction(model, batch.views[0])
        earlier = self.ensemble[batch.rows]
        # A row's sum is 1 − decayᵗ after t visits, which is its correction for starting at zero.
        bias_correction = earlier.sum(dim=1, keepdim=True)
        target = earlier / bias_correction.clamp_min(1e-12)
        updated = prediction.detach().lerp(earlier, self.decay)
        self.ensemble.index_copy_(0, batch.rows, updated)
        squared_errors = (prediction - target).square()
        was_visited = bias_correction > 0
        return (squared_errors * was_visited).mean()

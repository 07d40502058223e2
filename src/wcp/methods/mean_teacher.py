"""Mean Teacher (Tarvainen and Valpola, 2017): agree with an average of your own weights."""

import copy
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wcp.methods.base import Batch, Task
from wcp.methods.pi import Pi


class MeanTeacher(Pi):
    """Mean Teacher [1]_, named "mean_teacher": the target comes from a moving average of weights.

    Parameters
    ----------
    task : Task
        The model, the pool and the classes.
    decay : float, default=0.999
        The momentum of the teacher's weights.
    early_decay : float, default=0.99
        The momentum during the ramp, while the student changes fast.
    **settings
        The `weight`, `ramp` and `noise` of `Pi`.

    Attributes
    ----------
    teacher : torch.nn.Module
        A copy of the model that holds the average.

    References
    ----------
    .. [1] Tarvainen and Valpola, "Mean teachers are better role models: Weight-averaged
       consistency targets improve semi-supervised deep learning results", NeurIPS 2017.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> model = torch.nn.Linear(8, 3)
    >>> task = wcp.Task(model, pool_size=100, class_prior=torch.full((3,), 1 / 3))
    >>> method = wcp.methods.MeanTeacher(task, early_decay=0.0)
    >>> model.weight.data += 1
    >>> method.after_step(model, progress=0.0)
    >>> torch.allclose(method.teacher.weight, model.weight)
    True
    """

    def __init__(
        self, task: Task, decay: float = 0.999, early_decay: float = 0.99, **settings: Any
    ) -> None:
        super().__init__(task, **settings)
        self.decay = decay
        self.early_decay = early_decay
        self.teacher = copy.deepcopy(task.model).requires_grad_(False)

    def regularizer(self, model: nn.Module, batch: Batch) -> Tensor:
        """Compare the student's probabilities on one view with the teacher's on another.

        Parameters
        ----------
        model : torch.nn.Module
            The network that is being trained.
        batch : Batch
            The examples of this step.

        Returns
        -------
        Tensor of shape ()
            The mean squared difference.
        """
        with torch.no_grad():
            target = self._noisy_prediction(self.teacher, batch.views[1])
        return F.mse_loss(self._noisy_prediction(model, batch.views[0]), target)

    @torch.no_grad()
    def after_step(self, model: nn.Module, progress: float) -> None:
        """Move the teacher's weights towards the student's.

        Parameters
        ----------
        model : torch.nn.Module
            The network that is being trained.
        progress : float
            The share of the schedule that is done.
        """
        decay = self.early_decay if progress < self.ramp else self.decay
        torch._foreach_lerp_(list(self.teacher.parameters()), list(model.parameters()), 1 - decay)

"""Labels only: the baseline that every other method must beat."""

import torch
from torch import Tensor, nn

from wcp.methods.base import Batch, Method


class Supervised(Method):
    """Training on the labels alone, named "supervised". It also learns numbers and tags.

    Parameters
    ----------
    task : Task
        The model, the pool and the classes.
    weight : float, default=1.0
        It has no effect, since there is no regulariser.
    ramp : float, default=0.0
        It has no effect either.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> model = torch.nn.Linear(8, 3)
    >>> task = wcp.Task(model, pool_size=100, class_prior=torch.full((3,), 1 / 3))
    >>> method = wcp.methods.Supervised(task)
    >>> method.views
    ()
    """

    views = ()
    needs_classes = False

    def regularizer(self, model: nn.Module, batch: Batch) -> Tensor:
        """Add nothing to the labeled loss.

        Parameters
        ----------
        model : torch.nn.Module
            The network that is being trained.
        batch : Batch
            The examples of this step.

        Returns
        -------
        Tensor of shape ()
            Zero.
        """
        return torch.zeros_like(batch.progress)

"""Adversarial training (Goodfellow et al., 2015): it needs labels, so it leaves the pool unused."""

from typing import Any

from torch import Tensor, nn

from wcp.methods.base import Batch, Method, Task
from wcp.perturb import AdversarialLoss


class Adversarial(Method):
    """Adversarial training [1]_ on the labeled examples, named "adversarial".

    Parameters
    ----------
    task : Task
        The model, the pool and the classes.
    weight : float, default=1.0
        The factor on the regulariser.
    ramp : float, default=0.0
        The share of the schedule over which that factor rises from 0.
    **settings
        The arguments of `AdversarialLoss`.

    References
    ----------
    .. [1] Goodfellow, Shlens and Szegedy, "Explaining and Harnessing Adversarial Examples", 2015.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> model = torch.nn.Linear(8, 3)
    >>> task = wcp.Task(model, pool_size=100, class_prior=torch.full((3,), 1 / 3))
    >>> method = wcp.methods.Adversarial(task, epsilon=0.1, norm="linf")
    >>> method.loss.norm
    'linf'
    """

    views = ()

    def __init__(self, task: Task, weight: float = 1.0, ramp: float = 0.0, **settings: Any) -> None:
        super().__init__(task, weight, ramp)
        self.loss = AdversarialLoss(**settings)

    def regularizer(self, model: nn.Module, batch: Batch) -> Tensor:
        """Compute the cross-entropy at each labeled example's worst neighbour.

        Parameters
        ----------
        model : torch.nn.Module
            The network that is being trained.
        batch : Batch
            The examples of this step.

        Returns
        -------
        Tensor of shape ()
            The mean over the labeled examples.
        """
        return self.loss(model, batch.inputs, batch.targets)

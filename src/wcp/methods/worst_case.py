"""WCP (Zhang and Qi, 2020): predictions should survive the worst small change to the model."""

from collections.abc import Callable
from typing import Any, ClassVar

from torch import Tensor, nn

from wcp.methods.base import Batch, Method, Task
from wcp.perturb import WCPLoss


class WCP(Method):
    """Worst-case perturbations [1]_, named "wcp". It also learns numbers and tags.

    Parameters
    ----------
    task : Task
        The model, the pool and the classes.
    weight : float, default=1.0
        The factor on the regulariser.
    ramp : float, default=0.0
        The share of the schedule over which that factor rises from 0.
    **settings
        The arguments of `WCPLoss`. The task gives the default `divergence` and `class_prior`.

    References
    ----------
    .. [1] Zhang and Qi, "WCP: Worst-Case Perturbations for Semi-Supervised Deep Learning",
       CVPR 2020.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> model = torch.nn.Linear(8, 3)
    >>> task = wcp.Task(model, pool_size=100, class_prior=torch.full((3,), 1 / 3))
    >>> method = wcp.methods.WCP(task, drop_ratio=0.1, mask="spectral")
    >>> method.loss.class_prior
    tensor([0.3333, 0.3333, 0.3333])
    """

    make_loss: ClassVar[Callable[..., nn.Module]] = WCPLoss
    needs_classes = False

    def __init__(self, task: Task, weight: float = 1.0, ramp: float = 0.0, **settings: Any) -> None:
        super().__init__(task, weight, ramp)
        settings.setdefault("divergence", task.divergence)
        if task.has_classes:
            settings.setdefault("class_prior", task.class_prior)
        self.loss = type(self).make_loss(**settings)

    def regularizer(self, model: nn.Module, batch: Batch) -> Tensor:
        """Apply the loss to a weak view of the unlabeled examples.

        Parameters
        ----------
        model : torch.nn.Module
            The network that is being trained.
        batch : Batch
            The examples of this step.

        Returns
        -------
        Tensor of shape ()
            The value of `loss`.
        """
        return self.loss(model, batch.views[0])

"""The Π model (Laine and Aila, 2017): two noisy passes over an example should agree."""

from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wcp.methods.base import Batch, Method, Task


class Pi(Method):
    """The Π model [1]_, named "pi". The defaults are the authors' for CIFAR-10.

    Parameters
    ----------
    task : Task
        The model, the pool and the classes.
    weight : float, default=100.0
        The factor on the regulariser.
    ramp : float, default=80/300
        The share of the schedule over which that factor rises. The authors take 80 epochs in 300.
    noise : float, default=0.15
        The standard deviation of the Gaussian noise on all inputs. Tokens get none.

    References
    ----------
    .. [1] Laine and Aila, "Temporal Ensembling for Semi-Supervised Learning", ICLR 2017.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> model = torch.nn.Linear(8, 3)
    >>> task = wcp.Task(model, pool_size=100, class_prior=torch.full((3,), 1 / 3))
    >>> method = wcp.methods.Pi(task, ramp=0.5)
    >>> method.ramped(torch.tensor(0.25))
    tensor(0.2865)
    """

    views: ClassVar[tuple[str, ...]] = ("weak", "weak")

    def __init__(
        self, task: Task, weight: float = 100.0, ramp: float = 80 / 300, noise: float = 0.15
    ) -> None:
        super().__init__(task, weight, ramp)
        self.noise = noise

    def forward(self, model: nn.Module, batch: Batch) -> Tensor:
        """Compute the loss of one step, with noise on the labeled examples too.

        Parameters
        ----------
        model : torch.nn.Module
            The network that is being trained.
        batch : Batch
            The examples of this step.

        Returns
        -------
        Tensor of shape ()
            The labeled loss plus the regulariser, under its weight and ramp.
        """
        # The noise is the network's first layer in the authors' code, so labels see it too.
        return super().forward(model, batch._replace(inputs=self._add_noise(batch.inputs)))

    def regularizer(self, model: nn.Module, batch: Batch) -> Tensor:
        """Compare the probabilities on two noisy views.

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
        first = self._noisy_prediction(model, batch.views[0])
        second = self._noisy_prediction(model, batch.views[1])
        return F.mse_loss(first, second)

    def ramped(self, progress: Tensor) -> Tensor:
        """Compute the authors' Gaussian ramp, exp(−5 (1 − t)²) as t goes from 0 to 1.

        Parameters
        ----------
        progress : Tensor of shape ()
            The share of the schedule that is done.

        Returns
        -------
        Tensor of shape ()
            A factor from nearly 0 to 1.
        """
        remaining = 1 - super().ramped(progress)
        return (-5 * remaining.square()).exp()

    def _add_noise(self, inputs: Tensor) -> Tensor:
        if not inputs.is_floating_point():
            return inputs  # Tokens have dropout alone.
        return inputs + self.noise * torch.randn_like(inputs)

    def _noisy_prediction(self, model: nn.Module, inputs: Tensor) -> Tensor:
        return model(self._add_noise(inputs)).float().softmax(dim=1)

"""The base of the training methods, each of which turns a batch into a loss."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wcp.perturb.divergences import DIVERGENCES


class Batch(NamedTuple):
    """The examples of one step, augmented and on the device.

    Parameters
    ----------
    inputs : Tensor of shape (labeled, ...)
        The labeled examples.
    targets : Tensor of shape (labeled, outputs)
        For classes, probabilities times the example's weight. Otherwise, the numbers or tags.
    views : tuple of Tensor of shape (unlabeled, ...)
        The unlabeled examples, once for each of the method's `views`.
    rows : Tensor of shape (unlabeled,)
        Their indices in the pool.
    progress : Tensor of shape ()
        The share of the schedule that is done, from 0 to 1.
    weights : Tensor of shape (labeled,), optional
        The labeled examples' weights, where the targets are numbers or tags.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> batch = wcp.Batch(
    ...     inputs=torch.randn(3, 8),
    ...     targets=torch.eye(3),
    ...     views=(torch.randn(16, 8),),
    ...     rows=torch.arange(16),
    ...     progress=torch.tensor(0.5),
    ... )
    >>> batch.views[0].shape
    torch.Size([16, 8])
    """

    inputs: Tensor
    targets: Tensor
    views: tuple[Tensor, ...]
    rows: Tensor
    progress: Tensor
    weights: Tensor | None = None


@dataclass(frozen=True)
class Task:
    """What a method may know before the first batch.

    Parameters
    ----------
    model : torch.nn.Module
        The network that will be trained.
    pool_size : int
        The number of examples, labeled or not, into which `Batch.rows` points.
    class_prior : Tensor of shape (classes,)
        The classes' shares of the pool. It is not used for numbers and tags.
    divergence : {"kl", "squared", "bernoulli"}, default="kl"
        How predictions are compared. These suit classes, a number and tags.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> task = wcp.Task(torch.nn.Linear(8, 2), pool_size=100, class_prior=torch.tensor([0.7, 0.3]))
    >>> task.has_classes, task.classes
    (True, 2)
    """

    model: nn.Module
    pool_size: int
    class_prior: Tensor
    divergence: str = "kl"

    @property
    def has_classes(self) -> bool:
        """Whether each example belongs to exactly one class."""
        return DIVERGENCES[self.divergence].exclusive_classes

    @property
    def classes(self) -> int:
        """The number of classes."""
        return len(self.class_prior)


class Method(nn.Module):
    """The base of the training methods: the loss on the labels, plus a weighted regulariser.

    A subclass writes `regularizer`. Name it as "module:Class" wherever a method is asked for.
    Its state belongs in buffers, which checkpoints keep. Code that never branches on a tensor's
    value can be compiled.

    Parameters
    ----------
    task : Task
        The model, the pool and the classes.
    weight : float, default=1.0
        The factor on the regulariser.
    ramp : float, default=0.0
        The share of the schedule over which that factor rises from 0.

    Attributes
    ----------
    views : tuple of {"weak", "strong"}
        The augmentations in which the method wants each unlabeled example. A subclass may set it,
        and by default there is one weak view.
    needs_classes : bool
        Whether it learns only classes. A subclass that also learns numbers and tags sets it False.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> class MinimumEntropy(wcp.Method):
    ...     def regularizer(self, model, batch):
    ...         logits = model(batch.views[0])
    ...         return torch.distributions.Categorical(logits=logits).entropy().mean()
    >>> model = torch.nn.Linear(8, 3)
    >>> task = wcp.Task(model, pool_size=16, class_prior=torch.full((3,), 1 / 3))
    >>> batch = wcp.Batch(
    ...     inputs=torch.randn(3, 8),
    ...     targets=torch.eye(3),
    ...     views=(torch.randn(16, 8),),
    ...     rows=torch.arange(16),
    ...     progress=torch.tensor(0.5),
    ... )
    >>> method = MinimumEntropy(task, weight=0.1)
    >>> method(model, batch).backward()
    """

    views: ClassVar[tuple[str, ...]] = ("weak",)
    needs_classes: ClassVar[bool] = True

    def __init__(self, task: Task, weight: float = 1.0, ramp: float = 0.0) -> None:
        super().__init__()
        self.weight = weight
        self.ramp = ramp
        self._supervised = DIVERGENCES[task.divergence]().supervised

    def forward(self, model: nn.Module, batch: Batch) -> Tensor:
        """Compute the loss of one step.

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
        # The regulariser comes first, so that its passes end before the labeled graph is built.
        penalty = self.weight * self.ramped(batch.progress) * self.regularizer(model, batch)
        return penalty + self.labeled_loss(model, batch)

    def labeled_loss(self, model: nn.Module, batch: Batch) -> Tensor:
        """Compute the supervised loss. A warm start uses this alone.

        Parameters
        ----------
        model : torch.nn.Module
            The network that is being trained.
        batch : Batch
            The examples of this step.

        Returns
        -------
        Tensor of shape ()
            The weighted mean over the labeled examples.
        """
        outputs = model(batch.inputs).float()
        if batch.weights is None:
            return F.cross_entropy(outputs, batch.targets)
        losses = self._supervised(outputs, batch.targets).mean(dim=1)
        return (batch.weights * losses).mean()

    def regularizer(self, model: nn.Module, batch: Batch) -> Tensor:
        """Compute the method's own term, usually from the unlabeled `batch.views`.

        Parameters
        ----------
        model : torch.nn.Module
            The network that is being trained.
        batch : Batch
            The examples of this step.

        Returns
        -------
        Tensor of shape ()
            The term, before its weight and ramp.
        """
        raise NotImplementedError

    def ramped(self, progress: Tensor) -> Tensor:
        """Compute the linear ramp on the regulariser's weight.

        Parameters
        ----------
        progress : Tensor of shape ()
            The share of the schedule that is done.

        Returns
        -------
        Tensor of shape ()
            A factor from 0 to 1.
        """
        if not self.ramp:
            return torch.ones_like(progress)
        return (progress / self.ramp).clamp_max(1)

    def after_step(self, model: nn.Module, progress: float) -> None:
        """Update any state once the optimiser has moved the weights. By default there is none.

        Parameters
        ----------
        model : torch.nn.Module
            The network that is being trained.
        progress : float
            The share of the schedule that is done.
        """

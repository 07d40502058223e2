"""What every method is: a batch in, a loss out."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wcp.perturb.divergences import DIVERGENCES


class Batch(NamedTuple):
    """One step's examples, augmented and on the device."""

    inputs: Tensor  # the labeled examples
    targets: Tensor  # [example, class]; a row sums to that example's weight
    views: tuple[Tensor, ...]  # the unlabeled examples, once for each of the method's `views`
    rows: Tensor  # their places in the pool
    progress: Tensor  # the share of the schedule that is done
    weights: Tensor | None = None  # of the examples, where the targets are numbers or tags


@dataclass(frozen=True)
class Task:
    """What a method may know before the first batch."""

    model: nn.Module
    pool_size: int
    class_prior: Tensor
    divergence: str = "kl"  # "squared" for a number, "bernoulli" for tags

    @property
    def classes(self) -> int:
        return len(self.class_prior)


class Method(nn.Module):
    """The loss on the labels, plus `weight` times a regulariser.

    The weight rises over the first `ramp` of the schedule. State belongs in buffers, which
    checkpoints keep. Code that never branches on a tensor's value can be compiled.
    """

    # The augmentations in which the method wants each unlabeled example: "weak" or "strong".
    views: ClassVar[tuple[str, ...]] = ("weak",)
    needs_classes: ClassVar[bool] = True  # or it also learns numbers and tags

    def __init__(self, task: Task, weight: float = 1.0, ramp: float = 0.0) -> None:
        super().__init__()
        self.weight, self.ramp = weight, ramp
        self._supervised = DIVERGENCES[task.divergence]().supervised

    def forward(self, model: nn.Module, batch: Batch) -> Tensor:
        # The regulariser comes first so that its passes are over before this graph is built.
        penalty = self.weight * self.ramped(batch.progress) * self.regularizer(model, batch)
        return penalty + self.labeled_loss(model, batch)

    def labeled_loss(self, model: nn.Module, batch: Batch) -> Tensor:
        outputs = model(batch.inputs).float()
        if batch.weights is None:
            return F.cross_entropy(outputs, batch.targets)
        return (batch.weights * self._supervised(outputs, batch.targets).mean(1)).mean()

    def regularizer(self, model: nn.Module, batch: Batch) -> Tensor:
        raise NotImplementedError

    def ramped(self, progress: Tensor) -> Tensor:
        return (progress / self.ramp).clamp_max(1) if self.ramp else torch.ones_like(progress)

    def after_step(self, model: nn.Module, progress: float) -> None:
        """Called once the optimiser has moved the weights."""

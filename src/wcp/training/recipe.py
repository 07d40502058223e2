"""How to train one model: its schedule, batches and method."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Schedule:
    """The optimiser's course. Points in time are shares of `steps`, so that it can be scaled.

    Parameters
    ----------
    steps : int
        The number of updates.
    rate : float
        The highest learning rate.
    warm_up : float, default=0.0
        The point until which the rate rises linearly.
    decay_from : float, default=0.5
        The point from which the rate falls linearly to zero.
    decay_beta1 : float, default=0.9
        Adam's β₁ during that decay. Before it, β₁ is 0.9.
    drops : int, default=0
        How often the rate is multiplied by 0.9, at even intervals.
    weight_decay : float, default=0.0
        The decoupled weight decay.
    averaged : float, default=0.0
        The horizon of a moving average that becomes the final weights, or 0 for none.
    muon : bool, default=False
        Whether convolutions take Muon's steps. All else takes AdamW's.
    """

    steps: int
    rate: float
    warm_up: float = 0.0
    decay_from: float = 0.5
    decay_beta1: float = 0.9
    drops: int = 0
    weight_decay: float = 0.0
    averaged: float = 0.0
    muon: bool = False

    def rate_at(self, progress: float) -> float:
        """Give the learning rate at a share `progress` of the steps."""
        rate = self.rate * 0.9 ** int(self.drops * progress)
        if progress < self.warm_up:
            return rate * min(1.0, (progress + 1 / self.steps) / self.warm_up)
        if progress > self.decay_from:
            return rate * (1 - progress) / (1 - self.decay_from)
        return rate

    def beta1_at(self, progress: float) -> float:
        """Give Adam's β₁ at a share `progress` of the steps."""
        return self.decay_beta1 if progress > self.decay_from else 0.9


@dataclass(frozen=True)
class Recipe:
    """How to train one model.

    Parameters
    ----------
    schedule : Schedule
        The optimiser's course.
    labeled_batch, unlabeled_batch : int
        The rows of each sort in a step.
    method : str
        A key of `wcp.methods.METHODS`, or "module:Class".
    settings : mapping
        The arguments of each method, by its name.
    labeled_view : str, default="weak"
        How the labeled rows are augmented.
    warm_start_epochs : float, default=0.0
        The passes over the labels before the unlabeled data joins in. A short run has fewer.
    """

    schedule: Schedule
    labeled_batch: int
    unlabeled_batch: int
    method: str
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    labeled_view: str = "weak"
    warm_start_epochs: float = 0.0

    @property
    def method_settings(self) -> Mapping[str, Any]:
        """The arguments of this recipe's own method."""
        return self.settings.get(self.method, {})

    def warm_start_steps(self, labels: int) -> int:
        """Count the steps of a whole warm start on so many labels."""
        return int(self.warm_start_epochs * labels / self.labeled_batch)

    def using(self, method: str | None = None, **settings: Any) -> "Recipe":
        """Give this recipe with another method, or with some of the method's settings changed."""
        method = method or self.method
        changed = {**self.settings.get(method, {}), **settings}
        return replace(self, method=method, settings={**self.settings, method: changed})

    def lasting(self, steps: int) -> "Recipe":
        """Give this recipe with its schedule scaled to so many steps."""
        return replace(self, schedule=replace(self.schedule, steps=steps))

"""How to train one model: its schedule, batches and method."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Schedule:
    """The optimiser's course. Points in time are shares of `steps`, so that it can be scaled."""

    steps: int
    rate: float
    warm_up: float = 0.0
    decay_from: float = 0.5  # linearly to zero
    decay_beta1: float = 0.9
    drops: int = 0  # times that the rate is multiplied by 0.9, evenly spaced
    weight_decay: float = 0.0
    averaged: float = 0.0  # the horizon of a moving average that becomes the final weights
    muon: bool = False  # whether convolutions take Muon's steps; the rest always takes AdamW's

    def rate_at(self, progress: float) -> float:
        rate = self.rate * 0.9 ** int(self.drops * progress)
        if progress < self.warm_up:
            return rate * min(1.0, (progress + 1 / self.steps) / self.warm_up)
        if progress > self.decay_from:
            return rate * (1 - progress) / (1 - self.decay_from)
        return rate

    def beta1_at(self, progress: float) -> float:
        return self.decay_beta1 if progress > self.decay_from else 0.9


@dataclass(frozen=True)
class Recipe:
    """How to train one model. `settings` holds each method's, by its name."""

    schedule: Schedule
    labeled_batch: int
    unlabeled_batch: int
    method: str
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    labeled_view: str = "weak"
    # Passes over the labels before the unlabeled data joins in. A short run cuts them short.
    warm_start_epochs: float = 0.0

    @property
    def method_settings(self) -> Mapping[str, Any]:
        return self.settings.get(self.method, {})

    def warm_start_steps(self, labels: int) -> int:
        """The steps of a whole warm start on so many labels."""
        return int(self.warm_start_epochs * labels / self.labeled_batch)

    def using(self, method: str | None = None, **settings: Any) -> "Recipe":
        """This recipe with another method, or with some of its method's settings changed."""
        method = method or self.method
        changed = {**self.settings.get(method, {}), **settings}
        return replace(self, method=method, settings={**self.settings, method: changed})

    def lasting(self, steps: int) -> "Recipe":
        return replace(self, schedule=replace(self.schedule, steps=steps))

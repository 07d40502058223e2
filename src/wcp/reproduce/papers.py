"""The papers' experiments. docs/method.md lists where they depart from the papers, and why."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from torch import nn

from wcp.nn.convnet import channels_last
from wcp.perturb import Relative
from wcp.reproduce.networks import cnn13, layers_at, mlp, narrowed
from wcp.training.recipe import Recipe, Schedule

ALL = 0  # as a number of labels
Shape = tuple[int, ...]
NetworkMaker = Callable[[Shape, int, float], nn.Module]  # of an input, the classes and the width
VARIANTS: Mapping[str, Mapping[str, str]] = {
    "released": {"search": "released", "mask": "random"},
    "paper": {"search": "power", "mask": "spectral"},
    "shared": {"search": "shared", "mask": "shared"},
}


@dataclass(frozen=True)
class Setup:
    """A data set with its preprocessing, network and recipe."""

    data_set: str
    scaling: Literal["zca", "centred", "unit", "projected"]
    network: NetworkMaker
    recipe: Recipe
    shift: int = 0
    flip: bool = False
    bfloat16: bool = False
    width: float = 1.0  # as a share of the network's own

    def using(self, method: str, **settings: Any) -> "Setup":
        return replace(self, recipe=self.recipe.using(method, **settings))

    def scheduled(self, **changes: Any) -> "Setup":
        schedule = replace(self.recipe.schedule, **changes)
        return replace(self, recipe=replace(self.recipe, schedule=schedule))

    def at_width(self, width: float) -> "Setup":
        """This setup with `width` times the units. A fixed weight radius follows their norm."""
        setup = replace(self, width=self.width * width)
        radius = self.recipe.method_settings.get("weight_epsilon")
        if isinstance(radius, float):
            return setup.using(self.recipe.method, weight_epsilon=radius * width**0.5)
        return setup


def _rivals(epsilon: float) -> dict[str, Mapping[str, Any]]:
    radius, vat = {"epsilon": epsilon}, {"epsilon": epsilon, "search": "power"}
    return {"vat": vat, "random": radius, "adversarial": radius}


def _image_recipe(steps: int, epsilon: float, variant: str) -> Recipe:
    radii = {"epsilon": epsilon, "weight_epsilon": epsilon}
    wcp = {**radii, "drop_ratio": 0.2, "drop_layers": layers_at(2), "entropy": 1.0}
    settings = _rivals(epsilon)
    settings |= {"vat_entropy": settings["vat"], "wcp": {**wcp, **VARIANTS[variant]}}
    return Recipe(Schedule(steps, 0.001, decay_from=0.8, decay_beta1=0.5), 32, 128, "wcp", settings)


def _cnn13(norm_logits: bool) -> NetworkMaker:
    return lambda shape, classes, width: channels_last(cnn13(shape[0], classes, norm_logits, width))


def cifar10(method: str, variant: str, labels: int = ALL) -> Setup:
    recipe = _image_recipe(400_000, 8.0, variant)
    setup = Setup("cifar10", "zca", _cnn13(norm_logits=False), recipe, 2, True)
    if method == "mean_teacher":
        setup = setup.using(method, early_decay=0.999)
    return _on_own_schedule(setup.using(method), vat_steps=200_000, vat_decay_from=0.92)


def svhn(method: str, variant: str, labels: int = ALL) -> Setup:
    recipe = _image_recipe(200_000, 3.5, variant)
    setup = Setup("svhn", "centred", _cnn13(norm_logits=True), recipe, 2)
    return _on_own_schedule(setup.using(method), vat_steps=48_000, vat_decay_from=2 / 3)


def _on_own_schedule(setup: Setup, vat_steps: int, vat_decay_from: float) -> Setup:
    """Each rival runs on its authors' schedule."""
    if setup.recipe.method in ("vat", "vat_entropy", "random"):
        return setup.scheduled(steps=vat_steps, decay_from=vat_decay_from)
    if setup.recipe.method in ("supervised", "pi", "temporal_ensembling", "mean_teacher"):
        return setup.scheduled(steps=150_000, rate=0.003, warm_up=80 / 300, decay_from=250 / 300)
    return setup


def _flat(hidden: tuple[int, ...], norm_logits: bool) -> NetworkMaker:
    def make(shape: Shape, classes: int, width: float) -> nn.Module:
        units = [narrowed(count, width) for count in hidden]
        return mlp(math.prod(shape), units, classes, norm_logits)

    return make


def vat_mnist(method: str, variant: str, labels: int = ALL) -> Setup:
    all_labels = labels == ALL
    epsilon = 2.1 if all_labels else 0.3
    settings = _rivals(epsilon) | {"wcp": {"epsilon": epsilon}}
    schedule = Schedule(60_000 if all_labels else 50_000, 0.002, decay_from=1.0, drops=100)
    recipe = Recipe(schedule, 100, 100 if all_labels else 250, method, settings)
    hidden = (1200, 600, 300, 150) if all_labels else (1200, 1200)
    return Setup("mnist", "unit", _flat(hidden, True), recipe)


def small_mnist(method: str, variant: str, labels: int = ALL) -> Setup:
    """Not from a paper: every method under one budget that fits a CPU."""
    smoothing = {"epsilon": Relative(0.3), "ramp": 0.3}
    settings: dict[str, Any] = dict.fromkeys(("wcp", "vat", "random"), smoothing)
    settings |= {"vat_entropy": {**smoothing, "entropy": 0.3}, "mean_teacher": {"decay": 0.99}}
    recipe = Recipe(Schedule(1000, 0.004), 64, 256, method, settings)
    return Setup("mnist", "projected", _flat((256, 128), False), recipe, bfloat16=True)


def small_cifar(method: str, variant: str, labels: int = ALL) -> Setup:
    """The WCP paper's CIFAR-10 recipe, cut down to fit a CPU, with one schedule for all methods."""
    setup = cifar10(method, variant)
    # The paper's network spends nearly all of its steps with its labels learnt by heart. A warm
    # start on the labels alone reaches that state at a third of the cost.
    recipe = replace(
        setup.recipe.using(ramp=0.1),
        schedule=Schedule(3500, 0.006, warm_up=0.02, decay_from=0.8),
        unlabeled_batch=32,
        warm_start_epochs=80,
    )
    return replace(setup, recipe=recipe, bfloat16=True).at_width(1 / 8)


def short_cifar(method: str, variant: str, labels: int = ALL) -> Setup:
    """The WCP paper's CIFAR-10 recipe, shortened to a GPU's minute, likewise."""
    setup = cifar10(method, variant)
    recipe = replace(
        setup.recipe.using(ramp=0.1),
        schedule=Schedule(17_000, 0.002, warm_up=0.02, decay_from=0.7),
        warm_start_epochs=40,
    )
    return replace(setup, recipe=recipe, bfloat16=True)

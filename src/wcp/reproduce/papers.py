"""The papers' experiments. docs/method.md lists where they depart from the papers, and why.

Each public function makes a `Setup` for a method, a variant of WCP and a number of labels.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from torch import nn

from wcp.nn.convnet import channels_last
from wcp.perturb import Relative
from wcp.reproduce.networks import cnn13, layers_at, mlp, narrowed
from wcp.training.recipe import Recipe, Schedule

# As a number of labels, this stands for all of them.
ALL_LABELS = 0
# WCP as its authors' program runs it, as its paper describes it, and as `WCPLoss` runs it.
VARIANTS: Mapping[str, Mapping[str, str]] = {
    "released": {"search": "released", "mask": "random"},
    "paper": {"search": "power", "mask": "spectral"},
    "shared": {"search": "shared", "mask": "shared"},
}

Shape = tuple[int, ...]
NetworkMaker = Callable[[Shape, int, float], nn.Module]


@dataclass(frozen=True)
class Setup:
    """A data set with its preprocessing, network and recipe.

    Parameters
    ----------
    data_set : str
        A key of `DATA_SETS`, or "module:function".
    scaling : {"zca", "centred", "unit", "projected"}
        The images are whitened, scaled to ±0.5 or to between 0 and 1, or reduced to principal
        components.
    network : callable
        It builds the network from one input's shape, the number of classes and `width`.
    recipe : Recipe
        How to train it.
    shift : int, default=0
        The most pixels by which augmentation moves an image.
    flip : bool, default=False
        Whether augmentation mirrors images.
    bfloat16 : bool, default=False
        Whether to compute in bfloat16 where the hardware has it.
    width : float, default=1.0
        The share of the network's own units to keep.
    """

    data_set: str
    scaling: Literal["zca", "centred", "unit", "projected"]
    network: NetworkMaker
    recipe: Recipe
    shift: int = 0
    flip: bool = False
    bfloat16: bool = False
    width: float = 1.0

    def using(self, method: str | None = None, **settings: Any) -> Self:
        """Change the method, or some of its settings."""
        return replace(self, recipe=self.recipe.using(method, **settings))

    def scheduled(self, **changes: Any) -> Self:
        """Change some fields of the schedule."""
        schedule = replace(self.recipe.schedule, **changes)
        return replace(self, recipe=replace(self.recipe, schedule=schedule))

    def at_width(self, width: float) -> Self:
        """Scale the network's units by `width`. A fixed weight radius follows the weights' norm."""
        setup = replace(self, width=self.width * width)
        radius = self.recipe.method_settings.get("weight_epsilon")
        if isinstance(radius, float):
            return setup.using(weight_epsilon=radius * width**0.5)
        return setup


def cifar10(method: str, variant: str, labels: int = ALL_LABELS) -> Setup:
    """Set up the WCP paper's Table 1."""
    setup = Setup(
        data_set="cifar10",
        scaling="zca",
        network=_cnn13_maker(norm_logits=False),
        recipe=_image_recipe(steps=400_000, epsilon=8.0, variant=variant),
        shift=2,
        flip=True,
    ).using(method)
    if method == "mean_teacher":
        setup = setup.using(early_decay=0.999)
    return _on_authors_schedule(setup, vat_steps=200_000, vat_decay_from=0.92)


def svhn(method: str, variant: str, labels: int = ALL_LABELS) -> Setup:
    """Set up the WCP paper's Table 2."""
    setup = Setup(
        data_set="svhn",
        scaling="centred",
        network=_cnn13_maker(norm_logits=True),
        recipe=_image_recipe(steps=200_000, epsilon=3.5, variant=variant),
        shift=2,
    ).using(method)
    return _on_authors_schedule(setup, vat_steps=48_000, vat_decay_from=2 / 3)


def vat_mnist(method: str, variant: str, labels: int = ALL_LABELS) -> Setup:
    """Set up the VAT paper's MNIST experiment, which has another recipe for all the labels."""
    if labels == ALL_LABELS:
        epsilon = 2.1
        steps = 60_000
        unlabeled_batch = 100
        hidden = [1200, 600, 300, 150]
    else:
        epsilon = 0.3
        steps = 50_000
        unlabeled_batch = 250
        hidden = [1200, 1200]
    recipe = Recipe(
        schedule=Schedule(steps=steps, rate=0.002, decay_from=1.0, drops=100),
        labeled_batch=100,
        unlabeled_batch=unlabeled_batch,
        method=method,
        settings=_baseline_settings(epsilon) | {"wcp": {"epsilon": epsilon}},
    )
    network = _mlp_maker(hidden, norm_logits=True)
    return Setup(data_set="mnist", scaling="unit", network=network, recipe=recipe)


def small_mnist(method: str, variant: str, labels: int = ALL_LABELS) -> Setup:
    """Set up every method under one budget that fits a CPU. This is from no paper."""
    smoothing = {"epsilon": Relative(0.3), "ramp": 0.3}
    recipe = Recipe(
        schedule=Schedule(steps=1000, rate=0.004),
        labeled_batch=64,
        unlabeled_batch=256,
        method=method,
        settings={
            "wcp": smoothing,
            "vat": smoothing,
            "random": smoothing,
            "vat_entropy": {**smoothing, "entropy": 0.3},
            "mean_teacher": {"decay": 0.99},
        },
    )
    return Setup(
        data_set="mnist",
        scaling="projected",
        network=_mlp_maker([256, 128], norm_logits=False),
        recipe=recipe,
        bfloat16=True,
    )


def small_cifar(method: str, variant: str, labels: int = ALL_LABELS) -> Setup:
    """Cut the CIFAR-10 recipe down to fit a CPU, with one schedule for all methods."""
    setup = cifar10(method, variant)
    # The paper's network spends nearly all of its steps with its labels learnt by heart. A warm
    # start on the labels alone reaches that state at a third of the cost.
    recipe = replace(
        setup.recipe.using(ramp=0.1),
        schedule=Schedule(steps=3500, rate=0.006, warm_up=0.02, decay_from=0.8),
        unlabeled_batch=32,
        warm_start_epochs=80,
    )
    return replace(setup, recipe=recipe, bfloat16=True).at_width(1 / 8)


def short_cifar(method: str, variant: str, labels: int = ALL_LABELS) -> Setup:
    """Shorten the CIFAR-10 recipe to a minute on a GPU, with one schedule for all methods."""
    setup = cifar10(method, variant)
    recipe = replace(
        setup.recipe.using(ramp=0.1),
        schedule=Schedule(steps=17_000, rate=0.002, warm_up=0.02, decay_from=0.7),
        warm_start_epochs=40,
    )
    return replace(setup, recipe=recipe, bfloat16=True)


def _baseline_settings(epsilon: float) -> dict[str, Mapping[str, Any]]:
    """Give the settings of the other methods that perturb the inputs."""
    return {
        "vat": {"epsilon": epsilon, "search": "power"},
        "random": {"epsilon": epsilon},
        "adversarial": {"epsilon": epsilon},
    }


def _image_recipe(steps: int, epsilon: float, variant: str) -> Recipe:
    settings = _baseline_settings(epsilon)
    settings["vat_entropy"] = settings["vat"]
    settings["wcp"] = {
        "epsilon": epsilon,
        "weight_epsilon": epsilon,
        "drop_ratio": 0.2,
        "drop_layers": layers_at(2),
        "entropy": 1.0,
        **VARIANTS[variant],
    }
    return Recipe(
        schedule=Schedule(steps=steps, rate=0.001, decay_from=0.8, decay_beta1=0.5),
        labeled_batch=32,
        unlabeled_batch=128,
        method="wcp",
        settings=settings,
    )


def _on_authors_schedule(setup: Setup, vat_steps: int, vat_decay_from: float) -> Setup:
    """Put a baseline on the schedule that its own authors used."""
    if setup.recipe.method in ("vat", "vat_entropy", "random"):
        return setup.scheduled(steps=vat_steps, decay_from=vat_decay_from)
    if setup.recipe.method in ("supervised", "pi", "temporal_ensembling", "mean_teacher"):
        return setup.scheduled(steps=150_000, rate=0.003, warm_up=80 / 300, decay_from=250 / 300)
    return setup


def _cnn13_maker(*, norm_logits: bool) -> NetworkMaker:
    def make(shape: Shape, classes: int, width: float) -> nn.Module:
        return channels_last(cnn13(shape[0], classes, norm_logits, width))

    return make


def _mlp_maker(hidden: list[int], *, norm_logits: bool) -> NetworkMaker:
    def make(shape: Shape, classes: int, width: float) -> nn.Module:
        units = [narrowed(count, width) for count in hidden]
        return mlp(math.prod(shape), units, classes, norm_logits)

    return make

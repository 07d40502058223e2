"""The user's choices for one fit."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from wcp.ensemble import Learner
from wcp.learners.scikit_learn import as_learners
from wcp.learners.stage import BASELINE_STAGE, MAIN_STAGE, Stage
from wcp.nn import OwnModel
from wcp.perturb.losses import PLAIN_SIZES
from wcp.targets import Target
from wcp.training.checkpoints import Checkpoints
from wcp.training.recipe import Recipe
from wcp.training.runtime import Runtime


@dataclass
class FitConfig:
    """The choices for one fit. The estimators document those that have their parameters' names.

    Attributes
    ----------
    runtime : Runtime
        The device and the precision.
    seed : int
        The source of all randomness.
    seconds : float or None
        The whole time budget.
    deadline : float or None
        Its end, on the clock of `time.monotonic`.
    learners : sequence of Learner
        The user's own. Scikit-learn estimators among them are wrapped.
    checkpoints : Checkpoints or None
        Where the stages keep their state.
    folds : str or None
        A digest of the folds, since a model must not resume under others.
    """

    runtime: Runtime
    seed: int
    method: str | None = None
    steps: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    seconds: float | None = None
    deadline: float | None = None
    safeguard: bool = True
    flip: bool = False
    model: OwnModel | None = None
    learners: Sequence[Learner] = ()
    checkpoints: Checkpoints | None = None
    folds: str | None = None

    def __post_init__(self) -> None:
        self.learners = as_learners(self.learners)

    @cached_property
    def resumed_notes(self) -> Mapping[str, Any]:
        """What the fit had decided before it stopped. It is empty for a new fit."""
        if self.checkpoints is None:
            return {}
        state = self.checkpoints.load(BASELINE_STAGE) or self.checkpoints.load(MAIN_STAGE)
        return state["notes"] if state else {}

    @property
    def sized_for_gpu(self) -> bool:
        """Whether it has a GPU's larger networks and batches. A resumed fit keeps its sizes."""
        return self.resumed_notes.get("on_gpu", self.runtime.device.type not in ("cpu", "mps"))

    def recipe(self, default: Recipe, target: Target) -> Recipe:
        """Put the user's method, settings and steps into a `default` recipe."""
        default = target.adapt_recipe(default)
        recipe = default.using(self.method, **deepcopy(self.settings))
        if "mask" in self.settings and recipe.method_settings.get("drop_ratio") == 0:
            # Naming a mask asks for DropConnect, even where the recipe does without.
            ratio = self.settings.get("drop_ratio", PLAIN_SIZES.drop_ratio)
            recipe = recipe.using(drop_ratio=ratio)
        return recipe.lasting(self.steps or default.schedule.steps)

    def stage(self, name: str) -> Stage:
        """Set up the training of one network under these choices."""
        return Stage(
            name=name,
            runtime=self.runtime,
            seed=self.seed,
            deadline=self.deadline,
            checkpoints=self.checkpoints,
            notes={"folds": self.folds, "on_gpu": self.sized_for_gpu, "method": self.method},
        )

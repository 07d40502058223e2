"""One fit's choices, and the training of its stages under them."""

import time
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from torch import nn

from wcp.common import log
from wcp.ensemble import Learner
from wcp.learners.scikit_learn import as_learners
from wcp.nn import OwnModel
from wcp.perturb.losses import PLAIN_SIZES
from wcp.targets import Target
from wcp.training import ranks
from wcp.training.batches import TrainingSet
from wcp.training.checkpoints import Checkpoints
from wcp.training.loop import Trainer
from wcp.training.recipe import Recipe
from wcp.training.runtime import Runtime

BASELINE_STAGE, MAIN_STAGE = "labels-only", "training"

# Of a time budget, kept back for timing the steps and for the work after training.
_TIMING_SHARE = 0.01
_SPARE_SHARE = 0.04
_GPU_STEPS_PER_SECOND = 100  # a guess, which only decides whether the timed steps are compiled


@dataclass
class FitConfig:
    runtime: Runtime
    seed: int
    method: str | None = None
    steps: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    seconds: float | None = None  # the whole budget
    deadline: float | None = None  # on the clock of time.monotonic
    safeguard: bool = True
    flip: bool = False
    model: OwnModel | None = None
    learners: Sequence[Learner] = ()
    checkpoints: Checkpoints | None = None
    folds: str | None = None  # a digest of them, since a model must not resume under others

    def __post_init__(self) -> None:
        self.learners = as_learners(self.learners)

    @cached_property
    def resumed_notes(self) -> Mapping[str, Any]:
        """What the fit had decided before it stopped. It is empty for a new fit."""
        stages = BASELINE_STAGE, MAIN_STAGE
        states = (self.checkpoints.load(stage) for stage in stages) if self.checkpoints else ()
        return next((state["notes"] for state in states if state), {})

    @property
    def sized_for_gpu(self) -> bool:
        """A GPU gets larger networks and batches, which a fit keeps wherever it is resumed."""
        return self.resumed_notes.get("on_gpu", self.runtime.device.type not in ("cpu", "mps"))

    def recipe(self, default: Recipe, target: Target) -> Recipe:
        """`default` with the user's method, settings and steps."""
        default = target.adapt_recipe(default)
        recipe = default.using(self.method, **deepcopy(self.settings))
        if "mask" in self.settings and recipe.method_settings.get("drop_ratio") == 0:
            # Naming a mask asks for DropConnect, even where the recipe does without.
            ratio = self.settings.get("drop_ratio", PLAIN_SIZES.drop_ratio)
            recipe = recipe.using(drop_ratio=ratio)
        return recipe.lasting(self.steps or default.schedule.steps)

    def trainer(
        self, stage: str, model: nn.Module, data: TrainingSet, recipe: Recipe, share: float = 1.0
    ) -> Trainer:
        """A trainer for `stage`, at its checkpoint if it has one.

        A `share` of the time left becomes a number of steps once, here. That is checkpointed, so
        a resumed run keeps its schedule however fast the machine now is.
        """
        state = self.checkpoints.load(stage) if self.checkpoints else None
        if state is not None and state["notes"].get("folds") != self.folds:
            log.warning(f"The checkpoint of {stage} held out other labels, so it starts again.")
            state = None
        if state is not None and state["model"].keys() != model.state_dict().keys():
            log.warning(f"The checkpoint of {stage} is of another network, so it starts again.")
            state = None
        trial = None
        if state is not None:
            recipe = recipe.lasting(state["notes"]["steps"])
        elif self.deadline is not None:
            budget = ranks.agreed((self.deadline - time.monotonic()) * share)
            likely = recipe.lasting(max(1000, round(budget * _GPU_STEPS_PER_SECOND)))
            trial = Trainer(deepcopy(model), data, deepcopy(likely), self.runtime, self.seed)
            timed_for = max(0.1, budget * _TIMING_SHARE)
            steps = trial.steps_until(self.deadline, share * (1 - _SPARE_SHARE), timed_for)
            recipe = recipe.lasting(steps)
        trainer = Trainer(model, data, recipe, self.runtime, self.seed)
        if trial is not None:
            trainer.compiles = trial.compiles  # The budget holds only at the pace that was timed.
        trainer.notes |= {
            "steps": trainer.steps,
            "folds": self.folds,
            "on_gpu": self.sized_for_gpu,
            "method": self.method,
        }
        if state is not None:
            trainer.load_state_dict(state)
        else:
            self._keep(stage, trainer)
        return trainer

    def finish(self, stage: str, trainer: Trainer) -> nn.Module:
        """Train to the end. The model comes back on the CPU."""
        trainer.run(stage, self.checkpoints)
        self._keep(stage, trainer)
        return trainer.result().cpu()

    def _keep(self, stage: str, trainer: Trainer) -> None:
        if self.checkpoints:
            self.checkpoints.save(stage, trainer.state_dict())

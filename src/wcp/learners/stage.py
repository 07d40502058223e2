"""The training of one network within a fit, with its checkpoints and its share of the time."""

import time
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from torch import nn

from wcp.common import log
from wcp.training import ranks
from wcp.training.batches import TrainingSet
from wcp.training.checkpoints import Checkpoints
from wcp.training.loop import Trainer
from wcp.training.recipe import Recipe
from wcp.training.runtime import Runtime

BASELINE_STAGE = "labels-only"
MAIN_STAGE = "training"

# This share of a time budget goes into timing the steps.
_TIMING_SHARE = 0.01
_LEAST_TIMING_SECONDS = 0.1
# This share is kept back for the work after training.
_SPARE_SHARE = 0.04
# These are rough figures, which only decide whether the timed steps are compiled.
_GPU_STEPS_PER_SECOND = 100
_FEWEST_ASSUMED_STEPS = 1000


@dataclass(frozen=True, kw_only=True)
class Stage:
    """One training of a fit. `FitConfig.stage` makes it, and describes the other attributes.

    Attributes
    ----------
    name : str
        It names the checkpoint and the progress bar.
    notes : mapping
        What the fit has decided, to be kept in the checkpoint. "folds" must match to resume.
    """

    name: str
    runtime: Runtime
    seed: int
    deadline: float | None
    checkpoints: Checkpoints | None
    notes: Mapping[str, Any]

    def trainer(
        self, model: nn.Module, data: TrainingSet, recipe: Recipe, time_share: float = 1.0
    ) -> Trainer:
        """Make the trainer, at its checkpoint if it has one.

        The `time_share` of the time left becomes a number of steps once, here. That is
        checkpointed, so a resumed run keeps its schedule however fast the machine now is.
        """
        state = self._resumable_state(model)
        if state is not None:
            trainer = self._trainer(model, data, recipe.lasting(state["notes"]["steps"]))
            trainer.load_state_dict(state)
            return trainer
        if self.deadline is None:
            trainer = self._trainer(model, data, recipe)
        else:
            trainer = self._timed_trainer(model, data, recipe, self.deadline, time_share)
        self._save(trainer)
        return trainer

    def train(self, trainer: Trainer, until: float = 1.0) -> None:
        """Train up to the share `until` of the schedule."""
        trainer.run(self.name, self.checkpoints, until=until)

    def finish(self, trainer: Trainer) -> nn.Module:
        """Train to the end, and give the model on the CPU."""
        self.train(trainer)
        self._save(trainer)
        return trainer.result().cpu()

    def _resumable_state(self, model: nn.Module) -> dict[str, Any] | None:
        state = self.checkpoints.load(self.name) if self.checkpoints else None
        if state is None:
            return None
        if state["notes"].get("folds") != self.notes["folds"]:
            log.warning(f"The checkpoint of {self.name} held out other labels, so it starts again.")
            return None
        if state["model"].keys() != model.state_dict().keys():
            log.warning(f"The checkpoint of {self.name} is of another network, so it starts again.")
            return None
        return state

    def _trainer(self, model: nn.Module, data: TrainingSet, recipe: Recipe) -> Trainer:
        trainer = Trainer(model, data, recipe, self.runtime, self.seed)
        trainer.notes |= {"steps": trainer.steps, **self.notes}
        return trainer

    def _timed_trainer(
        self, model: nn.Module, data: TrainingSet, recipe: Recipe, deadline: float, share: float
    ) -> Trainer:
        """Time some steps on a copy, and make a trainer with as many as the time allows."""
        seconds = ranks.agreed((deadline - time.monotonic()) * share)
        assumed_steps = max(_FEWEST_ASSUMED_STEPS, round(seconds * _GPU_STEPS_PER_SECOND))
        trial_recipe = deepcopy(recipe.lasting(assumed_steps))
        trial = Trainer(deepcopy(model), data, trial_recipe, self.runtime, self.seed)
        training_share = share * (1 - _SPARE_SHARE)
        timed_for = max(_LEAST_TIMING_SECONDS, seconds * _TIMING_SHARE)
        steps = trial.steps_until(deadline, training_share, timed_for)
        trainer = self._trainer(model, data, recipe.lasting(steps))
        trainer.compiles = trial.compiles  # The budget holds only at the pace that was timed.
        return trainer

    def _save(self, trainer: Trainer) -> None:
        if self.checkpoints:
            self.checkpoints.save(self.name, trainer.state_dict())

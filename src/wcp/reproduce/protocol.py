"""One cell of a table: select on validation data, retrain on everything, test the final model."""

import copy
import hashlib
import json
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from wcp.common import log
from wcp.learners.config import FitConfig
from wcp.modalities.augment import ImageViews, noisy_rows
from wcp.nn import build_own_network
from wcp.reproduce.papers import ALL_LABELS, Setup
from wcp.reproduce.preparation import data_digest, scaled_data
from wcp.reproduce.tables import Row, Settings
from wcp.storage.files import write_file
from wcp.storage.run_files import discard_checkpoints
from wcp.targets import UNLABELED, draw_labels
from wcp.training.batches import TrainingSet, apply
from wcp.training.checkpoints import Checkpoints
from wcp.training.loop import Trainer
from wcp.training.runtime import Runtime
from wcp.uncertainty.class_prior import class_shares

# Selection uses a seed apart from those that are reported.
_SELECTION_SEED = 1000
# Raise this when a method changes its results, so that runs of the earlier one are not mixed in.
_REVISION = 2
_TIMING_SECONDS = 0.2


@dataclass(frozen=True)
class Conditions:
    """What the user chose for a whole table.

    Parameters
    ----------
    out : Path
        The folder of the results.
    runtime : Runtime
        The device to train on.
    seeds : int
        How many runs each cell gets.
    variant : str, default="released"
        A key of `VARIANTS`.
    steps : int, optional
        The length that every schedule is scaled to.
    select : bool, default=True
        Whether validation picks among a row's candidates. If not, the first is taken.
    folder : Path, optional
        Where the data is, in place of a download.
    data_set : str, optional
        Another data set than the table's own.
    model : str, optional
        Another network than the table's own, as "module:function".
    width : float, default=1.0
        A factor on the units of the table's own network.
    bfloat16 : bool, default=False
        Whether to compute in bfloat16 even where the recipe does not.
    """

    out: Path
    runtime: Runtime
    seeds: int
    variant: str = "released"
    steps: int | None = None
    select: bool = True
    folder: Path | None = None
    data_set: str | None = None
    model: str | None = None
    width: float = 1.0
    bfloat16: bool = False


class _Split(NamedTuple):
    """A training set, and the inputs and labels on which its model is scored."""

    training: TrainingSet
    test_inputs: Tensor
    test_labels: Tensor

    def test_error(self, trainer: Trainer) -> float:
        model = trainer.result()
        outputs = apply(model, self.test_inputs, self.training.view, trainer.runtime.device)
        return (outputs.argmax(dim=1) != self.test_labels).double().mean().item()


class Cell:
    """The runs of one row with one number of labels, which are kept on disk as they finish.

    Parameters
    ----------
    row : Row
        The method, and its changes to `setup`.
    labels : int
        The number of labels, or `ALL_LABELS`.
    setup : Setup
        The table's setup for that method.
    conditions : Conditions
        The user's changes to it.
    """

    def __init__(self, row: Row, labels: int, setup: Setup, conditions: Conditions) -> None:
        self.row = row
        self.labels = labels
        self.conditions = conditions
        self.candidates = row.candidates if conditions.select else row.candidates[:1]
        self._recipe_steps = setup.recipe.schedule.steps
        setup = setup.using(**row.settings).scheduled(steps=conditions.steps or self._recipe_steps)
        self.setup = replace(setup, data_set=conditions.data_set or setup.data_set)
        wants_bfloat16 = setup.bfloat16 or conditions.bfloat16
        runtime = conditions.runtime
        self._runtime = replace(runtime, bfloat16=wants_bfloat16 and runtime.bfloat16)

    @property
    def steps(self) -> int:
        """The length of each run."""
        return self.setup.recipe.schedule.steps

    @property
    def departures(self) -> list[str]:
        """How the user's options have taken this cell away from its recipe."""
        departures = []
        if self.conditions.data_set is not None:
            departures.append(f"the data set {self.conditions.data_set}")
        if self.conditions.model is not None:
            departures.append(f"the model {self.conditions.model}")
        elif self.conditions.width != 1:
            departures.append(f"{self.conditions.width:g} of the network's width")
        if self._runtime.bfloat16 and not self.setup.bfloat16:
            departures.append("bfloat16 in place of float32")
        if self.steps != self._recipe_steps:
            departures.append(f"schedules scaled to {self.steps:,} steps")
        return departures

    @cached_property
    def description(self) -> dict[str, Any]:
        """Everything that decides the result, as JSON. Cells that agree on it share their runs."""
        recipe = self.setup.recipe
        description = {
            "data": self.setup.data_set,
            "data_digest": data_digest(self.setup.data_set, self.conditions.folder),
            "scaling": self.setup.scaling,
            "labels": self.labels,
            "model": self.conditions.model,
            "width": self.conditions.width,
            "revision": _REVISION,
            "method": recipe.method,
            "settings": recipe.method_settings,
            "candidates": self.candidates,
            "batch": [recipe.labeled_batch, recipe.unlabeled_batch],
            "schedule": asdict(recipe.schedule),
            "precision": "bfloat16" if self._runtime.bfloat16 else "float32",
        }
        return json.loads(json.dumps(description, default=repr))

    @cached_property
    def path(self) -> Path:
        """The file of its record. A change to the description's spelling loses finished runs."""
        key = _sha256(json.dumps(self.description, sort_keys=True))[:16]
        return self.conditions.out / "cells" / f"{key}.json"

    @cached_property
    def record(self) -> dict[str, Any]:
        """The description, the candidates' validation errors, and the finished runs by seed."""
        if self.path.exists():
            return json.loads(self.path.read_bytes())
        return {**self.description, "validation_errors": [], "runs": {}}

    @property
    def pending_runs(self) -> int:
        """How many runs `complete` has yet to make."""
        return len(self._pending_candidates()) + len(self._pending_seeds())

    def complete(self) -> None:
        """Make the runs that are missing, and keep each as soon as it ends."""
        validation_errors = self.record["validation_errors"]
        for candidate in self._pending_candidates():
            run = self._run(candidate, _SELECTION_SEED, validating=True)
            validation_errors.append(run["error"])
            self._save_record()
        best = validation_errors.index(min(validation_errors)) if validation_errors else 0
        self.record["selected"] = self.description["candidates"][best]

        title = f"{self.row.title}, {self.labels or 'all'} labels"
        for seed in self._pending_seeds():
            run = self._run(self.candidates[best], seed, validating=False)
            self.record["runs"][str(seed)] = run
            self._save_record()
            log.info(f"{title}, seed {seed}: {run['error']:.2%} error")

    def learning_curve(self, seed: int, shares: Sequence[float]) -> list[float]:
        """Give one run's validation error after each of these shares of the method's own steps."""
        split = self._split(seed, validating=True)
        trainer = self._trainer(self.candidates[0], split.training, FitConfig(self._runtime, seed))
        warm_start = trainer.warm_start_steps / trainer.steps
        errors = []
        for share in shares:
            trainer.run(until=warm_start + share * (1 - warm_start))
            errors.append(split.test_error(trainer))
        return errors

    def seconds_per_step(self) -> float:
        """Time a few training steps."""
        split = self._split(seed=0, validating=False)
        config = FitConfig(self._runtime, seed=0)
        trainer = self._trainer(self.candidates[0], split.training, config)
        return trainer.seconds_per_step(_TIMING_SECONDS)

    def _pending_candidates(self) -> Sequence[Settings]:
        if len(self.candidates) == 1:  # There is nothing to select.
            return []
        return self.candidates[len(self.record["validation_errors"]) :]

    def _pending_seeds(self) -> list[int]:
        finished = self.record["runs"]
        return [seed for seed in range(self.conditions.seeds) if str(seed) not in finished]

    @property
    def _checkpoint_root(self) -> Path:
        return self.path.with_suffix("")

    def _save_record(self) -> None:
        """Write the record, and then delete the checkpoints that it makes needless."""
        write_file(self.path, json.dumps(self.record))
        for folder in [*self._checkpoint_root.glob("*/"), self._checkpoint_root]:
            discard_checkpoints(folder)
            with suppress(OSError):  # It is gone, or holds something of the user's.
                folder.rmdir()

    def _split(self, seed: int, *, validating: bool) -> _Split:
        """Hide all of the training labels but those that `seed` draws."""
        setup = self.setup
        data = scaled_data(setup.data_set, self.conditions.folder, setup.scaling, validating)
        labels = data.train_labels
        if self.labels == ALL_LABELS:
            labeled = torch.arange(len(labels))
        else:
            labeled = torch.from_numpy(draw_labels(labels.numpy(), self.labels, seed))
        codes = torch.full_like(labels, UNLABELED)
        codes[labeled] = labels[labeled]
        are_images = data.train_images.ndim == 4
        training = TrainingSet(
            inputs=data.train_images,
            codes=codes,
            labeled=[labeled],
            class_prior=class_shares(labels[labeled], classes=int(labels.max()) + 1),
            view=ImageViews(setup.shift, setup.flip) if are_images else noisy_rows,
        )
        return _Split(training, data.test_images, data.test_labels)

    def _trainer(self, candidate: Settings, data: TrainingSet, config: FitConfig) -> Trainer:
        shape = data.view(data.inputs[:1], "plain").shape[1:]
        classes = len(data.class_prior)
        setup = self.setup.using(**candidate)
        with config.runtime.seeded(config.seed):
            if self.conditions.model is None:
                setup = setup.at_width(self.conditions.width)
                model = setup.network(shape, classes, setup.width)
            else:
                model = build_own_network(self.conditions.model, tuple(shape), classes)
        recipe = setup.recipe
        layer_names = {name for name, _ in model.named_modules()}
        if not layer_names.issuperset(recipe.method_settings.get("drop_layers", ())):
            log.warning("The model lacks CNN-13's layer names; its middle layer drops connections.")
            recipe = recipe.using(drop_layers=None)
        return config.stage("training").trainer(model, data, copy.deepcopy(recipe))

    def _run(self, candidate: Settings, seed: int, *, validating: bool) -> dict[str, Any]:
        """Train one model, from its checkpoint if it has one, and give its entry in the record."""
        split = self._split(seed, validating=validating)
        folder = self._checkpoint_root / _sha256(repr((seed, candidate)))[:8]
        checkpoints = Checkpoints(folder, {})
        config = FitConfig(self._runtime, seed, checkpoints=checkpoints)
        trainer = self._trainer(candidate, split.training, config)
        resumed_at = trainer.done
        start = time.perf_counter()
        trainer.run("training", checkpoints)
        seconds = time.perf_counter() - start
        (labeled,) = split.training.labeled
        return {
            "error": split.test_error(trainer),
            "seconds_per_step": seconds / max(1, trainer.done - resumed_at),
            "labeled_rows": "all" if self.labels == ALL_LABELS else labeled.tolist(),
        }


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()

"""One cell of a table: select on validation data, retrain on everything, test the final model."""

import copy
import hashlib
import json
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from wcp.common import log
from wcp.common.plugins import look_up
from wcp.geometry import Projection
from wcp.learners.config import FitConfig
from wcp.modalities.augment import ImageViews, noisy_rows
from wcp.nn import build_network
from wcp.reproduce.data_sets import DATA_SETS, ImageSet, fit_zca
from wcp.reproduce.papers import Setup
from wcp.reproduce.tables import ALL, Row, Settings
from wcp.storage.files import write_file
from wcp.storage.run_files import discard_checkpoints
from wcp.targets import draw_labels
from wcp.training.batches import TrainingSet, apply
from wcp.training.checkpoints import Checkpoints
from wcp.training.loop import Trainer
from wcp.training.runtime import Runtime
from wcp.uncertainty.class_prior import class_shares

_VALIDATION_SHARE = 0.2
_SELECTION_SEED = 1000  # apart from the seeds that are reported
# Raise it when a method changes its results, so that runs of the earlier one are not mixed in.
_REVISION = 2


@dataclass(frozen=True)
class Conditions:
    """What the user chose for a whole table."""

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


@dataclass
class Cell:
    row: Row
    labels: int
    setup: Setup
    conditions: Conditions

    def __post_init__(self) -> None:
        setup = self.setup.using(self.setup.recipe.method, **self.row.settings)
        setup = setup.scheduled(steps=self.conditions.steps or setup.recipe.schedule.steps)
        self._full_steps = self.setup.recipe.schedule.steps
        self.setup = replace(setup, data_set=self.conditions.data_set or setup.data_set)
        self.candidates = self.row.candidates if self.conditions.select else self.row.candidates[:1]
        wants_bfloat16 = setup.bfloat16 or self.conditions.bfloat16
        bfloat16 = wants_bfloat16 and self.conditions.runtime.bfloat16
        self._runtime = replace(self.conditions.runtime, bfloat16=bfloat16)

    @property
    def departures(self) -> list[str]:
        """How the user's options have taken this cell away from its recipe."""
        found = []
        if self.conditions.data_set is not None:
            found.append(f"the data set {self.conditions.data_set}")
        if self.conditions.model is not None:
            found.append(f"the model {self.conditions.model}")
        elif self.conditions.width != 1:
            found.append(f"{self.conditions.width:g} of the network's width")
        if self._runtime.bfloat16 and not self.setup.bfloat16:
            found.append("bfloat16 in place of float32")
        if self.setup.recipe.schedule.steps != self._full_steps:
            found.append(f"schedules scaled to {self.setup.recipe.schedule.steps:,} steps")
        return found

    @cached_property
    def described(self) -> dict[str, Any]:
        """Everything that decides the result. Cells that agree on it share their runs."""
        recipe = self.setup.recipe
        facts = {
            "data": self.setup.data_set,
            "data_digest": _digest(_load(self.setup.data_set, self.conditions.folder)),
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
        return json.loads(json.dumps(facts, default=repr))

    @cached_property
    def _path(self) -> Path:
        key = hashlib.sha256(json.dumps(self.described, sort_keys=True).encode()).hexdigest()[:16]
        return self.conditions.out / "cells" / f"{key}.json"

    @cached_property
    def record(self) -> dict[str, Any]:
        if self._path.exists():
            return json.loads(self._path.read_bytes())
        return {**self.described, "validation_errors": [], "runs": {}}

    @property
    def pending_runs(self) -> int:
        seeds = sum(str(seed) not in self.record["runs"] for seed in range(self.conditions.seeds))
        trials = len(self.candidates) - len(self.record["validation_errors"])
        return seeds + (trials if len(self.candidates) > 1 else 0)

    def complete(self) -> None:
        """Make the runs that are missing, keeping each as soon as it ends."""
        errors = self.record["validation_errors"]
        while len(self.candidates) > 1 and len(errors) < len(self.candidates):
            errors.append(self._run(self.candidates[len(errors)], _SELECTION_SEED, True)["error"])
            self._keep()
        chosen = errors.index(min(errors)) if errors else 0
        self.record["selected"] = self.described["candidates"][chosen]
        for seed in range(self.conditions.seeds):
            if str(seed) not in self.record["runs"]:
                run = self._run(self.candidates[chosen], seed, False)
                self.record["runs"][str(seed)] = run
                self._keep()
                cell = f"{self.row.title}, {self.labels or 'all'} labels"
                log.info(f"{cell}, seed {seed}: {run['error']:.2%} error")

    def learning_curve(self, seed: int, shares: Sequence[float]) -> list[float]:
        """Give one run's validation error after each of these shares of the method's own steps."""
        data, inputs, labels = self._split(seed, validating=True)
        trainer = self._trainer(self.candidates[0], data, FitConfig(self._runtime, seed))
        start = trainer.warm_start_steps / trainer.steps
        errors = []
        for share in shares:
            trainer.run(until=start + share * (1 - start))
            errors.append(_error(trainer, inputs, labels))
        return errors

    def seconds_per_step(self) -> float:
        data, _, _ = self._split(0, False)
        return self._trainer(
            self.candidates[0], data, FitConfig(self._runtime, 0)
        ).seconds_per_step(0.2)

    def _keep(self) -> None:
        write_file(self._path, json.dumps(self.record))
        for folder in (*self._path.with_suffix("").glob("*/"), self._path.with_suffix("")):
            discard_checkpoints(folder)
            with suppress(OSError):  # it is gone, or holds something of the user's
                folder.rmdir()

    def _split(self, seed: int, validating: bool) -> tuple[TrainingSet, Tensor, Tensor]:
        """The training set, and the inputs and labels on which to score it."""
        data = _scaled(self.setup.data_set, self.conditions.folder, self.setup.scaling, validating)
        inputs, labels, scored_inputs, scored_labels = data
        kept = torch.arange(len(labels))
        if self.labels != ALL:
            kept = torch.from_numpy(draw_labels(labels.numpy(), self.labels, seed))
        codes = torch.full_like(labels, -1).index_copy_(0, kept, labels[kept])
        view = ImageViews(self.setup.shift, self.setup.flip) if inputs.ndim == 4 else noisy_rows
        prior = class_shares(labels[kept], int(labels.max()) + 1)
        return TrainingSet(inputs, codes, [kept], prior, view), scored_inputs, scored_labels

    def _trainer(self, settings: Settings, data: TrainingSet, job: FitConfig) -> Trainer:
        shape, classes = data.view(data.inputs[:1], "plain").shape[1:], len(data.class_prior)
        setup = self.setup.using(self.setup.recipe.method, **settings)
        if self.conditions.model is None:
            setup = setup.at_width(self.conditions.width)
        recipe = setup.recipe
        with job.runtime.seeded(job.seed):
            if self.conditions.model is None:
                model = setup.network(shape, classes, setup.width)
            else:
                design = {"kind": "own", "shape": shape, "classes": classes}
                model = build_network(design, self.conditions.model)
        if set(recipe.method_settings.get("drop_layers", ())) - dict(model.named_modules()).keys():
            log.warning("The model lacks CNN-13's layer names; its middle layer drops connections.")
            recipe = recipe.using(drop_layers=None)
        return job.trainer("training", model, data, copy.deepcopy(recipe))

    def _run(self, settings: Settings, seed: int, validating: bool) -> dict[str, Any]:
        data, inputs, labels = self._split(seed, validating)
        key = hashlib.sha256(repr((seed, settings)).encode()).hexdigest()[:8]
        folder = self._path.with_suffix("") / key
        job = FitConfig(self._runtime, seed, checkpoints=Checkpoints(folder, {}))
        trainer = self._trainer(settings, data, job)
        start, resumed_at = time.perf_counter(), trainer.done
        trainer.run("training", job.checkpoints)
        seconds = (time.perf_counter() - start) / max(1, trainer.done - resumed_at)
        return {
            "error": _error(trainer, inputs, labels),
            "seconds_per_step": seconds,
            "labeled_rows": "all" if self.labels == ALL else data.labeled[0].tolist(),
        }


def _error(trainer: Trainer, inputs: Tensor, labels: Tensor) -> float:
    outputs = apply(trainer.result(), inputs, trainer.data.view, trainer.runtime.device)
    return (outputs.argmax(1) != labels).double().mean().item()


@lru_cache(maxsize=1)
def _load(name: str, folder: Path | None) -> ImageSet:
    return ImageSet(*look_up("data set", name, DATA_SETS)(folder))


def _digest(data: ImageSet) -> str:
    parts = (tensor[:: max(1, len(tensor) // 500)].contiguous().numpy() for tensor in data)
    content = repr([t.shape for t in data]).encode() + b"".join(p.tobytes() for p in parts)
    return hashlib.sha256(content).hexdigest()[:16]


@lru_cache(maxsize=2)
def _scaled(name: str, folder: Path | None, scaling: str, validating: bool) -> ImageSet:
    """The scaled data. When `validating`, a fifth of the training set stands in for the test."""
    data = _load(name, folder)
    if validating:
        order = torch.randperm(len(data.train_labels), generator=torch.Generator().manual_seed(0))
        aside, rest = order.tensor_split([round(_VALIDATION_SHARE * len(order))])
        data = ImageSet(*(part[rows] for rows in (rest, aside) for part in data[:2]))
    scale = _SCALINGS[scaling](data.train_images)
    return data._replace(train_images=scale(data.train_images), test_images=scale(data.test_images))


def _fit_projection(images: Tensor) -> Callable[[Tensor], Tensor]:
    with Runtime.pick("cpu").seeded("projection"):
        projection = Projection.fit(images.flatten(1).float())
    return lambda batch: projection(batch.flatten(1).float())


_SCALINGS: Mapping[str, Callable[[Tensor], Callable[[Tensor], Tensor]]] = {
    "zca": fit_zca,
    "projected": _fit_projection,
    "centred": lambda _: lambda batch: batch / 255 - 0.5,
    "unit": lambda _: lambda batch: batch,  # the view turns bytes into 0 to 1
}

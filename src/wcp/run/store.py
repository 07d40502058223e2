"""A run on disk. docs/run-format.md describes its files."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from torch import Tensor, nn

from wcp.annotations.store import LabelStore
from wcp.common import InputError
from wcp.data.parsing.cells import format_cell
from wcp.ensemble import Blend
from wcp.learners import LEARNERS, Learner, as_learners
from wcp.modalities import MODALITIES
from wcp.nn import OwnModel
from wcp.run.migrations import Description, upgraded, upgraded_tensors
from wcp.run.model import HeldOutLabels, Run
from wcp.storage import run_files
from wcp.storage.files import remove_file, transaction, write_file
from wcp.storage.run_files import ANSWERS, DESCRIPTION, WEIGHTS, path_to_read, require_finished
from wcp.targets import TARGETS, Target
from wcp.uncertainty import Evidence
from wcp.uncertainty.novelty import Novelty

FORMAT = 3

_HELD_OUT_PREFIX = "held_out."
_ROW_HASHES_TENSOR = "row_hashes"
_NOVELTY_PREFIX = "novelty."
# Any of these may come of files that were cut short or edited.
_SIGNS_OF_DAMAGE = (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError)


def write_run(folder: Path, run: Run, parameters: Mapping[str, Any]) -> None:
    """Write all of the run's files, or none. The estimator's `parameters` are kept with it."""
    weights = safetensors.torch.save(_tensors_of(run), run_files.WEIGHTS_METADATA)
    description = {
        "format": FORMAT,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        "modality": run.modality.to_json(),
        "target": {"kind": run.target.kind, **run.target.to_json()},
        "experts": run.designs,
        "parameters": parameters,
        "evidence": {name: value for name, value in vars(run.evidence).items() if name != "metric"},
        "unlabeled_rows": run.unlabeled_rows,
        "answers": bool(run.sheet_labels),
        "history": run.history,
    }
    text = json.dumps(description, indent=1, default=_as_json)
    with run_files.locked(folder), transaction():
        run_files.require_ours(folder, [WEIGHTS, DESCRIPTION])
        if run.sheet_labels:
            run_files.require_ours(folder, [ANSWERS])
            cells = {key: format_cell(label) for key, label in run.sheet_labels.items()}
            write_file(folder / ANSWERS, json.dumps(cells, indent=1, ensure_ascii=False))
        elif run_files.is_ours(folder / ANSWERS):
            remove_file(folder / ANSWERS)
        write_file(folder / WEIGHTS, weights)
        write_file(folder / DESCRIPTION, text)  # It comes last, as it marks the run as finished.


def _tensors_of(run: Run) -> dict[str, Tensor]:
    tensors = run.blend.state_dict()
    if run.held_out and run.novelty:
        for field, tensor in run.held_out._asdict().items():
            tensors[_HELD_OUT_PREFIX + field] = tensor
        tensors |= run.novelty.state_dict(prefix=_NOVELTY_PREFIX)
        tensors[_ROW_HASHES_TENSOR] = run.row_hashes
    # Safetensors refuses tensors that share memory or are not contiguous.
    return {
        name: tensor.clone(memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }


def _as_json(value: Any) -> Any:
    """Convert a value that `json` cannot write."""
    if isinstance(value, set | pd.Index | np.ndarray):
        return list(value)
    return value.item() if isinstance(value, np.generic) else str(value)


def read_run(folder: Path, own: OwnModel | None, learners: Sequence[Any]) -> tuple[Run, dict]:
    """Give the run and its estimator's parameters.

    A run holds no code, so the user's `own` model and `learners` must be passed again.
    """
    require_finished(folder)
    own_learners = as_learners(learners)
    try:
        description = json.loads(path_to_read(folder, DESCRIPTION).read_bytes())
        if description["format"] > FORMAT:
            raise InputError(f"{folder} has the newer format {description['format']}. Upgrade wcp.")
        description = upgraded(description)
        weights = path_to_read(folder, WEIGHTS).read_bytes()
        if hashlib.sha256(weights).hexdigest() != description["weights_sha256"]:
            raise ValueError(f"{WEIGHTS} is not the file that was saved")
        tensors = upgraded_tensors(safetensors.torch.load(weights))
        run = _rebuilt(description, tensors, own, own_learners)
        run.stored = LabelStore(folder, run.target.column).entries()
        run.sheet_labels = {
            key: entry.label for key, entry in run.stored.items() if entry.label is not None
        }
        return run, dict(description["parameters"])
    except InputError:
        raise
    except _SIGNS_OF_DAMAGE as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(f"The run in {folder} is damaged: {reason[:200]}.") from error


def _rebuilt(
    description: Description,
    tensors: dict[str, Tensor],
    own: OwnModel | None,
    learners: Sequence[Learner],
) -> Run:
    modality = _from_json(MODALITIES, description["modality"])
    target = _from_json(TARGETS, description["target"])
    run = Run(
        modality=modality,
        target=target,
        blend=Blend(_blank_experts(description["experts"], target, own, learners), target).eval(),
        designs=description["experts"],
        evidence=_evidence(description["evidence"], target),
        history=description["history"],
        unlabeled_rows=description["unlabeled_rows"],
    )
    if _ROW_HASHES_TENSOR in tensors:
        run.row_hashes = tensors.pop(_ROW_HASHES_TENSOR)
        run.held_out = HeldOutLabels(**_pop_prefixed(tensors, _HELD_OUT_PREFIX))
        run.novelty = Novelty(**_pop_prefixed(tensors, _NOVELTY_PREFIX))
    run.blend.load_state_dict(tensors)
    return run


def _from_json(classes: Mapping[str, Any], stored: Description) -> Any:
    """Rebuild a modality or a target with the one of `classes` that its "kind" names."""
    fields = dict(stored)
    return _look_up(classes, fields.pop("kind"), remedy="Upgrade wcp").from_json(fields)


def _blank_experts(
    designs: Mapping[str, Description],
    target: Target,
    own: OwnModel | None,
    learners: Sequence[Learner],
) -> dict[str, nn.Module]:
    by_name = {learner.name: learner for learner in learners}
    built_in = {learner.name: learner for learner in LEARNERS}
    remedy = "If it is your own learner, pass it again: wcp.load(run, learners=[...])"
    experts = {}
    with torch.random.fork_rng(devices=[]):  # Building networks draws their initial weights.
        for name, design in designs.items():
            learner = _look_up(by_name | built_in, design["learner"], remedy)
            experts[name] = learner.blank(design, target, own)
    return experts


def _evidence(stored: Description, target: Target) -> Evidence:
    evidence = Evidence(**stored, metric=target.metric)
    if evidence.interval is None:
        return evidence
    low, high = evidence.interval  # JSON has made a list of it.
    return replace(evidence, interval=(low, high))


def _look_up(known: Mapping[str, Any], kind: str, remedy: str) -> Any:
    if kind not in known:
        raise InputError(f"The run uses {kind!r}, which this wcp lacks. {remedy}.")
    return known[kind]


def _pop_prefixed(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    names = [name for name in tensors if name.startswith(prefix)]
    return {name.removeprefix(prefix): tensors.pop(name) for name in names}

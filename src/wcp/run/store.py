"""A run on disk. docs/run-format.md describes its files."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch

from wcp.annotations.store import LabelStore
from wcp.common import InputError
from wcp.data.parsing.cells import format_cell
from wcp.ensemble import Blend
from wcp.learners import LEARNERS, Learner, as_learners
from wcp.modalities import MODALITIES
from wcp.nn import OwnModel
from wcp.run.model import HeldOutLabels, Run
from wcp.storage import run_files
from wcp.storage.files import remove_file, together, write_file
from wcp.storage.run_files import ANSWERS, DESCRIPTION, WEIGHTS, current, require_finished
from wcp.targets import TARGETS
from wcp.uncertainty import Evidence
from wcp.uncertainty.novelty import Novelty

FORMAT = 2
_HELD_OUT_TENSORS = [f"held_out.{n}" for n in ("rows", "labels", "answers", "weights", "slips")]


def write_run(folder: Path, run: Run, parameters: Mapping[str, Any]) -> None:
    tensors = run.blend.state_dict()
    if run.held_out and run.novelty:
        tensors |= dict(zip(_HELD_OUT_TENSORS, run.held_out, strict=True))
        tensors |= run.novelty.state_dict(prefix="novelty.") | {"tickets": run.row_hashes}
    tensors = {name: t.clone(memory_format=torch.contiguous_format) for name, t in tensors.items()}
    weights = safetensors.torch.save(tensors, run_files.WEIGHTS_METADATA)
    description = {
        "format": FORMAT,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        "modality": {"kind": run.modality.kind, **asdict(run.modality)},
        "target": {"kind": run.target.kind, **run.target.to_json()},
        "experts": run.designs,
        "parameters": parameters,
        "evidence": {n: v for n, v in vars(run.evidence).items() if n != "metric"},
        "unlabeled_rows": run.unlabeled_rows,
        "answers": bool(run.sheet_labels),
        "history": run.history,
    }
    text = json.dumps(description, indent=1, default=_plain)
    with run_files.claimed(folder), together():
        run_files.require_ours(folder, [WEIGHTS, DESCRIPTION] + [ANSWERS] * bool(run.sheet_labels))
        if run.sheet_labels:
            spelled = {key: format_cell(label) for key, label in run.sheet_labels.items()}
            write_file(folder / ANSWERS, json.dumps(spelled, indent=1, ensure_ascii=False))
        elif run_files.is_ours(folder / ANSWERS):
            remove_file(folder / ANSWERS)
        write_file(folder / WEIGHTS, weights)
        write_file(folder / DESCRIPTION, text)  # last: it is what marks a run as finished


def _plain(value: Any) -> Any:
    if isinstance(value, set | pd.Index | np.ndarray):
        return list(value)
    return value.item() if isinstance(value, np.generic) else str(value)


def read_run(folder: Path, own: OwnModel | None, learners: Sequence[Learner]) -> tuple[Run, dict]:
    """The run, and the estimator's parameters."""
    require_finished(folder)
    try:
        stored = json.loads(current(folder, DESCRIPTION).read_bytes())
        if stored["format"] > FORMAT:
            raise InputError(f"{folder} has the newer format {stored['format']}. Upgrade wcp.")
        stored = _from_format_1(stored) if stored["format"] == 1 else stored
        weights = current(folder, WEIGHTS).read_bytes()
        if hashlib.sha256(weights).hexdigest() != stored["weights_sha256"]:
            raise ValueError(f"{WEIGHTS} is not the file that was saved")
        run = _rebuilt(stored, safetensors.torch.load(weights), own, learners)
        run.stored = LabelStore(folder, run.target.column).entries()
        run.sheet_labels = {key: e.label for key, e in run.stored.items() if e.label is not None}
        return run, dict(stored["parameters"])
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(f"The run in {folder} is damaged: {reason[:200]}.") from error


def _rebuilt(stored: dict, tensors: dict, own: OwnModel | None, learners: Sequence[Learner]) -> Run:
    def known(kinds: Mapping[str, Any], kind: str, remedy: str = "Upgrade wcp") -> Any:
        if kind not in kinds:
            raise InputError(f"The run uses {kind!r}, which this wcp lacks. {remedy}.")
        return kinds[kind]

    def taken(prefix: str) -> dict[str, torch.Tensor]:
        names = [name for name in tensors if name.startswith(prefix)]
        return {name.removeprefix(prefix): tensors.pop(name) for name in names}

    modality = known(MODALITIES, stored["modality"].pop("kind")).from_json(stored["modality"])
    target = known(TARGETS, stored["target"].pop("kind")).from_json(stored["target"])
    checks: dict[str, Any] = {}
    if "tickets" in tensors:
        checks = {
            "held_out": HeldOutLabels(*map(tensors.pop, _HELD_OUT_TENSORS)),
            "row_hashes": tensors.pop("tickets"),
        }
        checks["novelty"] = Novelty(**taken("novelty."))
    every: list[Any] = [*as_learners(learners), *LEARNERS]
    kinds, designs = {learner.name: learner for learner in every}, stored["experts"]
    remedy = "If it is your own learner, pass it again: wcp.load(run, learners=[...])"
    with torch.random.fork_rng([]):
        experts = {
            n: known(kinds, d["learner"], remedy).blank(d, target, own) for n, d in designs.items()
        }
    blend = Blend(experts, target).eval()
    blend.load_state_dict(tensors)
    interval = stored["evidence"].get("interval")
    stored["evidence"].pop("kind", None)
    evidence = Evidence(
        metric=target.metric, **stored["evidence"] | {"interval": interval and tuple(interval)}
    )
    facts = evidence, stored["history"], stored["unlabeled_rows"]
    return Run(modality, target, blend, designs, *facts, **checks)


def _from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    modality, design = old["preparation"], old["design"]
    kinds = {"features": "columns", "raw": "arrays", "pixels": "pixels"}
    tuned = design["kind"] == "finetuned"
    modality["kind"] = design["encoder"]["kind"] if tuned else kinds[modality["kind"]]
    target = {"kind": "classes", "column": old["target"], "classes": old["classes"]}
    network = {**design, "learner": "committee" if design["kind"] == "committee" else "network"}
    experts = {name: {"learner": name.removeprefix("plain_")} for name in old["experts"]}
    experts |= {name: network for name in ("network", "labels_only") if name in experts}
    target["dtype"] = old["classes_dtype"]
    return old | {"modality": modality, "target": target, "experts": experts, "answers": True}

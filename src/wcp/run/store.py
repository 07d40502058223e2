"""A run on disk: `run.json` and `model.safetensors`. docs/run-format.md describes both."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch

from wcp.common.errors import InputError
from wcp.fitting.evidence import Evidence
from wcp.io.files import write_file
from wcp.io.run_files import DESCRIPTION, WEIGHTS, require_finished
from wcp.modalities.base import Preparation
from wcp.networks.architectures import OwnModel, empty_blend
from wcp.networks.expert import Blend

FORMAT = 1
# The parameters that a loaded run takes over. Others may name code, and are only a record.
_RESTORED = (
    "steps",
    "time",
    "encoder",
    "finetune",
    "flip",
    "ignore",
    "unlabeled",
    "safeguard",
    "random_state",
)


@dataclass
class Run:
    """Everything that a fit leaves behind."""

    classes: np.ndarray
    target: str | None
    unlabeled_rows: int
    preparation: Preparation
    blend: Blend
    design: dict[str, Any]
    evidence: Evidence
    history: list[dict[str, float]]


def write_run(folder: Path, run: Run, parameters: Mapping[str, Any]) -> None:
    state = run.blend.state_dict().items()
    weights = safetensors.torch.save(
        {name: t.cpu().clone(memory_format=torch.contiguous_format) for name, t in state}
    )
    description = {
        "format": FORMAT,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        "classes": list(run.classes),
        "classes_dtype": run.classes.dtype.str,
        "target": run.target,
        "unlabeled_rows": run.unlabeled_rows,
        "parameters": parameters,
        "evidence": asdict(run.evidence),
        "design": run.design,
        "experts": list(run.blend.experts),
        "preparation": asdict(run.preparation),
        "history": run.history,
    }
    text = json.dumps(description, indent=1, default=_plain)
    write_file(folder / WEIGHTS, weights)
    write_file(folder / DESCRIPTION, text)  # last: it is what marks a run as finished


def _plain(value: Any) -> Any:
    if isinstance(value, set | pd.Index | np.ndarray):
        return list(value)
    return value.item() if isinstance(value, np.generic) else str(value)


def read_run(folder: Path, own: OwnModel | None) -> tuple[Run, dict[str, Any]]:
    """The run, and the estimator's parameters."""
    require_finished(folder)
    try:
        stored = json.loads((folder / DESCRIPTION).read_bytes())
        if stored["format"] > FORMAT:
            raise InputError(
                f"{folder} has format {stored['format']}, and this wcp reads up to {FORMAT}. "
                "Upgrade wcp to open it."
            )
        weights = (folder / WEIGHTS).read_bytes()
        if hashlib.sha256(weights).hexdigest() != stored["weights_sha256"]:
            raise ValueError(f"{WEIGHTS} is not the file that was saved")
        blend = empty_blend(stored["design"], stored["experts"], own).eval()
        blend.load_state_dict(safetensors.torch.load(weights))
        run = Run(
            np.array(stored["classes"], dtype=stored["classes_dtype"]),
            stored["target"],
            stored["unlabeled_rows"],
            Preparation.from_json(stored["preparation"]),
            blend,
            stored["design"],
            Evidence(**stored["evidence"]),
            stored["history"],
        )
        return run, {
            name: value for name, value in stored["parameters"].items() if name in _RESTORED
        }
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, RuntimeError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(f"The run in {folder} is damaged: {reason[:200]}.") from error

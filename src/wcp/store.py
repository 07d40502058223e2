"""A run on disk: `run.json` and `model.safetensors`. docs/run-format.md describes both."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from wcp.errors import InputError
from wcp.files import write_file

FORMAT = 1
DESCRIPTION, WEIGHTS = "run.json", "model.safetensors"


def write_run(folder: Path, description: Mapping[str, Any], state: Mapping[str, Tensor]) -> None:
    copies = {
        name: tensor.cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in state.items()
    }
    weights = safetensors.torch.save(copies)
    stamped = {
        "format": FORMAT,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        **description,
    }
    text = json.dumps(stamped, indent=1, ensure_ascii=False, default=str)
    write_file(folder / WEIGHTS, weights)
    write_file(folder / DESCRIPTION, text)  # last: it is what marks a run as finished


def read_run(folder: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    if not (folder / DESCRIPTION).is_file():
        raise InputError(f"{folder} is not a finished run: it has no {DESCRIPTION}.")
    with reading(folder):
        description = json.loads((folder / DESCRIPTION).read_bytes())
        if description["format"] > FORMAT:
            raise InputError(
                f"{folder} has format {description['format']}, and this wcp reads up to {FORMAT}. "
                "Upgrade wcp to open it."
            )
        weights = (folder / WEIGHTS).read_bytes()
        if hashlib.sha256(weights).hexdigest() != description["weights_sha256"]:
            raise ValueError(f"{WEIGHTS} is not the file that was saved")
        return description, safetensors.torch.load(weights)


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Report whatever does not add up in a stored run as damage."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, RuntimeError) as error:
        reason = (
            f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())
        )
        raise InputError(f"The run in {folder} is damaged: {reason[:200]}.") from error

"""A run's state on disk, as safetensors with a JSON outline, so that loading runs no code."""

import json
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from wcp.common.errors import InputError
from wcp.common.options import CHECKPOINT_EVERY
from wcp.storage.files import write_file
from wcp.storage.run_files import checkpoint_file, checkpoint_files, require_ours
from wcp.training import ranks

FORMAT = 1


class Checkpoints:
    """One file for each stage of a fit. `identity` is what must not change before resuming."""

    def __init__(
        self, folder: Path, identity: Mapping[str, Any], every: float = CHECKPOINT_EVERY
    ) -> None:
        self.folder = folder
        self.every = every
        self._identity = json.loads(json.dumps(identity, default=repr))
        self._saved_at = time.monotonic()
        self.stop_requested = False
        for path in checkpoint_files(folder):
            self._check(self._read(path, with_state=False)["identity"])

    def due(self) -> bool:
        """Tell whether it is time to save again."""
        return time.monotonic() - self._saved_at >= self.every

    def save(self, stage: str, state: Mapping[str, Any]) -> None:
        """Write the state of a stage. Of several processes, only the first does."""
        if ranks.rank() == 0:
            tensors: dict[str, Tensor] = {}
            outline = {
                "format": FORMAT,
                "identity": self._identity,
                "state": _split(state, tensors),
            }
            content = safetensors.torch.save(tensors, {"outline": json.dumps(outline)})
            path = checkpoint_file(self.folder, stage)
            require_ours(self.folder, [path.name])
            write_file(path, content)
        self._saved_at = time.monotonic()

    def load(self, stage: str) -> dict[str, Any] | None:
        """Read the state of a stage, if it has been saved."""
        path = checkpoint_file(self.folder, stage)
        return self._read(path, with_state=True)["state"] if path.exists() else None

    @contextmanager
    def deferring_signals(self) -> Iterator[None]:
        """Turn Ctrl-C and SIGTERM into `stop_requested`, so that a step is never cut in two."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return

        def request_stop(*_: object) -> None:
            self.stop_requested = True

        before = {
            kind: signal.signal(kind, request_stop) for kind in (signal.SIGINT, signal.SIGTERM)
        }
        try:
            yield
        finally:
            for kind, handler in before.items():
                signal.signal(kind, handler)

    def _read(self, path: Path, with_state: bool) -> dict[str, Any]:
        try:
            with safetensors.safe_open(path, "pt") as file:
                outline = json.loads(file.metadata()["outline"])
                newer = outline["format"] > FORMAT
                if with_state and not newer:
                    outline["state"] = _join(outline["state"], file)
        except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged ({error}). Delete it to start again.") from error
        if newer:
            raise InputError(f"{path} was written by a newer wcp. Upgrade to resume it.")
        return outline

    def _check(self, stored: Mapping[str, Any]) -> None:
        changed = [name for name, value in stored.items() if self._identity.get(name) != value]
        if changed:
            raise InputError(
                f"Cannot resume {self.folder}: it was started with different {', '.join(changed)}."
            )


def _split(value: Any, tensors: dict[str, Tensor]) -> Any:
    """Move the tensors in `value` to `tensors`, and give the rest as JSON that refers to them."""
    if isinstance(value, Tensor):
        name = str(len(tensors))
        tensors[name] = value.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        return {"tensor": name}
    if isinstance(value, Mapping):
        return {"items": [[key, _split(item, tensors)] for key, item in value.items()]}
    return [_split(item, tensors) for item in value] if isinstance(value, list | tuple) else value


def _join(outline: Any, file: Any) -> Any:
    """Undo `_split`, with the tensors in an open safetensors `file`."""
    if isinstance(outline, list):
        return [_join(item, file) for item in outline]
    if not isinstance(outline, dict):
        return outline
    if "tensor" in outline:
        return file.get_tensor(outline["tensor"]).clone()
    return {key: _join(item, file) for key, item in outline["items"]}

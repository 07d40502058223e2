"""The full fit behind the page: `wcp train` in a process of its own, and what its run says."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from wcp.app.annotations import Annotations
from wcp.common import InputError
from wcp.data.examples import take
from wcp.data.parsing.labels import Origin
from wcp.estimators import Estimator, load
from wcp.uncertainty.certificate import Certificate
from wcp.uncertainty.novelty import NOVEL

_YIELDING = 10  # its niceness: the page comes first


class Trainings:
    def __init__(self, folder: Path, arguments: list[str]) -> None:
        self._command = [sys.executable, "-m", "wcp", "train", f"--out={folder}", "--overwrite"]
        self._folder, self._arguments = folder, arguments
        self._process: subprocess.Popen | None = None

    def train(self) -> Estimator:
        # Idle threads that spin would take the cores from the page.
        settings = {"OMP_WAIT_POLICY": "PASSIVE", "PYTHONIOENCODING": "utf-8", **os.environ}
        quiet: dict = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "env": settings}
        with subprocess.Popen(self._command + self._arguments, **quiet) as self._process:
            if hasattr(os, "setpriority"):
                os.setpriority(os.PRIO_PROCESS, self._process.pid, max(_YIELDING, os.nice(0)))
            said = self._process.communicate()[1].decode(errors="replace").strip()
        if self._process.returncode:
            raise InputError(said.rpartition("\n")[2].removeprefix("Error: ") or "It was stopped.")
        return load(self._folder)

    def stop(self) -> None:
        if self._process is not None:
            self._process.terminate()


@dataclass
class Refit:
    """A full fit, and its answers for some `rows`."""

    model: Estimator
    labels: dict[int, str]  # that it learnt from
    rows: np.ndarray
    predictions: np.ndarray
    novel: np.ndarray

    @classmethod
    def of(
        cls,
        model: Estimator,
        labels: dict[int, str],
        annotations: Annotations,
        rows: np.ndarray,
        device: torch.device,
    ) -> "Refit":
        predictions, novelty = model.run_.assessed(take(annotations.X, rows), device)
        return cls(model, labels, rows, predictions, novelty >= NOVEL)

    def certificate(
        self, annotations: Annotations, precision: float, device: torch.device
    ) -> Certificate:
        """A skipped row of the audit counts as a mistake."""
        audit = {
            annotations.keys[r]: (r, e.label)
            for r, e in annotations.entries.items()
            if e.origin == Origin.AUDITED
        }
        if not audit:
            return Certificate(np.inf, 0, None)
        rows, labels = zip(*audit.values(), strict=True)
        codes = self.model.run_.target.encode(np.array(labels, object), None)
        return self.model.run_.certificate(
            take(annotations.X, np.array(rows)), codes, precision, device
        )

    def share_from(self, threshold: float, annotations: Annotations) -> float:
        """Of the rows with no label, those that are accepted."""
        confidence, novel = self._open(annotations)
        return float(np.mean((confidence >= threshold) & ~novel)) if len(novel) else 0.0

    def expected_threshold(self, precision: float, annotations: Annotations) -> float:
        """Where the model's own confidences, from the surest down, average that `precision`."""
        confidence, novel = self._open(annotations)
        ordered = -np.sort(-confidence[~novel])
        enough = ordered.cumsum() >= precision * np.arange(1, len(ordered) + 1)
        return float(ordered[enough][-1]) if enough.any() else np.inf

    def _open(self, annotations: Annotations) -> tuple[np.ndarray, np.ndarray]:
        places = ~np.isin(self.rows, list(annotations.labels(audited=True)))
        confidence = self.model.run_.target.confidence(self.predictions[places])
        assert confidence is not None
        return confidence, self.novel[places]

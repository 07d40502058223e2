"""Everything that a fit leaves behind."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from wcp.fitting import Blend, Evidence, HeldOut
from wcp.io.examples import Examples
from wcp.io.identity import Answers
from wcp.modalities import Modality
from wcp.networks import copy_on
from wcp.targets import Target
from wcp.training.batches import apply


@dataclass
class Run:
    modality: Modality
    target: Target
    blend: Blend
    designs: dict[str, dict[str, Any]]  # of the blend's experts
    evidence: Evidence
    held_out: HeldOut | None  # the blend's scores, by the user's rows; format 1 kept none
    history: list[dict[str, float]]
    unlabeled_rows: int
    sheet_labels: Answers = field(default_factory=dict)  # which no guess may replace

    def answers(self, examples: Examples, device: torch.device) -> np.ndarray:
        """The target's answers; NaN for an unreadable image."""
        inputs, rows = self.modality.encode(examples, device)
        answers = np.full((len(examples), len(self.target.names)), np.nan, np.float32)
        blend = copy_on(device, self.blend)
        answers[rows] = apply(blend, inputs, self.modality.view(), device).numpy()
        return answers

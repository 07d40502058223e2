"""Everything that a fit leaves behind."""

from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from wcp.fitting import NETWORK, Blend, Evidence, Lottery
from wcp.fitting.certificate import Certificate, certificate, tolerance
from wcp.fitting.novelty import NOVEL, Novelty
from wcp.io.examples import Examples, take
from wcp.io.identity import Answers
from wcp.io.label_store import Entries
from wcp.modalities import Modality
from wcp.networks import Network, copy_on
from wcp.targets import Target
from wcp.training.batches import apply

_STRETCH = 32_768


class Checked(NamedTuple):
    """The labels that were held out, at the user's `rows`, and the blend's answers for them."""

    rows: Tensor
    labels: Tensor
    answers: Tensor
    weights: Tensor  # in a mean over the pool
    slips: Tensor  # the chance that each is wrong


class Assessed(NamedTuple):
    answers: np.ndarray
    novelty: np.ndarray  # NaN where it is unknown, or was not asked for

    def at(self, rows: np.ndarray, length: int) -> "Assessed":
        """Among so many rows, with NaN in the others."""
        whole = Assessed(*(np.full((length, *part.shape[1:]), np.nan, np.float32) for part in self))
        whole.answers[rows], whole.novelty[rows] = self
        return whole


@dataclass
class Run:
    modality: Modality
    target: Target
    blend: Blend
    designs: dict[str, dict[str, Any]]  # of the blend's experts
    evidence: Evidence
    history: list[dict[str, float]]
    unlabeled_rows: int
    # Format 1 kept none of these three.
    held_out: Checked | None = None
    novelty: Novelty | None = None
    tickets: Tensor | None = None  # of the labeled rows, by which an audit knows them
    sheet_labels: Answers = field(default_factory=dict)  # which no guess may replace
    stored: Entries = field(default_factory=dict)  # its folder's labels, which may be newer

    def answers(self, examples: Examples, device: torch.device) -> np.ndarray:
        """The target's answers; NaN for an unreadable image."""
        return self.assessed(examples, device, novelty=False).answers

    def assessed(self, examples: Examples, device: torch.device, novelty: bool = True) -> Assessed:
        """A stretch at a time, as their features may take far more memory than the examples."""
        if len(examples) > _STRETCH and any(column.encoder for column in self.modality.columns):
            stretches = np.array_split(np.arange(len(examples)), len(examples) // _STRETCH + 2)
            parts = (self.assessed(take(examples, rows), device, novelty) for rows in stretches)
            return Assessed(*map(np.concatenate, zip(*parts, strict=True)))
        inputs, rows = self.modality.encode(examples, device)
        return self.assess(inputs, device, novelty).at(rows, len(examples))

    def assess(self, inputs: Tensor, device: torch.device, novelty: bool = False) -> Assessed:
        """For stored inputs, in one pass."""
        blend = copy_on(device, self.blend)
        # A number shows its last digits, which in single precision depend on the batch.
        vectors = self.designs[NETWORK]["learner"] == "committee"
        precise = vectors and self.target.unit is not None and device.type == "cpu"
        blend = self._in_double if precise else blend
        network = cast(Network, blend.experts[NETWORK])
        judge = copy_on(device, self.novelty) if novelty and self.novelty else None

        def both(batch: Tensor) -> Tensor:
            batch = batch.double() if precise else batch
            if judge is None:
                return torch.nn.functional.pad(blend(batch), (0, 1), value=torch.nan)
            answers, features = network.watching(blend, batch)
            return torch.cat([answers, judge(features)[:, None]], 1)

        found = apply(both, inputs, self.modality.view(), device).numpy()
        return Assessed(found[:, :-1], found[:, -1])

    @cached_property
    def _in_double(self) -> Blend:
        return deepcopy(self.blend).double()

    def certificate(
        self, examples: Examples, codes: np.ndarray, precision: float, device: torch.device
    ) -> Certificate:
        """From an audit. Rows that the model was trained on prove nothing, and do not count."""
        answers, novelty = self.assessed(examples, device)
        fresh = ~np.isnan(answers[:, 0])
        if self.tickets is not None:
            fresh &= ~np.isin(Lottery(self.modality.fingerprints(examples)).tickets, self.tickets)
        answers, codes, novel = answers[fresh], codes[fresh], novelty[fresh] >= NOVEL
        if (confidence := self.target.confidence(answers)) is None:
            misses = (self.target.unit or 1) * np.abs(answers - codes)[:, 0].astype(float)
            return tolerance(np.nan_to_num(misses, nan=np.inf), precision)
        return certificate(confidence, self.target.wrong(answers, codes), novel, precision)

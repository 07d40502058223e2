"""Everything that a fit leaves behind."""

from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from wcp.annotations.row_keys import LabelsByKey
from wcp.annotations.store import Entries
from wcp.data.examples import Examples, take
from wcp.ensemble import NETWORK, Blend, HashOrder
from wcp.modalities import Modality
from wcp.nn import Network, copy_on
from wcp.targets import Target
from wcp.training.batches import apply
from wcp.uncertainty import Evidence
from wcp.uncertainty.certificate import Certificate
from wcp.uncertainty.novelty import NOVEL, Novelty

_STRETCH = 32_768


class HeldOutLabels(NamedTuple):
    """The labels that were held out, at the user's `rows`, and the blend's answers for them."""

    rows: Tensor
    labels: Tensor
    predictions: Tensor
    weights: Tensor  # in a mean over the pool
    label_error_probability: Tensor  # the chance that each is wrong


class Assessment(NamedTuple):
    predictions: np.ndarray
    novelty: np.ndarray  # NaN where it is unknown, or was not asked for

    def at(self, rows: np.ndarray, length: int) -> "Assessment":
        """Among so many rows, with NaN in the others."""
        whole = Assessment(
            *(np.full((length, *part.shape[1:]), np.nan, np.float32) for part in self)
        )
        whole.predictions[rows], whole.novelty[rows] = self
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
    held_out: HeldOutLabels | None = None
    novelty: Novelty | None = None
    row_hashes: Tensor | None = None  # of the labeled rows, by which an audit knows them
    sheet_labels: LabelsByKey = field(default_factory=dict)  # which no guess may replace
    stored: Entries = field(default_factory=dict)  # its folder's labels, which may be newer

    def predictions(self, examples: Examples, device: torch.device) -> np.ndarray:
        """The target's answers; NaN for an unreadable image."""
        return self.assessed(examples, device, novelty=False).predictions

    def assessed(
        self, examples: Examples, device: torch.device, novelty: bool = True
    ) -> Assessment:
        """A stretch at a time, as their features may take far more memory than the examples."""
        if len(examples) > _STRETCH and any(column.encoder for column in self.modality.columns):
            stretches = np.array_split(np.arange(len(examples)), len(examples) // _STRETCH + 2)
            parts = (self.assessed(take(examples, rows), device, novelty) for rows in stretches)
            return Assessment(*map(np.concatenate, zip(*parts, strict=True)))
        inputs, rows = self.modality.encode(examples, device)
        return self.assess(inputs, device, novelty).at(rows, len(examples))

    def assess(self, inputs: Tensor, device: torch.device, novelty: bool = False) -> Assessment:
        """For stored inputs, in one pass."""
        blend = copy_on(device, self.blend)
        # A number shows its last digits, which in single precision depend on the batch.
        vectors = self.designs[NETWORK]["learner"] == "committee"
        precise = vectors and self.target.dtype == torch.float64 and device.type == "cpu"
        blend = self._in_double if precise else blend
        network = cast(Network, blend.experts[NETWORK])
        judge = copy_on(device, self.novelty) if novelty and self.novelty else None

        def both(batch: Tensor) -> Tensor:
            batch = batch.double() if precise else batch
            if judge is None:
                return torch.nn.functional.pad(blend(batch), (0, 1), value=torch.nan)
            predictions, features = network.watching(blend, batch)
            return torch.cat([predictions, judge(features)[:, None]], 1)

        found = apply(both, inputs, self.modality.view(), device).numpy()
        return Assessment(found[:, :-1], found[:, -1])

    @cached_property
    def _in_double(self) -> Blend:
        return deepcopy(self.blend).double()

    def certificate(
        self, examples: Examples, codes: np.ndarray, precision: float, device: torch.device
    ) -> Certificate:
        """From an audit. Rows that the model was trained on prove nothing, and do not count."""
        predictions, novelty = self.assessed(examples, device)
        fresh = ~np.isnan(predictions[:, 0])
        if self.row_hashes is not None:
            fresh &= ~np.isin(
                HashOrder(self.modality.fingerprints(examples)).row_hashes, self.row_hashes
            )
        predictions, codes, novel = predictions[fresh], codes[fresh], novelty[fresh] >= NOVEL
        return self.target.certify(predictions, codes, novel, precision)

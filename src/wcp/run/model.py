"""Everything that a fit leaves behind."""

from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.annotations.row_keys import LabelsByKey
from wcp.annotations.store import Entries
from wcp.data.examples import Examples, take
from wcp.ensemble import NETWORK, Blend, HashOrder
from wcp.modalities import Modality
from wcp.nn import Network, copy_on
from wcp.nn.designs import FineTunedDesign
from wcp.targets import LearnerName, Target
from wcp.training.batches import apply
from wcp.uncertainty import Evidence
from wcp.uncertainty.certificate import Certificate
from wcp.uncertainty.novelty import NOVEL, Novelty

# An encoder's vectors may take far more memory than the examples, so it gets so many at a time.
_CHUNK_ROWS = 32_768


class HeldOutLabels(NamedTuple):
    """The labels that were held out, with what the blend made of them.

    Attributes
    ----------
    rows : Tensor of shape (labels,)
        Their indices in the user's data.
    labels : Tensor of shape (labels, ...)
        Their codes.
    predictions : Tensor of shape (labels, outputs)
        The blend's out-of-fold predictions.
    weights : Tensor of shape (labels,)
        Each one's weight in a mean over the pool.
    label_error_probability : Tensor of shape (labels,)
        The probability that each is wrong.
    """

    rows: Tensor
    labels: Tensor
    predictions: Tensor
    weights: Tensor
    label_error_probability: Tensor


class Assessment(NamedTuple):
    """Each row's predictions, and its novelty. That is NaN if unknown, or if not asked for."""

    predictions: np.ndarray
    novelty: np.ndarray

    def at(self, rows: np.ndarray, length: int) -> "Assessment":
        """Put the values at these `rows` among `length` rows, with NaN in the others."""
        predictions = np.full((length, self.predictions.shape[1]), np.nan, np.float32)
        predictions[rows] = self.predictions
        novelty = np.full(length, np.nan, np.float32)
        novelty[rows] = self.novelty
        return Assessment(predictions, novelty)


@dataclass(kw_only=True)
class Run:
    """A fitted model, with what is known about it.

    Attributes
    ----------
    modality : Modality
        It turns examples into inputs.
    target : Target
        It turns predictions into labels.
    blend : Blend
        It turns inputs into predictions.
    designs : dict of str to dict
        For each of the blend's experts, the JSON from which its learner rebuilds it.
    evidence : Evidence
        The estimated error, and what it rests on.
    history : list of dict
        The network's training loss over time.
    unlabeled_rows : int
        How many rows were taken as unlabeled.
    held_out : HeldOutLabels or None
        Like the next two, it is None in a run of format 1.
    novelty : Novelty or None
        It tells how unlike the labeled classes a row is.
    row_hashes : Tensor or None
        Those of the labeled rows, by which an audit knows them.
    sheet_labels : dict
        The annotations that it was trained with, which no prediction may replace.
    stored : dict
        The annotations in its folder, which may be newer.
    """

    modality: Modality
    target: Target
    blend: Blend
    designs: dict[str, dict[str, Any]]
    evidence: Evidence
    history: list[dict[str, float]]
    unlabeled_rows: int
    held_out: HeldOutLabels | None = None
    novelty: Novelty | None = None
    row_hashes: Tensor | None = None
    sheet_labels: LabelsByKey = field(default_factory=dict)
    stored: Entries = field(default_factory=dict)

    @property
    def is_finetuned(self) -> bool:
        """Whether the network holds a whole encoder, which makes every pass costly."""
        return self.designs[NETWORK].get("kind") == FineTunedDesign.kind

    def predictions(self, examples: Examples, device: torch.device) -> np.ndarray:
        """Give the predictions, of shape (rows, outputs). An unreadable image gets NaN."""
        return self.assess_examples(examples, device, novelty=False).predictions

    def assess_examples(
        self, examples: Examples, device: torch.device, novelty: bool = True
    ) -> Assessment:
        """Give the predictions and the novelty of the user's examples."""
        if len(examples) > _CHUNK_ROWS and any(column.encoder for column in self.modality.columns):
            chunks = np.array_split(np.arange(len(examples)), len(examples) // _CHUNK_ROWS + 2)
            parts = [self.assess_examples(take(examples, rows), device, novelty) for rows in chunks]
            return Assessment(
                predictions=np.concatenate([part.predictions for part in parts]),
                novelty=np.concatenate([part.novelty for part in parts]),
            )
        inputs, readable = self.modality.encode(examples, device)
        return self.assess_inputs(inputs, device, novelty).at(readable, len(examples))

    def assess_inputs(
        self, inputs: Tensor, device: torch.device, novelty: bool = False
    ) -> Assessment:
        """Give the predictions and the novelty of stored inputs, in one pass."""
        # A number shows its last digits, which in single precision depend on the batch.
        is_committee = self.designs[NETWORK]["learner"] == LearnerName.COMMITTEE
        in_double = is_committee and self.target.dtype == torch.float64 and device.type == "cpu"
        blend = self._blend_in_double if in_double else copy_on(device, self.blend)
        network = cast(Network, blend.experts[NETWORK])
        novelty_model = copy_on(device, self.novelty) if novelty and self.novelty else None

        def predictions_then_novelty(batch: Tensor) -> Tensor:
            if in_double:
                batch = batch.double()
            if novelty_model is None:
                return F.pad(blend(batch), (0, 1), value=torch.nan)
            predictions, features = network.outputs_and_features(blend, batch)
            return torch.cat([predictions, novelty_model(features)[:, None]], dim=1)

        outputs = apply(predictions_then_novelty, inputs, self.modality.view(), device).numpy()
        return Assessment(predictions=outputs[:, :-1], novelty=outputs[:, -1])

    def certificate(
        self, examples: Examples, codes: np.ndarray, precision: float, device: torch.device
    ) -> Certificate:
        """Judge an audit. Rows that the model was trained on prove nothing, and do not count."""
        predictions, novelty = self.assess_examples(examples, device)
        counted = ~np.isnan(predictions[:, 0])
        if self.row_hashes is not None:
            row_hashes = HashOrder(self.modality.fingerprints(examples)).row_hashes
            counted &= ~np.isin(row_hashes, self.row_hashes)
        return self.target.certify(
            predictions=predictions[counted],
            codes=codes[counted],
            novel=novelty[counted] >= NOVEL,
            precision=precision,
        )

    @cached_property
    def _blend_in_double(self) -> Blend:
        return deepcopy(self.blend).double()

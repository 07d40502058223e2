"""From the user's examples to stored inputs: which rows are read, and by which modality."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from wcp.common import InputError
from wcp.data.examples import take
from wcp.ensemble import HashOrder
from wcp.ensemble.overlap import measure_overlap
from wcp.ensemble.pool import shuffled_rows
from wcp.learners.config import FitConfig
from wcp.modalities import Modality, Request, fit_modality
from wcp.run.encoder_selection import select_encoder
from wcp.targets import UNLABELED, Target


@dataclass
class Labels:
    """The target, with a code and a sample weight for each of the user's rows."""

    target: Target
    codes: Tensor
    weights: Tensor

    @property
    def strata(self) -> Tensor:
        """Each row's stratum, or `UNLABELED`."""
        return self.target.strata(self.codes)

    def padded_to(self, rows: int) -> "Labels":
        """Append unlabeled rows, until there are so many."""
        added = rows - len(self.codes)
        blanks = self.codes.new_full((added, *self.codes.shape[1:]), self.target.blank)
        return Labels(
            target=self.target,
            codes=torch.cat([self.codes, blanks]),
            weights=torch.cat([self.weights, torch.ones(added)]),
        )


@dataclass(kw_only=True)
class EncodedData:
    """The examples that a fit may learn from.

    Attributes
    ----------
    modality : Modality
        What has read them.
    inputs : Tensor of shape (rows, ...)
        The examples, as the modality stores them.
    rows : ndarray of shape (rows,)
        Their indices in the user's data.
    fingerprints : ndarray of shape (rows,)
        A digest of each one's content.
    drawn : ndarray of shape (rows,)
        Whether wcp drew it at random to be labeled.
    unlabeled : int
        How many of the user's rows have no label and are not known to be unreadable.
    covered : float
        The share of the pool that the labels speak for.
    left_out : int
        How many unlabeled rows were too unlike the labeled ones.
    """

    modality: Modality
    inputs: Tensor
    rows: np.ndarray
    fingerprints: np.ndarray
    drawn: np.ndarray
    unlabeled: int
    covered: float = 1.0
    left_out: int = 0

    def points(self, indices: Tensor) -> Tensor:
        """Give these inputs rough coordinates, in which near means alike."""
        return self.modality.points(self.inputs[indices])


def encode_data(request: Request, labels: Labels, config: FitConfig) -> EncodedData:
    """Read the labeled rows, and as many unlabeled ones as the modality can afford.

    Unlabeled rows that are unlike the labeled ones are left out, even of the scaling.
    """
    examples = request.examples
    strata = labels.strata
    blank = (strata == UNLABELED).numpy()
    request, modality = select_encoder(request, labels.codes, labels.target, config)
    fingerprints = modality.fingerprints(examples)
    hash_order = HashOrder(fingerprints)
    drawn = hash_order.drawn(~blank)

    def encode(modality: Modality, rows: np.ndarray) -> EncodedData:
        selected = examples if len(rows) == len(examples) else take(examples, rows)
        inputs, readable = modality.encode(selected, config.runtime.device)
        config.runtime.reseed(config.seed)  # Whether an encoder had to run must not matter.
        unreadable = np.delete(rows, readable)
        return EncodedData(
            modality=modality,
            inputs=inputs,
            rows=rows[readable],
            fingerprints=fingerprints[rows[readable]],
            drawn=drawn[rows[readable]],
            unlabeled=int(blank.sum() - blank[unreadable].sum()),
        )

    sampled = hash_order.draw(blank)[: modality.max_unlabeled_rows]
    data = encode(modality, np.sort(np.r_[np.flatnonzero(~blank), sampled]))
    lost_strata = np.setdiff1d(strata[~blank], strata[data.rows])
    if len(lost_strata):
        raise InputError(f"No image {labels.target.describe_stratum(lost_strata[0])} can be read.")

    labeled, unlabeled = shuffled_rows(strata[data.rows])
    outliers, covered = measure_overlap(data.points, labeled, unlabeled)
    if not len(outliers):
        return replace(data, covered=covered)
    rows = np.delete(data.rows, outliers.numpy())
    config.runtime.reseed(config.seed)
    modality = fit_modality(replace(request, examples=take(examples, rows)))
    inliers = encode(modality, rows)
    return replace(inliers, unlabeled=data.unlabeled, covered=covered, left_out=len(outliers))

"""How alike rows are, and how uncertain, to the network of a run."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from wcp.active.coverage import pick_covering, uncertainty_weights
from wcp.ensemble import NETWORK
from wcp.geometry import Projection
from wcp.modalities import Modality
from wcp.nn import Network, copy_on
from wcp.perturb import Relative, VATLoss
from wcp.run.model import Run
from wcp.targets import Target
from wcp.training.batches import apply

# This is smaller than in training, so that only rows near a boundary move.
_PROBE_RADIUS = Relative(0.1)


def vat_probe(target: Target) -> VATLoss:
    """Make the loss that measures how far a small worst-case change moves a prediction."""
    return VATLoss(_PROBE_RADIUS, divergence=target.divergence)


@dataclass
class QueryStrategy:
    """Rows as the network of a run sees them, or as they are if there is no run yet.

    Parameters
    ----------
    inputs : Tensor
        The rows as their modality stores them. The methods take indices into these.
    modality : Modality
        What encoded them.
    device : torch.device
        Where the network works.
    run : Run or None
        The fit so far.
    """

    inputs: Tensor
    modality: Modality
    device: torch.device
    run: Run | None

    @cached_property
    def network(self) -> Network:
        """The run's network, on the device."""
        assert self.run is not None
        network = self.run.blend.experts[NETWORK]
        assert isinstance(network, Network)
        return copy_on(self.device, network)

    def vat_score(self, rows: np.ndarray) -> Tensor:
        """Measure how far the worst small change moves each prediction, as a divergence."""
        assert self.run is not None
        target = self.run.target
        network = self.network

        def score(batch: Tensor) -> Tensor:
            divergences = vat_probe(target).per_example(network.body, network.prepare(batch))
            return divergences.view(len(batch), -1).sum(dim=1)

        return apply(score, self.inputs[rows], self.modality.view(), self.device)

    def coordinates(self, rows: np.ndarray) -> Tensor:
        """Give points whose distances say how alike the rows are."""
        if self.run is not None:
            return apply(self._represent, self.inputs[rows], self.modality.view(), self.device)
        features = self.modality.points(self.inputs[rows])
        projection = Projection.fit(features)
        return projection(features)

    def _represent(self, batch: Tensor) -> Tensor:
        return self.network.prepare(self.network.features(batch))

    def pick(
        self, unlabeled: np.ndarray, labeled: np.ndarray, count: int, copies: np.ndarray
    ) -> np.ndarray:
        """Pick the `unlabeled` rows that bring the most uncertain ones nearest to a label.

        A row counts as often as it has `copies`. With no run that is all, and the picks cover
        the data.
        """
        points = self.coordinates(np.concatenate([unlabeled, labeled]))
        weights = torch.tensor(copies[unlabeled]).float()
        # A number has no focus: it moves most where it is steep, not where it is unknown.
        if self.run is not None and self.run.target.query_focus:
            weights *= uncertainty_weights(self.vat_score(unlabeled), self.run.target.query_focus)
        picks = pick_covering(
            candidates=points[: len(unlabeled)],
            labeled=points[len(unlabeled) :],
            weights=weights,
            count=count,
        )
        return unlabeled[picks]

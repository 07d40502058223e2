"""Which examples are fragile, and which to label next."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from wcp.common import InputError
from wcp.data.examples import Examples, take
from wcp.ensemble import NETWORK, HashOrder
from wcp.ensemble.hash_order import CHOSEN_PER_DRAWN
from wcp.geometry import Projection
from wcp.modalities import Modality
from wcp.nn import Network, copy_on
from wcp.perturb import Relative, VATLoss
from wcp.run.model import Run
from wcp.training.batches import apply

# Its radius is smaller than in training, so that only rows near a boundary move.
probe = partial(VATLoss, Relative(0.1))
_CANDIDATES = 4000  # the distances among them take 64 MB

_REFRESHED = 64  # gains brought up to date at once; it changes the speed, never the picks


@dataclass
class QueryStrategy:
    """Stored examples as the network of a `run` sees them, or as they are if there is none yet."""

    inputs: Tensor
    modality: Modality
    device: torch.device
    run: Run | None

    @cached_property
    def network(self) -> Network:
        network = self.run.blend.experts[NETWORK] if self.run else None
        assert isinstance(network, Network)
        return copy_on(self.device, network)

    def vat_score(self, rows: np.ndarray) -> Tensor:
        """How far the worst small change moves each prediction, as a divergence."""

        assert self.run is not None
        network = self.network
        divergence = self.run.target.divergence

        def divergences(batch: Tensor) -> Tensor:
            return (
                probe(divergence=divergence)
                .per_example(network.body, network.prepare(batch))
                .view(len(batch), -1)
                .sum(1)
            )

        return apply(divergences, self.inputs[rows], self.modality.view(), self.device)

    def coordinates(self, rows: np.ndarray) -> Tensor:
        """Points whose distances say how alike the examples are."""
        if self.run is not None:
            return apply(self._represent, self.inputs[rows], self.modality.view(), self.device)
        flat = self.modality.points(self.inputs[rows])
        return Projection.fit(flat)(flat)

    def _represent(self, batch: Tensor) -> Tensor:
        return self.network.prepare(self.network.features(batch))

    def covering(
        self, unlabeled: np.ndarray, labeled: np.ndarray, count: int, copies: np.ndarray
    ) -> np.ndarray:
        """Greedily, the rows that bring the most fragile examples nearest to a label.

        Each pick covers its neighbours, so the next goes elsewhere. With no model every example
        counts alike, and the picks cover the data.
        """
        points = self.coordinates(np.concatenate([unlabeled, labeled]))
        points, anchors = points[: len(unlabeled)], points[len(unlabeled) :]
        need = torch.tensor(copies[unlabeled]).float()
        # A number moves most where it is steep, which is not where it is unknown.
        if self.run is not None and (focus := self.run.target.query_focus):
            need *= ((1 + self.vat_score(unlabeled).argsort().argsort()) / len(points)) ** focus

        distances = torch.cdist(points, points).square_()
        gaps = torch.cdist(points, anchors).amin(1).square() if len(anchors) else distances.amax(1)
        coverage_gain = distances.neg_().add_(gaps).clamp_min_(0)  # [candidate, example]
        return unlabeled[greedy_cover(coverage_gain, need, count)]


def suggestions(
    examples: Examples,
    blank: np.ndarray,
    count: int,
    modality: Modality,
    device: torch.device,
    run: Run | None,
) -> np.ndarray:
    """The `blank` rows most worth labeling, with random ones among them."""
    hash_order, most = HashOrder(modality.fingerprints(examples)), max(_CANDIDATES, count)
    distinct, labeled = hash_order.draw_distinct(blank), hash_order.draw(~blank)[:most]
    # A fit has encoded the start of the order. Elsewhere the candidates may be any.
    drawn, rest = np.split(distinct[: max(modality.most_unlabeled or len(blank), count)], [count])
    rows = np.r_[drawn, rest[torch.randperm(len(rest)).numpy()[: most - len(drawn)]], labeled]
    inputs, readable = modality.encode(take(examples, rows), device)
    rows = rows[readable]
    if not (count := min(count, int(blank[rows].sum()))):
        raise InputError("Every unlabeled row is a copy of a labeled one, or cannot be read.")
    drawn, rest = np.split(np.flatnonzero(blank[rows]), [count // (CHOSEN_PER_DRAWN + 1)])
    known, strategy = (
        np.r_[drawn, np.flatnonzero(~blank[rows])],
        QueryStrategy(inputs, modality, device, run),
    )
    chosen = strategy.covering(rest, known, count - len(drawn), hash_order.copies[rows])
    return rows[np.insert(chosen, CHOSEN_PER_DRAWN * np.arange(1, len(drawn) + 1), drawn)]


def greedy_cover(coverage_gain: Tensor, need: Tensor, count: int) -> list[int]:
    """Rows of `relief`, each adding the most to `need` · (the columns' maxima over those taken).

    A row's gain can only fall as others are taken, so only the leaders' are brought up to date.
    """
    gains, covered = coverage_gain @ need, torch.zeros_like(need)
    taken = torch.zeros(len(coverage_gain), dtype=torch.bool)
    current = ~taken
    picks: list[int] = []
    while len(picks) < count:
        best = int(gains.masked_fill(taken, -1).argmax())
        if current[best]:
            picks.append(best)
            taken[best] = True
            covered, current = covered.maximum(coverage_gain[best]), taken.clone()
        else:
            ranked = gains.masked_fill(current, -1).argsort(descending=True, stable=True)
            leaders = ranked[:_REFRESHED]
            gains[leaders] = (coverage_gain[leaders] - covered).clamp_min_(0) @ need
            current[leaders] = True
    return picks

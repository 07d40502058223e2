"""The model that predicts: a weighted sum of the learners' scores, calibrated."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from wcp.fitting.held_out import HeldOut
from wcp.fitting.learner import weighted
from wcp.networks import Fitted
from wcp.targets import Target

NETWORK = "network"  # the learner that is trained on the unlabeled rows too
TWIN = "labels_only"  # the same, trained on the labels alone

# Before any evidence the network gets the larger part, as it has also seen the pool.
_EXPECTED = (0.7, 0.3)
# A lead in error of this many standard errors would hand the network all of its rivals' share,
# but a lead may be luck, so they lose no more than that part.
_DECISIVE_LEAD, _MOST_HANDED_OVER = 1.5, 0.85
_NEGLIGIBLE_SHARE = 0.05  # too little to be worth storing and running a model for
# A chosen label is often the only one of its cluster, and held out it makes the model seem rash.
_IF_CHOSEN = 0.1
_LEAST_SHARPNESS = 0.05  # with no signal it would be zero, leaving nothing to rank by


class Blend(Fitted):
    weights: Tensor
    bias: Tensor

    def __init__(self, experts: Mapping[str, nn.Module], target: Target, **tensors: Tensor) -> None:
        super().__init__(**tensors)
        self.experts, self.target = nn.ModuleDict(experts), target

    def forward(self, inputs: Tensor) -> Tensor:
        scores = torch.stack([expert(inputs) for expert in self.experts.values()], -1)
        return self.target.answers((scores * self.weights).sum(-1) + self.bias)


def blend_weights(held_out: HeldOut, lead: str, rivals: Sequence[str]) -> tuple[dict, float]:
    """Calibrated weights for a `lead` network and its `rivals`; and the network's share."""
    scores, weights, share = held_out.scores[lead], {lead: 1.0}, 1.0
    if rivals and len(held_out.labels):
        others = [held_out.scores[name] for name in rivals]
        inner = held_out.weights(others)
        rival = weighted(others, inner)
        gain, deviation = held_out.gain(scores.held + held_out.shift, rival.held + held_out.shift)
        share = _network_share(held_out.weights([scores, rival], _EXPECTED), gain / deviation)
        weights = {lead: share, **dict(zip(rivals, ((1 - share) * inner).tolist(), strict=True))}
    calibration = held_out.weights([held_out.blended(weights)], if_chosen=_IF_CHOSEN)
    sharpness = max(_LEAST_SHARPNESS, float(calibration))
    # The network stays at any weight: it is what finds the fragile examples.
    return {name: sharpness * w for name, w in weights.items() if w > 0 or name == lead}, share


def _network_share(likeliest: Tensor, lead: float) -> float:
    """Likelihood alone undersells a network: one that is right more often is surer when wrong."""
    network, labels_only = likeliest.tolist()
    share = network / max(network + labels_only, 1e-6)
    share += (1 - share) * min(_MOST_HANDED_OVER, max(0.0, lead / _DECISIVE_LEAD))
    return float(round(share)) if min(share, 1 - share) < _NEGLIGIBLE_SHARE else share

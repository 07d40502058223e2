"""The model that predicts: a weighted sum of the learners' scores, calibrated."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from wcp.ensemble.held_out import HeldOut
from wcp.ensemble.learner import Scores, weighted
from wcp.nn import Fitted
from wcp.targets import LearnerName, Target

NETWORK = LearnerName.NETWORK.value  # the learner that is trained on the unlabeled rows too
SUPERVISED_BASELINE = LearnerName.SUPERVISED_BASELINE.value  # the same, trained on the labels alone

# A lead in error of this many standard errors would hand the network all of its rivals' share,
# but a lead may be luck, so they lose no more than that part.
_DECISIVE_LEAD, _MOST_HANDED_OVER = 1.5, 0.85
_NEGLIGIBLE_SHARE = 0.05  # too little to be worth storing and running a model for
# A chosen label is often the only one of its cluster, and held out it makes the model seem rash.
_IF_CHOSEN = 0.03
_FLATTERED_UP_TO = 1000  # labels; more are not fitted noticeably by a handful of weights

_LEAST_SHARPNESS = 0.05  # with no signal it would be zero, leaving nothing to rank by


class Blend(Fitted):
    weights: Tensor
    bias: Tensor

    def __init__(self, experts: Mapping[str, nn.Module], target: Target, **tensors: Tensor) -> None:
        super().__init__(**tensors)
        self.experts, self.target = nn.ModuleDict(experts), target

    def forward(self, inputs: Tensor) -> Tensor:
        return self.target.predictions(self.scores(inputs))

    def scores(self, inputs: Tensor) -> Tensor:
        scores = torch.stack([expert(inputs) for expert in self.experts.values()], -1)
        return (scores * self.weights).sum(-1) + self.bias


class Blending(NamedTuple):
    """How learners are blended."""

    weights: dict[str, float]  # calibrated
    share: float  # of the network that leads
    scores: Scores  # the blend's; for a fold's labels, by weights chosen without them


def blended(held_out: HeldOut, lead: str, base_names: Sequence[str]) -> Blending:
    """A `lead` network and its `rivals`, weighed and calibrated as the held-out labels support."""
    brief = held_out.brief()
    weights = _weights(brief, lead, base_names)
    scores, sizes = (
        held_out.blended(weights),
        [len(fold.validation) for fold in held_out.pool.folds],
    )
    if base_names and max(sizes) < sum(sizes) <= _FLATTERED_UP_TO:
        parts = filter(len, torch.arange(sum(sizes)).split(sizes))
        predict_fold = (
            brief.blended(_weights(brief.without(part), lead, base_names)).out_of_fold[part]
            for part in parts
        )
        scores = scores._replace(out_of_fold=torch.cat(list(predict_fold)))
    sharpness = max(_LEAST_SHARPNESS, float(held_out.weights([scores], if_chosen=_IF_CHOSEN)))
    if not sum(sizes) and len(scores.final):
        sharpness = held_out.pool.target.unchecked_inverse_temperature(scores.final, sharpness)
    # The network stays at any weight: it is what finds the fragile examples.
    kept = {name: sharpness * w for name, w in weights.items() if w > 0 or name == lead}
    return Blending(kept, weights[lead], weighted([scores], [sharpness]))


def _weights(held_out: HeldOut, lead: str, base_names: Sequence[str]) -> dict[str, float]:
    favours_network = held_out.pool.target.ensemble.favours_network
    if not base_names or (favours_network and not len(held_out.labels)):
        return {lead: 1.0}
    scores, others = held_out.scores[lead], [held_out.scores[name] for name in base_names]
    inner = held_out.weights(others, held_out.parts(base_names))
    rival = weighted(others, inner)
    lead_in_error = 0.0
    if favours_network:
        gain, deviation = held_out.gain(
            scores.out_of_fold + held_out.logit_adjustment,
            rival.out_of_fold + held_out.logit_adjustment,
        )
        lead_in_error = gain / deviation
    expected = held_out.share, 1 - held_out.share
    share = _network_share(held_out.weights([scores, rival], expected), lead_in_error)
    return {lead: share, **dict(zip(base_names, ((1 - share) * inner).tolist(), strict=True))}


def _network_share(likeliest: Tensor, lead: float) -> float:
    """Likelihood alone undersells a network: one that is right more often is surer when wrong."""
    network, labels_only = likeliest.tolist()
    share = network / max(network + labels_only, 1e-6)
    share += (1 - share) * min(_MOST_HANDED_OVER, max(0.0, lead / _DECISIVE_LEAD))
    return float(round(share)) if min(share, 1 - share) < _NEGLIGIBLE_SHARE else share

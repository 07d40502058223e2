"""The model that predicts: a weighted sum of the learners' scores, calibrated."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor, nn

from wcp.fitting.evidence import Evidence
from wcp.fitting.held_out import HeldOut
from wcp.networks import Fitted
from wcp.targets import Target

NETWORK = "network"  # the learner that is trained on the unlabeled rows too
BLEND = "blend"
Models = Mapping[str, nn.Module]

# Before any evidence the network gets the larger part, as it has also seen the pool.
_EXPECTED = (0.7, 0.3)
# A lead in error of this many standard errors would hand the network all of its rivals' share,
# but a lead may be luck, so they lose no more than that part.
_DECISIVE_LEAD, _MOST_HANDED_OVER = 1.5, 0.85
_NEGLIGIBLE_SHARE = 0.05  # too little to be worth storing and running a model for
_LEAST_SHARPNESS = 0.05  # with no signal it would be zero, leaving nothing to rank by


class Blend(Fitted):
    weights: Tensor
    bias: Tensor

    def __init__(self, experts: Models, target: Target, **tensors: Tensor) -> None:
        super().__init__(**tensors)
        self.experts, self.target = nn.ModuleDict(experts), target

    def forward(self, inputs: Tensor) -> Tensor:
        scores = torch.stack([expert(inputs) for expert in self.experts.values()], -1)
        return self.target.answers((scores * self.weights).sum(-1) + self.bias)


def fit_blend(held_out: HeldOut, models: Models) -> tuple[Blend, Evidence, HeldOut]:
    """The `models` weighed as `held_out` supports; the evidence; and the blend's own scores."""
    scores = held_out.scores[NETWORK]
    rivals = {name: held_out.scores[name] for name in models if name != NETWORK}
    weights, error, rival_error, deviation = {NETWORK: 1.0}, held_out.error(scores), None, None
    if rivals and len(scores):
        inner = held_out.weights(list(rivals.values()))
        labels_only = torch.stack(list(rivals.values()), -1) @ inner
        gain, deviation = held_out.gain(scores, labels_only)
        share = _network_share(held_out.weights([scores, labels_only], _EXPECTED), gain / deviation)
        weights = {NETWORK: share, **dict(zip(rivals, ((1 - share) * inner).tolist(), strict=True))}
        rival_error, scores = held_out.error(labels_only), labels_only.lerp(scores, share)
    errors = error, rival_error, deviation
    evidence = Evidence(len(scores), *errors, weights[NETWORK], held_out.mix.tolist())
    sharpness = held_out.weights([scores]).clamp_min(_LEAST_SHARPNESS)

    # The network stays at any weight: it is what finds the fragile examples.
    kept = {name: weight for name, weight in weights.items() if weight > 0 or name == NETWORK}
    bias = (1 - sharpness * weights[NETWORK]) * held_out.shift  # the network has learnt its part
    tensors = {"weights": sharpness * torch.tensor(list(kept.values())), "bias": bias}
    model = Blend({name: models[name] for name in kept}, held_out.target, **tensors)
    return model.eval(), evidence, replace(held_out, scores={BLEND: sharpness * scores})


def _network_share(likeliest: Tensor, lead: float) -> float:
    """Likelihood alone undersells a network: one that is right more often is surer when wrong."""
    network, labels_only = likeliest.tolist()
    share = network / max(network + labels_only, 1e-6)
    share += (1 - share) * min(_MOST_HANDED_OVER, max(0.0, lead / _DECISIVE_LEAD))
    return float(round(share)) if min(share, 1 - share) < _NEGLIGIBLE_SHARE else share

"""The model that predicts: a weighted sum of the learners' scores, calibrated."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from wcp.ensemble.held_out import HeldOut
from wcp.ensemble.learner import Scores, weighted_sum
from wcp.nn import Fitted
from wcp.targets import LearnerName, Target

# This learner is trained on the unlabeled rows too.
NETWORK = LearnerName.NETWORK.value
# This is the same network, trained on the labels alone.
SUPERVISED_BASELINE = LearnerName.SUPERVISED_BASELINE.value

# A lead in error of this many standard errors would hand the network the base learners' share.
_DECISIVE_LEAD = 1.5
# A lead may be luck, so they lose no more than this part of it.
_MOST_HANDED_OVER = 0.85
# A smaller share is not worth storing and running a model for.
_NEGLIGIBLE_SHARE = 0.05
# A label that `suggest` chose has this weight in calibration. It is often the only one of its
# cluster, and held out it makes the model seem overconfident.
_CHOSEN_WEIGHT = 0.03
# A handful of weights does not noticeably overfit more labels than this.
_MOST_OVERFITTED_LABELS = 1000
# With no signal the inverse temperature would be zero, which leaves nothing to rank by.
_LEAST_INVERSE_TEMPERATURE = 0.05


class Blend(Fitted):
    """The models of some learners, called `experts`, with a weight for each and a shared bias."""

    weights: Tensor
    bias: Tensor

    def __init__(self, experts: Mapping[str, nn.Module], target: Target, **tensors: Tensor) -> None:
        super().__init__(**tensors)
        self.experts = nn.ModuleDict(experts)
        self.target = target

    def forward(self, inputs: Tensor) -> Tensor:
        return self.target.predictions(self.scores(inputs))

    def scores(self, inputs: Tensor) -> Tensor:
        """Give the blended scores, of shape (rows, outputs)."""
        scores = torch.stack([expert(inputs) for expert in self.experts.values()], dim=-1)
        return (scores * self.weights).sum(dim=-1) + self.bias


class Blending(NamedTuple):
    """How learners are blended.

    Attributes
    ----------
    weights : dict of str to float
        The calibrated weight of each learner that is kept.
    network_share : float
        The network's part, from 0 to 1.
    scores : Scores
        The blend's. A fold's labels are scored with weights that were fitted without them.
    """

    weights: dict[str, float]
    network_share: float
    scores: Scores


def fit_blend(held_out: HeldOut, network_name: str, base_names: Sequence[str]) -> Blending:
    """Weigh a network and some base learners, and calibrate their sum, on the held-out labels."""
    labels_alone = held_out.without_sample()
    weights = _fit_weights(labels_alone, network_name, base_names)
    scores = held_out.blended(weights)
    fold_sizes = [len(fold.validation) for fold in held_out.pool.folds]
    if base_names and max(fold_sizes) < sum(fold_sizes) <= _MOST_OVERFITTED_LABELS:
        out_of_fold = _nested_out_of_fold(labels_alone, fold_sizes, network_name, base_names)
        scores = scores._replace(out_of_fold=out_of_fold)

    inverse_temperature = _fit_inverse_temperature(held_out, scores)
    # The network stays at any weight, because novelty and suggestions need it.
    kept = {
        name: inverse_temperature * weight
        for name, weight in weights.items()
        if weight > 0 or name == network_name
    }
    return Blending(
        weights=kept,
        network_share=weights[network_name],
        scores=weighted_sum([scores], [inverse_temperature]),
    )


def _nested_out_of_fold(
    held_out: HeldOut, fold_sizes: list[int], network_name: str, base_names: Sequence[str]
) -> Tensor:
    """Blend each fold's scores with weights that were fitted to the other folds."""
    parts = []
    for indices in torch.arange(sum(fold_sizes)).split(fold_sizes):
        if len(indices):
            weights = _fit_weights(held_out.without_labels(indices), network_name, base_names)
            parts.append(held_out.blended(weights).out_of_fold[indices])
    return torch.cat(parts)


def _fit_inverse_temperature(held_out: HeldOut, scores: Scores) -> float:
    fitted = held_out.fit_weights([scores], prior_mean=[1.0], chosen_weight=_CHOSEN_WEIGHT)
    inverse_temperature = max(_LEAST_INVERSE_TEMPERATURE, float(fitted))
    if not len(held_out.labels) and len(scores.final):
        return held_out.pool.target.unchecked_inverse_temperature(scores.final, inverse_temperature)
    return inverse_temperature


def _fit_weights(
    held_out: HeldOut, network_name: str, base_names: Sequence[str]
) -> dict[str, float]:
    """Weigh the base learners against each other, and then the network against their sum."""
    favours_network = held_out.pool.target.ensemble.favours_network
    if not base_names or (favours_network and not len(held_out.labels)):
        return {network_name: 1.0}
    network = held_out.scores[network_name]
    base_weights, base = held_out.stack(base_names)

    lead = 0.0
    if favours_network:
        gain = held_out.gain(
            ours=network.out_of_fold + held_out.logit_adjustment,
            theirs=base.out_of_fold + held_out.logit_adjustment,
        )
        lead = gain.mean / gain.standard_error
    prior_mean = [held_out.network_share, 1 - held_out.network_share]
    network_weight, base_weight = held_out.fit_weights([network, base], prior_mean).tolist()
    share = _network_share(network_weight, base_weight, lead)
    base_shares = ((1 - share) * base_weights).tolist()
    return {network_name: share} | dict(zip(base_names, base_shares, strict=True))


def _network_share(network_weight: float, base_weight: float, lead: float) -> float:
    """Raise the network's share by its `lead` in error, which is in standard errors.

    Likelihood alone undersells a network: one that is right more often is also surer when wrong.
    """
    share = network_weight / max(network_weight + base_weight, 1e-6)
    handed_over = min(_MOST_HANDED_OVER, max(0.0, lead / _DECISIVE_LEAD))
    share += (1 - share) * handed_over
    if min(share, 1 - share) < _NEGLIGIBLE_SHARE:
        return float(round(share))
    return share

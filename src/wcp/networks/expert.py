"""The model that predicts: a weighted sum of experts' scores, calibrated to probabilities."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from wcp.networks.committee import Committee
from wcp.networks.fitted import Fitted

NETWORK = "network"  # the expert that learnt from the unlabeled data too


class Network(nn.Module):
    """A trained network as an expert. `prepare` maps rows to the space it was perturbed in."""

    def __init__(self, body: nn.Module, prepare: nn.Module | None = None) -> None:
        super().__init__()
        self.body, self.prepare = body, prepare or nn.Identity()

    def forward(self, rows: Tensor) -> Tensor:
        return as_scores(self.body(self.prepare(rows)).float().softmax(-1))


class Vote(nn.Module):
    """A committee's mean prediction, as log-probabilities."""

    def __init__(self, committee: Committee) -> None:
        super().__init__()
        self.committee = committee

    def forward(self, rows: Tensor) -> Tensor:
        return self.committee.votes(rows).logsumexp(0).log_softmax(-1)


def as_scores(probabilities: Tensor) -> Tensor:
    """Entropy minimisation makes a network sure even when wrong, so its say is capped."""
    return (probabilities + 0.002).log()


class Blend(Fitted):
    weights: Tensor
    bias: Tensor

    def __init__(self, experts: Mapping[str, nn.Module], **tensors: Tensor) -> None:
        super().__init__(**tensors)
        self.experts = nn.ModuleDict(experts)

    def forward(self, rows: Tensor) -> Tensor:
        scores = torch.stack([expert(rows) for expert in self.experts.values()], -1)
        return ((scores * self.weights).sum(-1) + self.bias).softmax(-1)

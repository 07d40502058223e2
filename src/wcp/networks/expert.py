"""A trained network as one voice in a blend."""

from torch import Tensor, nn


class Network(nn.Module):
    """`prepare` maps rows to the space in which the `body` was perturbed."""

    def __init__(self, body: nn.Module, prepare: nn.Module | None = None) -> None:
        super().__init__()
        self.body, self.prepare = body, prepare or nn.Identity()

    def forward(self, rows: Tensor) -> Tensor:
        return as_scores(self.body(self.prepare(rows)).float().softmax(-1))


def as_scores(probabilities: Tensor) -> Tensor:
    """Entropy minimisation makes a network sure even when wrong, so its say is capped."""
    return (probabilities + 0.002).log()

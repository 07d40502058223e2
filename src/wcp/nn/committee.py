"""Several small networks that train as one."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Committee(nn.Module):
    """Independent small networks, run as one batched product.

    A training batch is the members' batches one after another. Layer normalisation keeps each
    row's output its own, so a skewed or tiny batch of labels distorts nothing.
    """

    def __init__(self, members: int, inputs: int, hidden: Sequence[int], classes: int) -> None:
        super().__init__()
        self.members = members
        shapes = list(pairwise([inputs, *hidden, classes]))
        self.weights = nn.ParameterList(
            _uniform((members, fan_in, fan_out), fan_in) for fan_in, fan_out in shapes
        )
        self.biases = nn.ParameterList(
            _uniform((members * fan_out,), fan_in) for fan_in, fan_out in shapes
        )

    def forward(self, rows: Tensor) -> Tensor:
        return self._logits(rows.unflatten(0, (self.members, -1))).flatten(0, 1)

    def votes(self, rows: Tensor) -> Tensor:
        """Give every member's logits for every row, of shape (members, rows, classes)."""
        return self._logits(rows.expand(self.members, -1, -1))

    def member(self, index: int, rows: Tensor) -> Tensor:
        """Give one member's logits, of shape (rows, classes)."""
        return self._logits(rows[None], members=slice(index, index + 1))[0]

    def _logits(self, values: Tensor, members: slice | None = None) -> Tensor:
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if depth > 0:
                values = F.silu(F.layer_norm(values, values.shape[-1:]))
            bias = bias.view(self.members, 1, -1)
            if members is not None:
                weight = weight[members]
                bias = bias[members]
            values = torch.baddbmm(bias, values, weight)
        return values


def _uniform(shape: tuple[int, ...], fan_in: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-1, 1) / fan_in**0.5)


class Vote(nn.Module):
    """A committee with one output, which is the `average` of its members' outputs."""

    def __init__(self, committee: Committee, average: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.committee = committee
        self.average = average

    def forward(self, rows: Tensor) -> Tensor:
        return self.average(self.committee.votes(rows))

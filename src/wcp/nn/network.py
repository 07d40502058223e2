"""A trained network as a member of the blend."""

import threading
from collections.abc import Callable
from contextlib import nullcontext

from torch import Tensor, nn

from wcp.perturb.spaces import at_least_float32


class Network(nn.Module):
    """A trained `body`, with the steps before and after it.

    Parameters
    ----------
    body : Module
        The part that was trained.
    to_scores : callable
        It turns the body's outputs into scores.
    prepare : Module, optional
        It maps rows to the space in which the body was perturbed.
    """

    def __init__(
        self,
        body: nn.Module,
        to_scores: Callable[[Tensor], Tensor],
        prepare: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.body = body
        self.to_scores = to_scores
        self.prepare = prepare or nn.Identity()

    def forward(self, rows: Tensor) -> Tensor:
        return self.to_scores(at_least_float32(self.body(self.prepare(rows))))

    def features(self, rows: Tensor) -> Tensor:
        """Give the inputs of the last linear layer."""
        _, features = self.outputs_and_features(self, rows)
        return features

    def outputs_and_features(self, model: nn.Module, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Run a `model` that contains this network, and catch the features in the same pass.

        A committee has no single last layer, and its rows are features already.
        """
        linear_layers = [layer for layer in self.body.modules() if isinstance(layer, nn.Linear)]
        features = rows
        thread = threading.get_ident()

        def catch(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            nonlocal features
            # Other threads may run the same network meanwhile.
            if threading.get_ident() == thread and len(inputs[0]) == len(rows):
                features = inputs[0]

        with linear_layers[-1].register_forward_pre_hook(catch) if linear_layers else nullcontext():
            outputs = model(rows)
        return outputs, features.flatten(1).float()

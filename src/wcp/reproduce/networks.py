"""The papers' networks: the 13-layer convnet that they and their rivals use, and VAT's MLP."""

from collections import OrderedDict
from collections.abc import Sequence
from itertools import pairwise

from torch import nn

# Per block: (channels, kernel, padding) of each convolution.
_BLOCKS = (
    ((128, 3, 1), (128, 3, 1), (128, 3, 1)),
    ((256, 3, 1), (256, 3, 1), (256, 3, 1)),
    ((512, 3, 0), (256, 1, 0), (128, 1, 0)),
)


def narrowed(units: int, width: float) -> int:
    return max(1, round(units * width))


def cnn13(channels: int, classes: int, norm_logits: bool = False, width: float = 1.0) -> nn.Module:
    """CNN-13, whose convolutions are named `conv{block}_{position}`, both counted from 1.

    `width` scales its channels, and its dropout too: a narrow network has none to spare.
    """
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for block, convolutions in enumerate(_BLOCKS, 1):
        for position, (filters, kernel, padding) in enumerate(convolutions, 1):
            after = narrowed(filters, width)
            place = f"{block}_{position}"
            layers[f"conv{place}"] = nn.Conv2d(channels, after, kernel, padding=padding, bias=False)
            layers[f"norm{place}"] = nn.BatchNorm2d(after)
            layers[f"relu{place}"] = nn.LeakyReLU(0.1, inplace=True)
            channels = after
        if block < len(_BLOCKS):
            layers[f"pool{block}"] = nn.MaxPool2d(2)
            layers[f"dropout{block}"] = nn.Dropout(0.5 * min(1.0, width))
    layers["average"] = nn.AdaptiveAvgPool2d(1)
    layers["flatten"] = nn.Flatten()
    layers["classifier"] = nn.Linear(channels, classes)
    if norm_logits:
        layers["norm_logits"] = nn.BatchNorm1d(classes)
    return _initialised(nn.Sequential(layers))


def layers_at(position: int) -> list[str]:
    """The convolution at `position` in each of the three blocks."""
    return [f"conv{block}_{position}" for block in range(1, len(_BLOCKS) + 1)]


def mlp(inputs: int, hidden: Sequence[int], classes: int, norm_logits: bool = False) -> nn.Module:
    """The VAT paper's network: BatchNorm and ReLU after each hidden layer."""
    layers: list[nn.Module] = [nn.Flatten()]
    for before, after in pairwise([inputs, *hidden]):
        layers += [nn.Linear(before, after, bias=False), nn.BatchNorm1d(after), nn.ReLU()]
    layers.append(nn.Linear(hidden[-1], classes))
    if norm_logits:
        layers.append(nn.BatchNorm1d(classes))
    return _initialised(nn.Sequential(*layers))


def _initialised(network: nn.Sequential) -> nn.Module:
    """Give the weights LeCun's initialisation, for whose norm the papers' ε and rates were set."""
    for layer in network:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
    return network

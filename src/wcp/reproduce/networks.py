"""The papers' networks: the 13-layer convnet that they and their baselines use, and VAT's MLP."""

from collections import OrderedDict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from torch import nn


class _Convolution(NamedTuple):
    channels: int
    kernel: int = 3
    padding: int = 1


_BLOCKS = (
    [_Convolution(128)] * 3,
    [_Convolution(256)] * 3,
    [
        _Convolution(512, padding=0),
        _Convolution(256, kernel=1, padding=0),
        _Convolution(128, kernel=1, padding=0),
    ],
)


def narrowed(units: int, width: float) -> int:
    """Scale a layer's `units` by `width`, but leave it at least one."""
    return max(1, round(units * width))


def cnn13(channels: int, classes: int, norm_logits: bool = False, width: float = 1.0) -> nn.Module:
    """Build CNN-13, whose convolutions are named `conv{block}_{position}`, both counted from 1.

    Parameters
    ----------
    channels : int
        The images' channels.
    classes : int
        The number of logits.
    norm_logits : bool, default=False
        Whether the logits go through BatchNorm too.
    width : float, default=1.0
        A factor on every layer's channels. Below 1 it scales the dropout too, because a narrow
        network has no units to spare.
    """
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for block, convolutions in enumerate(_BLOCKS, start=1):
        for position, convolution in enumerate(convolutions, start=1):
            out_channels = narrowed(convolution.channels, width)
            suffix = f"{block}_{position}"
            layers[f"conv{suffix}"] = nn.Conv2d(
                channels, out_channels, convolution.kernel, padding=convolution.padding, bias=False
            )
            layers[f"norm{suffix}"] = nn.BatchNorm2d(out_channels)
            layers[f"relu{suffix}"] = nn.LeakyReLU(0.1, inplace=True)
            channels = out_channels
        if block < len(_BLOCKS):
            layers[f"pool{block}"] = nn.MaxPool2d(2)
            layers[f"dropout{block}"] = nn.Dropout(0.5 * min(1.0, width))
    layers["average"] = nn.AdaptiveAvgPool2d(1)
    layers["flatten"] = nn.Flatten()
    layers["classifier"] = nn.Linear(channels, classes)
    if norm_logits:
        layers["norm_logits"] = nn.BatchNorm1d(classes)
    return _lecun_initialised(nn.Sequential(layers))


def layers_at(position: int) -> list[str]:
    """Name the convolution at `position` in each of CNN-13's three blocks."""
    return [f"conv{block}_{position}" for block in range(1, len(_BLOCKS) + 1)]


def mlp(inputs: int, hidden: Sequence[int], classes: int, norm_logits: bool = False) -> nn.Module:
    """Build the VAT paper's network, which has BatchNorm and ReLU after each `hidden` layer."""
    layers: list[nn.Module] = [nn.Flatten()]
    for fan_in, units in pairwise([inputs, *hidden]):
        layers += [nn.Linear(fan_in, units, bias=False), nn.BatchNorm1d(units), nn.ReLU()]
    layers.append(nn.Linear(hidden[-1], classes))
    if norm_logits:
        layers.append(nn.BatchNorm1d(classes))
    return _lecun_initialised(nn.Sequential(*layers))


def _lecun_initialised(network: nn.Sequential) -> nn.Module:
    """Give the weights LeCun's initialisation, for whose norm the papers' ε and rates were set."""
    for layer in network:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
    return network

"""A small convolutional network that learns much per second."""

import torch
from torch import nn


def convnet(channels: int, side: int, classes: int, width: int) -> nn.Module:
    """Three stages that halve the image and double the width, after a stem for large images."""
    layers: list[nn.Module] = []
    if side > 48:
        layers, channels = _unit(channels, width // 2, pooled=True), width // 2
    layers += _unit(channels, width, pooled=True)
    layers += _unit(width, 2 * width, pooled=True) + _unit(2 * width, 2 * width)
    layers += _unit(2 * width, 4 * width, pooled=True) + _unit(4 * width, 4 * width)
    layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4 * width, classes)]
    return channels_last(nn.Sequential(*layers))


def channels_last(model: nn.Module) -> nn.Module:
    """`model` in the memory layout that convolutions run fastest in."""
    return model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def _unit(before: int, after: int, pooled: bool = False) -> list[nn.Module]:
    # Pooling first leaves the normalisation and activation a quarter of the work.
    pool = [nn.MaxPool2d(2, ceil_mode=True)] if pooled else []
    convolution = nn.Conv2d(before, after, 3, padding=1, bias=False)
    return [convolution, *pool, nn.BatchNorm2d(after), nn.ReLU(inplace=True)]

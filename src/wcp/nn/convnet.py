"""Small convolutional networks that learn much per second."""

import math
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_PATCH = 4
# This is airbench's floor under a frequency's variance, for pixels between 0 and 1.
_WHITENING_FLOOR = 3e-5
_LARGE_SIDE = 48  # A larger image is halved once more at the start.


def whitened_convnet(
    *, channels: int, side: int, classes: int, width: int, mirrors: bool
) -> nn.Module:
    """Build the default network for images, after Jordan's airbench (2024).

    It whitens patches, and then twice halves the image and doubles the width. With `mirrors`, a
    prediction is the mean over the image and its mirror image.
    """
    frequencies = channels * _PATCH**2
    layers: list[nn.Module] = [
        _PatchFrequencies(channels),
        nn.BatchNorm2d(frequencies, eps=_WHITENING_FLOOR, affine=False),
        *_block(frequencies, width, nn.GELU(), kernel=1),
    ]
    if side > _LARGE_SIDE:
        layers += _block(width, width, nn.GELU(), pooled=True)
    for before in (width, 2 * width):
        layers += _block(before, 2 * before, nn.GELU(), pooled=True)
        layers += _block(2 * before, 2 * before, nn.GELU())
    layers.append(_GlobalMax())
    body = _MirrorMean(*layers) if mirrors else nn.Sequential(*layers)
    return channels_last(nn.Sequential(body, nn.Linear(4 * width, classes)))


def convnet(channels: int, side: int, classes: int, width: int) -> nn.Module:
    """Build the earlier network for images. No fit uses it, but stored runs need it."""
    layers: list[nn.Module] = []
    if side > _LARGE_SIDE:
        layers += _block(channels, width // 2, nn.ReLU(), pooled=True)
        channels = width // 2
    layers += _block(channels, width, nn.ReLU(), pooled=True)
    for before in (width, 2 * width):
        layers += _block(before, 2 * before, nn.ReLU(), pooled=True)
        layers += _block(2 * before, 2 * before, nn.ReLU())
    layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4 * width, classes)]
    return channels_last(nn.Sequential(*layers))


def channels_last(model: nn.Module) -> nn.Module:
    """Put `model` into the memory layout that convolutions run fastest in."""
    return model.to(memory_format=torch.channels_last)


def _block(
    before: int, after: int, activation: nn.Module, *, kernel: int = 3, pooled: bool = False
) -> list[nn.Module]:
    """Make a convolution from `before` to `after` channels, with what follows it."""
    # Pooling first leaves the normalisation and activation a quarter of the work.
    pool = [nn.MaxPool2d(2, ceil_mode=True)] if pooled else []
    convolution = nn.Conv2d(before, after, kernel, padding=kernel // 2, bias=False)
    return [convolution, *pool, nn.BatchNorm2d(after), activation]


class _PatchFrequencies(nn.Module):
    """The cosine transform of every other patch, across its rows, columns and colours.

    In photos these frequencies are close to the patches' principal components. So a BatchNorm
    after them whitens the patches, and nothing has to be fitted before training.
    """

    basis: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        waves = product(_cosines(channels), _cosines(_PATCH), _cosines(_PATCH))
        filters = [torch.einsum("c,h,w->chw", *wave) for wave in waves]
        self.register_buffer("basis", torch.stack(filters))

    def forward(self, images: Tensor) -> Tensor:
        # A border of zeros would add edges that outweigh the image's own fine detail.
        padded = F.pad(images, (1, 2, 1, 2), mode="replicate")
        return F.conv2d(padded, self.basis, stride=2)


def _cosines(size: int) -> Tensor:
    """Make the orthonormal basis of the DCT-II, one frequency a row."""
    indices = torch.arange(size)
    return F.normalize(torch.cos(math.pi / size * indices[:, None] * (indices + 0.5)), dim=1)


class _GlobalMax(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return F.max_pool2d(maps, maps.shape[2:]).flatten(1)


class _MirrorMean(nn.Sequential):
    """Outside training, it averages the features of an image and of its mirror image."""

    def forward(self, images: Tensor) -> Tensor:
        features = super().forward(images)
        if self.training:
            return features
        return (features + super().forward(images.flip(-1))) / 2

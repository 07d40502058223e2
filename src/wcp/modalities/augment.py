"""Augmentation of a whole batch at once, on whichever device holds it."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.training.runtime import image_layout


@dataclass(frozen=True)
class ImageViews:
    """Stored images, [image, row, column, channel], to model inputs.

    Bytes become floats between 0 and 1. The weak view shifts by up to `shift` pixels, and mirrors
    if `flip`. The medium view also cuts a square out; if it `warps`, it turns, zooms and shears
    as well. The strong view recolours on top of that.
    """

    shift: int = 0
    flip: bool = False
    warps: bool = True

    def __call__(self, images: Tensor, kind: str) -> Tensor:
        beyond_weak = kind in ("medium", "strong")
        warped = beyond_weak and self.warps
        if kind != "plain" and not warped and (self.shift or self.flip):
            images = self._shifted(images)
        images = images.permute(0, 3, 1, 2)
        if images.dtype == torch.uint8:
            images = images.float().div_(255)
        if warped:
            images = self._warped(images)
        if kind == "strong":
            images = _recoloured(images)
        if beyond_weak:
            images = _cut_out(images)
        return images.contiguous(memory_format=image_layout(images.device))

    def _shifted(self, images: Tensor) -> Tensor:
        count, height, width, channels = images.shape
        rows, columns = self._reflected(images, height), self._reflected(images, width)
        if self.flip:
            columns = torch.where(_uniform(images, 1) < 0, width - 1 - columns, columns)
        pixels = (rows[:, :, None] * width + columns[:, None, :]).view(count, -1, 1)
        return images.flatten(1, 2).gather(1, pixels.expand(-1, -1, channels)).view(images.shape)

    def _reflected(self, images: Tensor, side: int) -> Tensor:
        reach = min(self.shift, side - 1)
        offsets = torch.randint(-reach, reach + 1, (len(images), 1), device=images.device)
        places = (torch.arange(side, device=images.device) + offsets).abs()
        return torch.minimum(places, 2 * (side - 1) - places)

    def _warped(self, images: Tensor) -> Tensor:
        turn, zoom, stretch, shear, right, down, mirror = _uniform(images, 7).unbind(1)
        cos, sin = (turn * math.radians(15)).cos(), (turn * math.radians(15)).sin()
        wide, tall = (0.15 * zoom + 0.1 * stretch).exp(), (0.15 * zoom - 0.1 * stretch).exp()
        if self.flip:
            wide = torch.where(mirror < 0, -wide, wide)
        across = wide * cos, 0.15 * shear - tall * sin, 0.2 * right
        along = wide * sin, tall * cos, 0.2 * down
        matrices = torch.stack([*across, *along], 1).view(-1, 2, 3)
        grid = F.affine_grid(matrices, list(images.shape), align_corners=False)
        return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def _uniform(images: Tensor, *shape: int) -> Tensor:
    return torch.empty(len(images), *shape, device=images.device).uniform_(-1, 1)


def _recoloured(images: Tensor) -> Tensor:
    brightness, contrast, saturation = (1 + 0.4 * _uniform(images, 3, 1, 1, 1)).unbind(1)
    grey = images.mean(1, keepdim=True)
    # The three changes are linear, so they fold into one pass over the colours.
    greys = (1 - saturation) * contrast * grey + (1 - contrast) * grey.mean((2, 3), True)
    return (brightness * greys).addcmul(images, brightness * contrast * saturation)


def _cut_out(images: Tensor) -> Tensor:
    row, column, size = _uniform(images, 3, 1).unbind(1)
    reach = 0.25 + 0.15 * size  # half the square's side, where the image spans −1 to 1
    near_row, near_column = (
        (torch.linspace(-1, 1, side, device=images.device) - centre).abs() < reach
        for side, centre in zip(images.shape[2:], (row, column), strict=True)
    )
    inside = near_row[:, None, :, None] & near_column[:, None, None, :]
    return torch.where(inside, images.mean((2, 3), keepdim=True), images)


def noisy_rows(rows: Tensor, kind: str) -> Tensor:
    """Vectors have no natural augmentation; noise gives FixMatch and its kin a strong view."""
    return rows + 0.5 * rows.std() * torch.randn_like(rows) if kind == "strong" else rows

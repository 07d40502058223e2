"""Augmentation of a whole batch at once, on whichever device holds it."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from wcp.training.runtime import image_layout

# These are the largest warps. Lengths are in coordinates in which an image spans −1 to 1.
_MAX_ROTATION = math.radians(15)
_MAX_LOG_ZOOM = 0.15
_MAX_LOG_STRETCH = 0.1
_MAX_SHEAR = 0.15
_MAX_TRANSLATION = 0.2
# Brightness, contrast and saturation each change by up to this share.
_MAX_COLOUR_CHANGE = 0.4
# Half the side of the square that is cut out lies within this range around this mean.
_CUTOUT_RADIUS = 0.25
_CUTOUT_RADIUS_RANGE = 0.15
# The noise on vectors has this share of their standard deviation.
_ROW_NOISE = 0.5


@dataclass(frozen=True)
class ImageViews:
    """The function from stored images to a model's inputs, plain or augmented.

    It takes (images, rows, columns, channels), and gives (images, channels, rows, columns). Bytes
    become floats between 0 and 1. The "plain" view does no more. The "weak" view shifts and
    mirrors. The "medium" view also cuts a square out, and the "strong" view recolours as well.

    Parameters
    ----------
    shift : int, default=0
        The largest shift, in pixels.
    flip : bool, default=False
        Whether half of the images are mirrored.
    warps : bool, default=True
        Whether the medium and strong views also rotate, zoom and shear.
    """

    shift: int = 0
    flip: bool = False
    warps: bool = True

    def __call__(self, images: Tensor, kind: str) -> Tensor:
        """Give the view of this `kind`."""
        cuts_out = kind in ("medium", "strong")
        warps = cuts_out and self.warps
        # A warp does its own shifting and mirroring.
        if kind != "plain" and not warps and (self.shift or self.flip):
            images = self._shift_and_flip(images)
        images = images.permute(0, 3, 1, 2)
        if images.dtype == torch.uint8:
            images = images.float().div_(255)
        if warps:
            images = self._warp(images)
        if kind == "strong":
            images = _recolour(images)
        if cuts_out:
            images = _cut_out(images)
        return images.contiguous(memory_format=image_layout(images.device))

    def _shift_and_flip(self, images: Tensor) -> Tensor:
        count, height, width, channels = images.shape
        rows = self._shifted_indices(images, height)
        columns = self._shifted_indices(images, width)
        if self.flip:
            is_mirrored = _uniform(images, 1) < 0
            columns = torch.where(is_mirrored, width - 1 - columns, columns)
        pixels = (rows[:, :, None] * width + columns[:, None, :]).view(count, -1, 1)
        return images.flatten(1, 2).gather(1, pixels.expand(-1, -1, channels)).view(images.shape)

    def _shifted_indices(self, images: Tensor, side: int) -> Tensor:
        """Shift each image's indices along one side, reflecting them at the edges."""
        max_shift = min(self.shift, side - 1)
        offsets = torch.randint(-max_shift, max_shift + 1, (len(images), 1), device=images.device)
        indices = (torch.arange(side, device=images.device) + offsets).abs()
        return torch.minimum(indices, 2 * (side - 1) - indices)

    def _warp(self, images: Tensor) -> Tensor:
        turn, zoom, stretch, shear, right, down, mirror = _uniform(images, 7).unbind(dim=1)
        angle = turn * _MAX_ROTATION
        cos = angle.cos()
        sin = angle.sin()
        x_scale = (_MAX_LOG_ZOOM * zoom + _MAX_LOG_STRETCH * stretch).exp()
        y_scale = (_MAX_LOG_ZOOM * zoom - _MAX_LOG_STRETCH * stretch).exp()
        if self.flip:
            x_scale = torch.where(mirror < 0, -x_scale, x_scale)
        x_row = [x_scale * cos, _MAX_SHEAR * shear - y_scale * sin, _MAX_TRANSLATION * right]
        y_row = [x_scale * sin, y_scale * cos, _MAX_TRANSLATION * down]
        matrices = torch.stack(x_row + y_row, dim=1).view(-1, 2, 3)
        grid = F.affine_grid(matrices, list(images.shape), align_corners=False)
        return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def _uniform(images: Tensor, *shape: int) -> Tensor:
    """Draw numbers between −1 and 1, of this `shape` for each image."""
    return torch.empty(len(images), *shape, device=images.device).uniform_(-1, 1)


def _recolour(images: Tensor) -> Tensor:
    factors = 1 + _MAX_COLOUR_CHANGE * _uniform(images, 3, 1, 1, 1)
    brightness, contrast, saturation = factors.unbind(dim=1)
    grey = images.mean(dim=1, keepdim=True)
    mean_grey = grey.mean(dim=(2, 3), keepdim=True)
    # The three changes are linear, so they fold into one pass over the colours.
    offset = (1 - saturation) * contrast * grey + (1 - contrast) * mean_grey
    return (brightness * offset).addcmul(images, brightness * contrast * saturation)


def _cut_out(images: Tensor) -> Tensor:
    """Fill a random square of each image with its mean colour."""
    centre_row, centre_column, size = _uniform(images, 3, 1).unbind(dim=1)
    radius = _CUTOUT_RADIUS + _CUTOUT_RADIUS_RANGE * size
    rows = torch.linspace(-1, 1, images.shape[2], device=images.device)
    columns = torch.linspace(-1, 1, images.shape[3], device=images.device)
    in_rows = (rows - centre_row).abs() < radius
    in_columns = (columns - centre_column).abs() < radius
    inside = in_rows[:, None, :, None] & in_columns[:, None, None, :]
    return torch.where(inside, images.mean(dim=(2, 3), keepdim=True), images)


def noisy_rows(rows: Tensor, kind: str) -> Tensor:
    """Give a view of vectors. They have no natural augmentation, so the strong view adds noise.

    FixMatch and its kin need such a view.
    """
    if kind != "strong":
        return rows
    return rows + _ROW_NOISE * rows.std() * torch.randn_like(rows)

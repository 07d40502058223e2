"""Images to unit vectors."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wcp.data.images.decoding import Framing


class ImageEncoder(nn.Module):
    """It takes pixels between 0 and 1, at `shape`, and cuts off the margin itself."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, model: nn.Module, settings: dict[str, Any], as_published: bool) -> None:
        super().__init__()
        self.body, self.framing, self.margin = getattr(model, "vision_model", model), Framing(), 0
        self.after, self.pools = nn.Identity(), False
        size = settings.get("size") or 224
        side = _side(settings.get("crop_size") or size)
        if as_published:
            whole = _side(size)
            if "crop_pct" in settings and whole < 384:  # ConvNeXt's and ResNet's way
                side, whole = whole, int(whole / settings["crop_pct"])
            elif not settings.get("do_center_crop", "crop_size" in settings):
                side = whole
            kept = whole > side or settings.get("do_center_crop", "crop_size" in settings)
            self.framing = Framing(
                not kept or "height" in _named(size), settings.get("resample", 3)
            )
            self.margin = max(0, whole - side) // 2 if "size" in settings else 0
            self.after = getattr(model, "visual_projection", self.after)
            # A pooler with a dense layer is a head for some other task, and often untrained.
            self.pools = not hasattr(getattr(self.body, "pooler", None), "dense")
        self.side, self.shape = side, (side + 2 * self.margin, side + 2 * self.margin, 3)
        for name, key in (("mean", "image_mean"), ("deviation", "image_std")):
            self.register_buffer(name, torch.tensor(settings.get(key, 0.5)).view(-1, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        inner = slice(self.margin, self.margin + self.side)
        scaled = (pixels[..., inner, inner] - self.mean) / self.deviation
        found = self.body(pixel_values=scaled.to(next(self.body.parameters()).dtype))
        states, pooled = found.last_hidden_state, found.get("pooler_output")
        if pooled is None or not self.pools:
            pooled = states[:, 0] if states.ndim == 3 else states.mean((2, 3))
        return F.normalize(self.after(pooled.flatten(1).float()))


def _named(size: int | dict[str, int]) -> dict[str, int]:
    return {"shortest_edge": size} if isinstance(size, int) else size


def _side(size: int | dict[str, int]) -> int:
    return _named(size).get("height") or _named(size)["shortest_edge"]

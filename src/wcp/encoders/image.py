"""Images to unit vectors."""

from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from wcp.data.images.decoding import Framing
from wcp.encoders.base import Encoder, load_model
from wcp.encoders.hub import EncoderName, read_settings
from wcp.training.runtime import image_layout

_DEFAULT_SIDE = 224
# The preprocessors of ConvNeXt and ResNet heed their `crop_pct` only below this side.
_UNCROPPED_SIDE = 384


class _Crop(NamedTuple):
    """An image is brought to `side` plus two margins by `framing`, and then loses the margins."""

    side: int
    margin: int = 0
    framing: Framing = Framing()


class ImageEncoder(Encoder):
    """An encoder of images. It takes pixels between 0 and 1, and cuts off their margin itself.

    Parameters
    ----------
    model : torch.nn.Module
        The model from `transformers`. Of one with two sides, the side for images is used.
    settings : dict
        The content of its `preprocessor_config.json`.
    as_published : bool
        Whether to crop and pool as its makers do. Runs of format 1 did not.
    """

    kind = "image"
    mean: Tensor
    deviation: Tensor

    def __init__(self, model: nn.Module, settings: dict[str, Any], as_published: bool) -> None:
        super().__init__()
        self.body = getattr(model, "vision_model", model)
        self.after: nn.Module = nn.Identity()
        self.uses_pooler = False
        crop = _Crop(_cropped_side(settings))
        if as_published:
            self.after = getattr(model, "visual_projection", self.after)
            # A pooler with a dense layer is a head for some other task, and often untrained.
            pooler = getattr(self.body, "pooler", None)
            self.uses_pooler = not hasattr(pooler, "dense")
            crop = _published_crop(settings)
        self.framing = crop.framing
        self.centre = slice(crop.margin, crop.margin + crop.side)
        stored_side = crop.side + 2 * crop.margin
        self.shape = (stored_side, stored_side, 3)
        self.register_buffer("mean", _by_channel(settings.get("image_mean", 0.5)))
        self.register_buffer("deviation", _by_channel(settings.get("image_std", 0.5)))

    @classmethod
    def load(cls, folder: Path, name: EncoderName) -> Self:
        model = load_model(folder)
        settings = read_settings(folder / "preprocessor_config.json")
        return cls(model, settings, name.as_published)

    def prepare(self, stored: Tensor) -> Tensor:
        pixels = stored.permute(0, 3, 1, 2).float().div_(255)
        return pixels.contiguous(memory_format=image_layout(pixels.device))

    def forward(self, pixels: Tensor) -> Tensor:
        """Map pixels of shape (images, 3, rows, columns) to unit vectors."""
        scaled = (pixels[..., self.centre, self.centre] - self.mean) / self.deviation
        dtype = next(self.body.parameters()).dtype
        outputs = self.body(pixel_values=scaled.to(dtype))
        return F.normalize(self.after(self._pool(outputs).flatten(1).float()))

    def _pool(self, outputs: Any) -> Tensor:
        """Take the model's own pooling, a transformer's class token, or a convnet's mean."""
        pooled = outputs.get("pooler_output")
        if pooled is not None and self.uses_pooler:
            return pooled
        states = outputs.last_hidden_state
        return states[:, 0] if states.ndim == 3 else states.mean(dim=(2, 3))


def _published_crop(settings: dict[str, Any]) -> _Crop:
    """Work out how the encoder's own preprocessor resizes and crops."""
    size = settings.get("size") or _DEFAULT_SIDE
    resized_side = _side_of(size)
    side = _cropped_side(settings)
    crops = settings.get("do_center_crop", "crop_size" in settings)
    if "crop_pct" in settings and resized_side < _UNCROPPED_SIDE:
        side = resized_side
        resized_side = int(side / settings["crop_pct"])
    elif not crops:
        side = resized_side
    has_fixed_height = isinstance(size, dict) and "height" in size
    keeps_proportions = (crops or resized_side > side) and not has_fixed_height
    resample = settings.get("resample", Image.Resampling.BICUBIC)
    margin = max(0, resized_side - side) // 2 if "size" in settings else 0
    return _Crop(side, margin, Framing(squeezed=not keeps_proportions, resample=resample))


def _cropped_side(settings: dict[str, Any]) -> int:
    return _side_of(settings.get("crop_size") or settings.get("size") or _DEFAULT_SIDE)


def _side_of(size: int | dict[str, int]) -> int:
    if isinstance(size, int):
        return size
    return size.get("height") or size["shortest_edge"]


def _by_channel(values: float | list[float]) -> Tensor:
    return torch.tensor(values).view(-1, 1, 1)

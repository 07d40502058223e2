"""The default for images: soft pseudo-labels under mixup, with WCP on top."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wcp.methods.base import Batch, Task
from wcp.methods.softmatch import SoftMatch
from wcp.perturb import Relative, WCPLoss

_TEMPERATURE = 0.5  # MixMatch (Berthelot et al., 2019) sharpens its guesses by this.
_MIXUP_RAMP = 2000  # Mixup slows a short run down, so it takes this many steps to come in.
_SMALLEST_RADIUS = 1e-4
_LARGEST_RADIUS = 0.3
_ADAPTATION = 0.03  # In a step, the radius changes by at most this share of itself.
_WEIGHT_SHARE = 0.01  # The weights' radius is this share of the inputs', as in the plain WCPLoss.


class WCPMatch(SoftMatch):
    """SoftMatch's weights on sharpened guesses, mixup (Zhang et al., 2018), and WCP.

    WCP sees the first `share` of each batch, and 0 does without it. Settings that are not named
    here are `WCPLoss`'s. No one radius suits all images: one that smooths digits wipes out what
    photos have to teach. So the radius follows the divergence that it causes, and settles where
    that is `harm`.
    """

    radius: Tensor
    steps: Tensor  # with unlabeled data

    def __init__(
        self,
        task: Task,
        weight: float = 1.0,
        ramp: float = 0.0,
        decay: float = 0.999,
        share: float = 0.125,
        harm: float = 0.01,
        **loss: Any,
    ) -> None:
        super().__init__(task, decay, weight=weight, ramp=ramp)
        self.share = share
        self.harm = harm
        self.register_buffer("radius", torch.tensor(0.003))
        self.register_buffer("steps", torch.zeros(()))
        self.adapts = [name for name in ("epsilon", "weight_epsilon") if name not in loss]
        self.loss = WCPLoss(class_prior=task.class_prior, **{"entropy": 0.0, **loss})

    def labeled_loss(self, model: nn.Module, batch: Batch) -> Tensor:
        return self._mixup_loss(model, batch.inputs, batch.targets)

    def regularizer(self, model: nn.Module, batch: Batch) -> Tensor:
        weak, strong = batch.views
        self.steps.add_(1)
        with torch.no_grad():
            guesses = self.aligned(model(weak).float().softmax(1))
            sharpened = F.normalize(guesses ** (1 / _TEMPERATURE), p=1)
            targets = self.trust(guesses)[:, None] * sharpened
        worst_case = self._worst_case(model, weak) if self.share else 0
        return worst_case + self._mixup_loss(model, strong, targets)

    def _mixup_loss(self, model: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
        # This draws the lesser share of Beta(½, ½) on the device.
        blend = (math.pi / 4 * torch.rand((), device=inputs.device)).sin().square()
        blend = blend * (self.steps / _MIXUP_RAMP).clamp_max(1)
        # Batches are shuffled, so each example can be paired with its neighbour.
        outputs = model(inputs.lerp(inputs.roll(1, 0), blend))
        return F.cross_entropy(outputs.float(), targets.lerp(targets.roll(1, 0), blend))

    def _worst_case(self, model: nn.Module, weak: Tensor) -> Tensor:
        radii = {"epsilon": self.radius, "weight_epsilon": _WEIGHT_SHARE * self.radius}
        for name in self.adapts:
            setattr(self.loss, name, Relative(radii[name]))
        divergence = self.loss(model, weak[: max(2, round(self.share * len(weak)))])
        slack = (1 - divergence.detach() / self.harm).clamp_min(-1)
        adapted = self.radius * (1 + _ADAPTATION * slack)
        self.radius.copy_(adapted.clamp(_SMALLEST_RADIUS, _LARGEST_RADIUS))
        return divergence

"""The default for images: SoftMatch's pseudo-labels, with WCP on top."""

from typing import Any

import torch
from torch import Tensor, nn

from wcp.methods.base import Batch, Task
from wcp.methods.softmatch import SoftMatch
from wcp.perturb import Relative, WCPLoss
from wcp.perturb.losses import INPUT_RADIUS, WEIGHT_RADIUS

_SMALLEST, _LARGEST = 1e-4, 0.3
_ADAPTATION = 0.03  # the most that the radius changes in a step, as a share of itself
_WEIGHT_SHARE = WEIGHT_RADIUS.share / INPUT_RADIUS.share


class WCPMatch(SoftMatch):
    """WCP sees the first `share` of each batch. Settings not named here are `WCPLoss`'s.

    No one radius suits all images: one that smooths digits wipes out what photos have to teach.
    So the radius follows the divergence that it causes, and settles where that is `harm`.
    """

    radius: Tensor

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
        self.share, self.harm = share, harm
        self.register_buffer("radius", torch.tensor(0.003))
        self.adapts = [name for name in ("epsilon", "weight_epsilon") if name not in loss]
        self.loss = WCPLoss(class_prior=task.class_prior, **{"entropy": 0.0, **loss})

    def regularizer(self, model: nn.Module, batch: Batch) -> Tensor:
        radii = {"epsilon": self.radius, "weight_epsilon": _WEIGHT_SHARE * self.radius}
        for name in self.adapts:
            setattr(self.loss, name, Relative(radii[name]))
        weak = batch.views[0]
        worst_case = self.loss(model, weak[: max(2, round(self.share * len(weak)))])
        slack = (1 - worst_case.detach() / self.harm).clamp_min(-1)
        self.radius.copy_((self.radius * (1 + _ADAPTATION * slack)).clamp(_SMALLEST, _LARGEST))
        return worst_case + super().regularizer(model, batch)

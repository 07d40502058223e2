"""The default for images: soft pseudo-labels under mixup, with WCP on top."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wcp.methods.base import Batch, Task
from wcp.methods.softmatch import SoftMatch
from wcp.perturb import Relative, WCPLoss

# MixMatch sharpens its pseudo-labels by this temperature.
_TEMPERATURE = 0.5
# Mixup slows a short run down, so it takes this many steps to come in.
_MIXUP_RAMP = 2000
# These are the inputs' radii, as shares of the spread.
_FIRST_RADIUS = 0.003
_MIN_RADIUS = 1e-4
_MAX_RADIUS = 0.3
# In a step, the radius changes by at most this share of itself.
_ADAPTATION_RATE = 0.03
# The weights' radius is this share of the inputs', as in the plain WCPLoss.
_WEIGHT_SHARE = 0.01
# One example alone would have no batch to take a spread or statistics from.
_MIN_EXAMPLES = 2


class WCPMatch(SoftMatch):
    """Soft pseudo-labels under mixup, with WCP on top, named "wcp_match".

    The prediction on a weak view is aligned and weighted as in SoftMatch [1]_, and sharpened as in
    MixMatch [2]_. It is the target of a strong view, under mixup [3]_. WCP [4]_ is added.

    No one radius suits all images: one that smooths digits wipes out what photos have to teach.
    So the radius follows the divergence that it causes, and settles where that is `harm`.

    Parameters
    ----------
    task : Task
        The model, the pool and the classes.
    weight : float, default=1.0
        The factor on the regulariser.
    ramp : float, default=0.0
        The share of the schedule over which that factor rises from 0.
    decay : float, default=0.999
        The momentum of SoftMatch's running statistics.
    share : float, default=0.125
        The share of each unlabeled batch that WCP sees. 0 does without WCP.
    harm : float, default=0.01
        The divergence at which the radius settles, in nats.
    **settings
        The arguments of `WCPLoss`. Here `entropy` is 0 by default. An `epsilon` or a
        `weight_epsilon` that is given does not adapt.

    Attributes
    ----------
    radius : Tensor of shape ()
        The inputs' current radius, as a share of their spread.
    steps : Tensor of shape ()
        The number of steps so far that used unlabeled data.

    References
    ----------
    .. [1] Chen et al., "SoftMatch: Addressing the Quantity-Quality Trade-off in Semi-supervised
       Learning", ICLR 2023.
    .. [2] Berthelot et al., "MixMatch: A Holistic Approach to Semi-Supervised Learning",
       NeurIPS 2019.
    .. [3] Zhang, Cisse, Dauphin and Lopez-Paz, "mixup: Beyond Empirical Risk Minimization",
       ICLR 2018.
    .. [4] Zhang and Qi, "WCP: Worst-Case Perturbations for Semi-Supervised Deep Learning",
       CVPR 2020.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> model = torch.nn.Linear(8, 3)
    >>> task = wcp.Task(model, pool_size=100, class_prior=torch.full((3,), 1 / 3))
    >>> method = wcp.methods.WCPMatch(task, share=0.25)
    >>> method.views
    ('weak', 'strong')
    """

    radius: Tensor
    steps: Tensor

    def __init__(
        self,
        task: Task,
        weight: float = 1.0,
        ramp: float = 0.0,
        decay: float = 0.999,
        share: float = 0.125,
        harm: float = 0.01,
        **settings: Any,
    ) -> None:
        super().__init__(task, decay, weight=weight, ramp=ramp)
        self.share = share
        self.harm = harm
        self.register_buffer("radius", torch.tensor(_FIRST_RADIUS))
        self.register_buffer("steps", torch.zeros(()))
        self._adapts_input_radius = "epsilon" not in settings
        self._adapts_weight_radius = "weight_epsilon" not in settings
        settings.setdefault("entropy", 0.0)
        self.loss = WCPLoss(class_prior=task.class_prior, **settings)

    def labeled_loss(self, model: nn.Module, batch: Batch) -> Tensor:
        """Compute the cross-entropy of the labeled examples, under mixup.

        Parameters
        ----------
        model : torch.nn.Module
            The network that is being trained.
        batch : Batch
            The examples of this step.

        Returns
        -------
        Tensor of shape ()
            The weighted mean over the labeled examples.
        """
        return self._mixup_loss(model, batch.inputs, batch.targets)

    def regularizer(self, model: nn.Module, batch: Batch) -> Tensor:
        """Add WCP on the weak view to the pseudo-labels' cross-entropy on the strong view.

        Parameters
        ----------
        model : torch.nn.Module
            The network that is being trained.
        batch : Batch
            The examples of this step.

        Returns
        -------
        Tensor of shape ()
            The sum of the two.
        """
        weak, strong = batch.views
        self.steps.add_(1)
        with torch.no_grad():
            aligned = self._align(model(weak).float().softmax(dim=1))
            sharpened = F.normalize(aligned ** (1 / _TEMPERATURE), p=1)
            targets = self._gaussian_weights(aligned)[:, None] * sharpened
        worst_case = self._worst_case_loss(model, weak) if self.share else 0
        return worst_case + self._mixup_loss(model, strong, targets)

    def _mixup_loss(self, model: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
        # This draws the lesser of λ and 1 − λ, for λ from Beta(½, ½), on the device.
        angle = math.pi / 4 * torch.rand((), device=inputs.device)
        mixing = angle.sin().square() * (self.steps / _MIXUP_RAMP).clamp_max(1)
        outputs = model(_mix_with_neighbour(inputs, mixing))
        return F.cross_entropy(outputs.float(), _mix_with_neighbour(targets, mixing))

    def _worst_case_loss(self, model: nn.Module, weak: Tensor) -> Tensor:
        if self._adapts_input_radius:
            self.loss.epsilon = Relative(self.radius)
        if self._adapts_weight_radius:
            self.loss.weight_epsilon = Relative(_WEIGHT_SHARE * self.radius)
        count = max(_MIN_EXAMPLES, round(self.share * len(weak)))
        divergence = self.loss(model, weak[:count])
        self._adapt_radius(divergence.detach())
        return divergence

    def _adapt_radius(self, divergence: Tensor) -> None:
        """Grow the radius while `divergence` is below the harm, and shrink it while above."""
        slack = (1 - divergence / self.harm).clamp_min(-1)
        adapted = self.radius * (1 + _ADAPTATION_RATE * slack)
        self.radius.copy_(adapted.clamp(_MIN_RADIUS, _MAX_RADIUS))


def _mix_with_neighbour(values: Tensor, mixing: Tensor) -> Tensor:
    # Batches are shuffled, so an example's neighbour is a random partner.
    return values.lerp(values.roll(1, dims=0), mixing)

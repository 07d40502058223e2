"""BatchNorm that gives the values it will give in `eval()`, and the gradient it gives in training.

The running statistics come from the user's labeled batches. Normalised by its own, an unlabeled
batch with other class shares would be smoothed under a model that nobody will use. Plain `eval()`
mode is no way out: its gradient shrinks weights whose scale the statistics then restore, without
end. This is Ioffe's batch renormalisation (2017), folded into the layer's gain and bias.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


class _Statistics(NamedTuple):
    """A batch's mean and biased variance, each of shape (channels,)."""

    mean: Tensor
    variance: Tensor


def renormalisable(module: nn.Module) -> bool:
    """Tell whether `module` is a BatchNorm in training mode that keeps running statistics."""
    return isinstance(module, _BATCH_NORMS) and module.training and module.track_running_stats


class Renormaliser:
    """The renormalisation of one layer through the passes of one call."""

    def __init__(self, layer: nn.Module) -> None:
        self.layer = layer
        self._history: list[_Statistics] = []
        self._clean: _Statistics | None = None

    def keep_as_clean(self) -> None:
        """Remember the statistics of the pass that has just been made."""
        # A layer that is used twice in a pass has no one pair of them.
        self._clean = self._history[0] if len(self._history) == 1 else None

    def hook(self, perturbs_weights: bool) -> None:
        """Hook the layer for one pass. Its parameters and hooks must be thread-local.

        A change of the weights shifts the statistics of the whole batch. Training undoes such a
        shift, so it must not count as harm: that pass takes the clean pass's correction.
        """
        layer = self.layer
        gain = layer._parameters.get("weight")
        bias = layer._parameters.get("bias")
        running_mean = layer.get_buffer("running_mean").clone()
        eps = vars(layer)["eps"]
        running_scale = (layer.get_buffer("running_var") + eps).rsqrt()
        fixed = self._clean if perturbs_weights else None

        def correct(_: nn.Module, args: tuple[Tensor, ...]) -> None:
            batch = fixed or _batch_statistics(args[0].detach(), like=running_mean)
            self._history.append(batch)
            scale = (batch.variance + eps).sqrt() * running_scale
            shift = (batch.mean - running_mean) * running_scale
            if gain is not None:
                scale = gain * scale
                shift = gain * shift
            if bias is not None:
                shift = bias + shift
            layer._parameters.update(weight=scale, bias=shift)

        layer.register_forward_pre_hook(correct)


def _batch_statistics(values: Tensor, like: Tensor) -> _Statistics:
    mean = torch.zeros_like(like)
    variance = torch.zeros_like(like)
    F.batch_norm(values, mean, variance, training=True, momentum=1.0)
    # BatchNorm stores the unbiased variance, but divides by the biased one.
    channels = values.shape[1]
    return _Statistics(mean, variance * (1 - channels / values.numel()))

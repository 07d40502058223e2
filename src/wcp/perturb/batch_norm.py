"""BatchNorm that gives the values it will give in `eval()`, and the gradient it gives in training.

The running statistics come from the user's labeled batches. Normalised by its own, an unlabeled
batch with other class shares would be smoothed under a model that nobody will use. Plain `eval()`
mode is no way out: its gradient shrinks weights whose scale the statistics then restore, without
end. This is Ioffe's batch renormalisation (2017), folded into the layer's gain and bias.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_KINDS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


def renormalisable(module: nn.Module) -> bool:
    return isinstance(module, _KINDS) and module.training and module.track_running_stats


class Renormaliser:
    """Renormalises one layer through the passes of one call."""

    def __init__(self, layer: nn.Module) -> None:
        self.layer = layer
        self._seen: list[tuple[Tensor, Tensor]] = []
        self._clean: tuple[Tensor, Tensor] | None = None

    def keep_as_clean(self) -> None:
        """Remember the statistics of the pass that has just been made."""
        # A layer that is used twice in a pass has no one pair of them.
        self._clean = self._seen[0] if len(self._seen) == 1 else None

    def hook(self, moves_weights: bool) -> None:
        """Hook the layer, whose tables must be private, until they no longer are.

        A change of the weights shifts the statistics of the whole batch. Training undoes such a
        shift, so it must not count as harm: that pass takes the clean pass's correction.
        """
        layer = self.layer
        gain = layer._parameters.get("weight")
        bias = layer._parameters.get("bias")
        running_mean = layer.get_buffer("running_mean").clone()
        eps = vars(layer)["eps"]
        running_scale = (layer.get_buffer("running_var") + eps).rsqrt()
        fixed = self._clean if moves_weights else None

        def correct(_: nn.Module, args: tuple[Tensor, ...]) -> None:
            mean, variance = fixed or _statistics(args[0].detach(), running_mean)
            self._seen.append((mean, variance))
            stretch = (variance + eps).sqrt() * running_scale
            shift = (mean - running_mean) * running_scale
            if gain is not None:
                stretch = gain * stretch
                shift = gain * shift
            layer._parameters.update(weight=stretch, bias=shift if bias is None else bias + shift)

        layer.register_forward_pre_hook(correct)


def _statistics(values: Tensor, like: Tensor) -> tuple[Tensor, Tensor]:
    mean, variance = torch.zeros_like(like), torch.zeros_like(like)
    F.batch_norm(values, mean, variance, training=True, momentum=1.0)
    return mean, variance * (1 - values.shape[1] / values.numel())

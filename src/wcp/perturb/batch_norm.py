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


def renormalise(layer: nn.Module) -> None:
    """Hook `layer`, whose tables must be private, until they no longer are."""
    gain, bias = layer._parameters.get("weight"), layer._parameters.get("bias")
    kept_mean, kept_variance = (
        layer.get_buffer(n).clone() for n in ("running_mean", "running_var")
    )
    eps = vars(layer)["eps"]
    kept_scale = (kept_variance + eps).rsqrt()

    def correct(_: nn.Module, args: tuple[Tensor, ...]) -> None:
        mean, variance = _statistics(args[0].detach(), kept_mean)
        stretch, shift = (variance + eps).sqrt() * kept_scale, (mean - kept_mean) * kept_scale
        if gain is not None:
            stretch, shift = gain * stretch, gain * shift
        layer._parameters.update(weight=stretch, bias=shift if bias is None else bias + shift)

    layer.register_forward_pre_hook(correct)


def _statistics(values: Tensor, like: Tensor) -> tuple[Tensor, Tensor]:
    mean, variance = torch.zeros_like(like), torch.zeros_like(like)
    F.batch_norm(values, mean, variance, training=True, momentum=1.0)
    return mean, variance * (1 - values.shape[1] / values.numel())

"""The logits in whatever a model returns."""

import re
from collections.abc import Callable
from typing import Any

from torch import Tensor

from wcp.perturb.arguments import fields

# This is a field's name, an index into a tuple, or a function of the model's result.
Output = str | int | Callable[[Any], Tensor] | None

_USUAL_NAMES = ("logits", "out", "output", "outputs", "scores", "pred", "preds", "prediction")
_NOT_LOGITS = re.compile("hidden|state|embed|feat|pool|atten|aux|loss|(?<!log_)prob")


def logits_in(result: Any, output: Output) -> Tensor:
    """Take the logits from a model's `result`, where `output` says or else by their name."""
    logits: Any
    if callable(output):
        logits = output(result)
    elif output is None:
        logits = _infer_logits(result)
    elif isinstance(output, int):
        logits = result[output]
    else:
        logits = fields(result).get(output, getattr(result, output, None))
    if isinstance(logits, Tensor) and logits.ndim > 0:
        return logits

    description = type(result).__name__
    if fields(result):
        description += f" with {', '.join(map(repr, fields(result)))}"
    raise TypeError(
        f"Cannot find the logits in the {description} that the model returned. "
        "Say where they are, as in output='name' or output=lambda result: result[1]."
    )


def _infer_logits(result: Any) -> Any:
    """Give the part of `result` that must be the logits, or None if that is not clear."""
    if isinstance(result, Tensor):
        return result
    if hasattr(result, "logits"):
        return result.logits
    if isinstance(result, tuple | list):
        return _infer_logits(result[0]) if result else None
    tensors = {
        str(name).lower(): part
        for name, part in fields(result).items()
        if isinstance(part, Tensor) and part.ndim > 0 and part.is_floating_point()
    }
    for name in _USUAL_NAMES:
        if name in tensors:
            return tensors[name]
    names = [name for name in tensors if "logit" in name] or list(tensors)
    candidates = [name for name in names if not _NOT_LOGITS.search(name)]
    return tensors[candidates[0]] if len(candidates) == 1 else None

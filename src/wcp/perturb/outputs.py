"""The logits in whatever a model returns."""

import re
from collections.abc import Callable
from typing import Any

from torch import Tensor

from wcp.perturb.arguments import fields

# A field's name, a place in a tuple, or a function of the model's result.
Output = str | int | Callable[[Any], Tensor] | None

_USUAL = ("logits", "out", "output", "outputs", "scores", "pred", "preds", "prediction")
_NO_LOGITS = re.compile("hidden|state|embed|feat|pool|atten|aux|loss|(?<!log_)prob")


def logits_in(result: Any, output: Output) -> Tensor:
    logits: Any
    if callable(output):
        logits = output(result)
    elif output is None:
        logits = _guessed(result)
    elif isinstance(output, int):
        logits = result[output]
    else:
        logits = fields(result).get(output, getattr(result, output, None))
    if not isinstance(logits, Tensor) or logits.ndim == 0:
        held = f" with {', '.join(map(repr, fields(result)))}" if fields(result) else ""
        raise TypeError(
            f"Cannot find the logits in the {type(result).__name__}{held} that the model returned. "
            "Say where they are, as in output='name' or output=lambda result: result[1]."
        )
    return logits


def _guessed(result: Any) -> Any:
    if isinstance(result, Tensor):
        return result
    if hasattr(result, "logits"):
        return result.logits
    if isinstance(result, tuple | list):
        return _guessed(result[0]) if result else None
    named = {
        str(name).lower(): part
        for name, part in fields(result).items()
        if isinstance(part, Tensor) and part.ndim and part.is_floating_point()
    }
    if usual := [name for name in _USUAL if name in named]:
        return named[usual[0]]
    others = [name for name in named if "logit" in name] or named
    possible = [name for name in others if not _NO_LOGITS.search(name)]
    return named[possible[0]] if len(possible) == 1 else None

"""Learn from a few labels and a pile of unlabeled data, with worst-case perturbations."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wcp.common.errors import InputError, TrainingError
    from wcp.estimators import WCPClassifier, load
    from wcp.io.sources import read
    from wcp.labeling import Predictions, write_suggestions
    from wcp.methods import Batch, Method, Task
    from wcp.perturb import (
        KL,
        AdversarialLoss,
        PowerSearch,
        Relative,
        SpectralMask,
        VATLoss,
        WCPLoss,
    )

__all__ = [
    "KL",
    "AdversarialLoss",
    "Batch",
    "InputError",
    "Method",
    "PowerSearch",
    "Predictions",
    "Relative",
    "SpectralMask",
    "Task",
    "TrainingError",
    "VATLoss",
    "WCPClassifier",
    "WCPLoss",
    "load",
    "read",
    "write_suggestions",
]

# Lightest first: a name is imported when it is used, so that the command starts without torch.
_HOMES = ("common.errors", "perturb", "methods", "io.sources", "estimators", "labeling")


def __getattr__(name: str) -> Any:
    if name in __all__:
        for home in _HOMES:
            if found := getattr(import_module(f"wcp.{home}"), name, None):
                return found
    raise AttributeError(f"module 'wcp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)

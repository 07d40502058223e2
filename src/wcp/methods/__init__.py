"""Training methods, one file each. Subclass `Method` to add one."""

from collections.abc import Callable, Mapping
from typing import Any

from wcp.common.errors import InputError
from wcp.common.plugins import look_up
from wcp.methods.adversarial import Adversarial
from wcp.methods.base import Batch, Method, Task
from wcp.methods.fixmatch import FixMatch
from wcp.methods.mean_teacher import MeanTeacher
from wcp.methods.pi import Pi
from wcp.methods.softmatch import SoftMatch
from wcp.methods.supervised import Supervised
from wcp.methods.temporal_ensembling import TemporalEnsembling
from wcp.methods.vat import VAT, RandomDirections, VATEntropy
from wcp.methods.wcp_match import WCPMatch
from wcp.methods.worst_case import WCP

__all__ = ["METHODS", "Batch", "Method", "Task", "make_method"]

METHODS: dict[str, Callable[..., Method]] = {
    "supervised": Supervised,
    "pi": Pi,
    "temporal_ensembling": TemporalEnsembling,
    "mean_teacher": MeanTeacher,
    "adversarial": Adversarial,
    "random": RandomDirections,
    "vat": VAT,
    "vat_entropy": VATEntropy,
    "wcp": WCP,
    "fixmatch": FixMatch,
    "softmatch": SoftMatch,
    "wcp_match": WCPMatch,
}


def make_method(name: str, task: Task, settings: Mapping[str, Any]) -> Method:
    """The method in `METHODS` under `name`, or the one imported as `module:Class`."""
    factory = look_up("method", name, METHODS)
    if task.divergence != "kl" and getattr(factory, "needs_classes", False):
        raise InputError(f"The method {name!r} learns only classes. Use wcp, vat or supervised.")
    try:
        return factory(task, **settings)
    except TypeError as error:
        raise InputError(f"The method {name!r} does not take these settings: {error}") from error

"""Training methods, one file each. Subclass `Method` to add one."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from wcp.common import InputError, plugins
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
    """Make a training method by its name.

    Parameters
    ----------
    name : str
        A key of `METHODS`, or "module:Class" to import a subclass of `Method`.
    task : Task
        The model, the pool and the classes.
    settings : mapping of str to object
        The method's keyword arguments.

    Returns
    -------
    Method
        A new instance.

    Raises
    ------
    InputError
        If there is no such method, or it does not suit the task or take the settings.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> model = torch.nn.Linear(8, 3)
    >>> task = wcp.Task(model, pool_size=100, class_prior=torch.full((3,), 1 / 3))
    >>> wcp.methods.make_method("fixmatch", task, {"threshold": 0.9}).threshold
    0.9
    """
    factory = plugins.look_up("method", name, METHODS)
    if getattr(factory, "needs_classes", False) and not task.has_classes:
        raise InputError(f"The method {name!r} learns only classes. Use wcp, vat or supervised.")
    _require_numbers(factory, settings)
    try:
        return factory(task, **settings)
    except TypeError as error:
        raise InputError(f"The method {name!r} does not take these settings: {error}") from error


def _require_numbers(factory: Callable[..., Method], settings: Mapping[str, Any]) -> None:
    """Refuse a word for a setting whose default is a number. It would fail only in a step."""
    for maker in (factory, Method):
        for name, parameter in inspect.signature(maker).parameters.items():
            if isinstance(parameter.default, float) and isinstance(settings.get(name), str):
                raise InputError(f"The setting {name} must be a number, not {settings[name]!r}.")

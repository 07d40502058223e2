"""Fitted models and encoders are shared, so they live on the CPU and never move."""

import copy
from typing import TypeVar

import torch

Module = TypeVar("Module", bound=torch.nn.Module)


def copy_on(device: torch.device, module: Module) -> Module:
    """`module` itself for the CPU, and a copy for any other device."""
    return module if device.type == "cpu" else copy.deepcopy(module).to(device)

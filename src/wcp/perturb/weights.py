"""Stand-ins for a model's parameters and buffers, so that its own are never touched."""

import difflib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from wcp.perturb.private import private
from wcp.perturb.spaces import Perturbation, at_least_float32

_Slot = tuple[nn.Module, str, str]  # a module, one of its tables, and a key in that


class Weights:
    """A model's tensors, with one detached leaf per trainable parameter to collect gradients."""

    def __init__(self, model: nn.Module) -> None:
        self.modules: list[nn.Module] = []
        self.lazy = False  # whether a layer still waits for its first input to get its size
        self.parameters: dict[str, Tensor] = {}
        self._aliases: dict[str, str] = {}
        self._parameter_slots: list[tuple[_Slot, str]] = []
        self._buffer_slots: list[tuple[_Slot, Tensor]] = []
        first_names: dict[int, str] = {}  # a tied parameter goes by the first of its names
        tables = set()
        for prefix, module in model.named_modules():
            self.modules.append(module)
            for key, parameter in self._sized(module._parameters):
                alias = f"{prefix}.{key}" if prefix else key
                name = self._aliases[alias] = first_names.setdefault(id(parameter), alias)
                self.parameters[name] = parameter
                self._parameter_slots.append(((module, "_parameters", key), name))
                if isinstance(module, nn.Embedding | nn.EmbeddingBag):
                    tables.add(name)
            for key, buffer in self._sized(module._buffers):
                self._buffer_slots.append(((module, "_buffers", key), buffer))

        self.leaves = {
            name: parameter.detach().requires_grad_()
            for name, parameter in self.parameters.items()
            if parameter.requires_grad
        }
        # Embedding tables belong to the input; biases and gains are not connections.
        self.matrices = {
            name: leaf.detach()
            for name, leaf in self.leaves.items()
            if leaf.ndim > 1 and name not in tables
        }

    def _sized(self, table: dict[str, Any]) -> Iterator[tuple[str, Tensor]]:
        for key, tensor in list(table.items()):
            if is_lazy(tensor):
                self.lazy = True
            elif tensor is not None:
                yield key, tensor

    def select(self, layers: Sequence[str] | None) -> list[str]:
        """The weight matrices in the named modules or parameters; by default, the middle one."""
        if layers is None:
            middle = (len(self.matrices) - 1) // 2
            return list(self.matrices)[middle : middle + 1]
        return list(dict.fromkeys(name for layer in layers for name in self._matrices_in(layer)))

    @property
    def convolutional(self) -> bool:
        """Whether the middle weight matrix is the kernel of a convolution over images."""
        return any(self.matrices[name].ndim == 4 for name in self.select(None))

    def _matrices_in(self, layer: str) -> list[str]:
        found = [
            name
            for alias, name in self._aliases.items()
            if name in self.matrices and f"{alias}.".startswith(f"{layer}.")
        ]
        if not found:
            nearest = difflib.get_close_matches(layer, self.matrices, cutoff=0)
            raise ValueError(
                f"drop_layers names {layer!r}, which holds no trainable weight matrix. "
                f"The nearest names are {nearest}."
            )
        return found

    @contextmanager
    def substituted(self, perturbation: Perturbation, precise: bool = False) -> Iterator[None]:
        """Let the model, in this thread, see perturbed stand-ins and copies of its buffers.

        `torch.func.functional_call` would restore the model as soon as the forward pass ends,
        but a checkpointed block runs again in the backward pass and must see the same weights.
        """
        values = {**self.parameters, **self.leaves}
        if precise:
            values = {name: widened(value) for name, value in values.items()}
        for name, step in perturbation.weights.items():
            values[name] = values[name] + step.to(values[name].dtype)
        for name, keep in perturbation.keep.items():
            values[name] = values[name] * keep.to(values[name].dtype)

        stand_ins = [(slot, values[name]) for slot, name in self._parameter_slots]
        for slot, buffer in self._buffer_slots:
            stand_ins.append((slot, (widened(buffer) if precise else buffer).clone()))
        tables = [(m, t) for m in self.modules for t in ("_parameters", "_buffers") if vars(m)[t]]
        with private(tables):
            for (module, table, key), value in stand_ins:
                vars(module)[table][key] = value
            yield


def widened(tensor: Tensor) -> Tensor:
    """Half precision as float32; anything else as it is."""
    return at_least_float32(tensor) if tensor.is_floating_point() else tensor

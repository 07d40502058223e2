"""Substitutes for a model's parameters and buffers, so that its own are never touched."""

import difflib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from wcp.common import InputError
from wcp.perturb.spaces import Perturbation, at_least_float32
from wcp.perturb.thread_local import thread_local


class _ParameterSlot(NamedTuple):
    """The entry `key` among a module's own parameters, and its `name` in the whole model."""

    module: nn.Module
    key: str
    name: str


class _BufferSlot(NamedTuple):
    """The entry `key` among a module's own buffers, and its value."""

    module: nn.Module
    key: str
    buffer: Tensor


class Weights:
    """A model's tensors by name. A tied parameter goes by the first of its names.

    Attributes
    ----------
    modules : list of torch.nn.Module
        The model and all that it contains.
    has_lazy_layers : bool
        Whether a layer still waits for its first input to get its size.
    parameters : dict of str to Tensor
        The model's own parameters.
    leaves : dict of str to Tensor
        A detached view of each trainable parameter, which collects its gradient.
    matrices : dict of str to Tensor
        The values of the trainable weight matrices and kernels, which can be perturbed.
    """

    def __init__(self, model: nn.Module) -> None:
        self.modules: list[nn.Module] = []
        self.has_lazy_layers = False
        self.parameters: dict[str, Tensor] = {}
        self._name_by_alias: dict[str, str] = {}
        self._parameter_slots: list[_ParameterSlot] = []
        self._buffer_slots: list[_BufferSlot] = []
        name_by_id: dict[int, str] = {}
        embedding_tables = set()
        for prefix, module in model.named_modules():
            self.modules.append(module)
            for key, parameter in self._initialised(module._parameters):
                alias = f"{prefix}.{key}" if prefix else key
                name = name_by_id.setdefault(id(parameter), alias)
                self._name_by_alias[alias] = name
                self.parameters[name] = parameter
                self._parameter_slots.append(_ParameterSlot(module, key, name))
                if isinstance(module, nn.Embedding | nn.EmbeddingBag):
                    embedding_tables.add(name)
            for key, buffer in self._initialised(module._buffers):
                self._buffer_slots.append(_BufferSlot(module, key, buffer))

        self.leaves = {
            name: parameter.detach().requires_grad_()
            for name, parameter in self.parameters.items()
            if parameter.requires_grad
        }
        # Embedding tables belong to the input, and biases and gains are not connections.
        self.matrices = {
            name: leaf.detach()
            for name, leaf in self.leaves.items()
            if leaf.ndim > 1 and name not in embedding_tables
        }

    def _initialised(self, registry: dict[str, Any]) -> Iterator[tuple[str, Tensor]]:
        """Give the tensors of a module that have values, and note if any is still lazy."""
        for key, tensor in list(registry.items()):
            if is_lazy(tensor):
                self.has_lazy_layers = True
            elif tensor is not None:
                yield key, tensor

    def select(self, layers: Sequence[str] | None) -> list[str]:
        """Name the weight matrices in some modules or parameters, or by default the middle one."""
        if layers is None:
            middle = (len(self.matrices) - 1) // 2
            return list(self.matrices)[middle : middle + 1]
        return list(dict.fromkeys(name for layer in layers for name in self._matrices_in(layer)))

    @property
    def convolutional(self) -> bool:
        """Whether the middle weight matrix is the kernel of a convolution over images."""
        return any(self.matrices[name].ndim == 4 for name in self.select(layers=None))

    def _matrices_in(self, layer: str) -> list[str]:
        names = [
            name
            for alias, name in self._name_by_alias.items()
            if name in self.matrices and f"{alias}.".startswith(f"{layer}.")
        ]
        if not names:
            nearest = difflib.get_close_matches(layer, self.matrices, cutoff=0)
            raise InputError(
                f"drop_layers names {layer!r}, which holds no trainable weight matrix. "
                f"The nearest names are {nearest}."
            )
        return names

    @contextmanager
    def substituted(self, perturbation: Perturbation, *, precise: bool = False) -> Iterator[None]:
        """Let the model, in this thread, see perturbed weights and copies of its buffers.

        `torch.func.functional_call` would restore the model as soon as the forward pass ends,
        but a checkpointed block runs again in the backward pass and must see the same weights.
        With `precise`, half precision is converted to float32.
        """
        values = self._perturbed_parameters(perturbation, precise)
        registries = [
            (module, registry)
            for module in self.modules
            for registry in ("_parameters", "_buffers")
            if vars(module)[registry]
        ]
        with thread_local(registries):
            for module, key, name in self._parameter_slots:
                vars(module)["_parameters"][key] = values[name]
            for module, key, buffer in self._buffer_slots:
                value = upcast_half(buffer) if precise else buffer
                vars(module)["_buffers"][key] = value.clone()
            yield

    def _perturbed_parameters(self, perturbation: Perturbation, precise: bool) -> dict[str, Tensor]:
        values = self.parameters | self.leaves
        if precise:
            values = {name: upcast_half(value) for name, value in values.items()}
        for name, step in perturbation.weights.items():
            values[name] = values[name] + step.to(values[name].dtype)
        for name, keep in perturbation.keep.items():
            values[name] = values[name] * keep.to(values[name].dtype)
        return values


def upcast_half(tensor: Tensor) -> Tensor:
    """Convert half precision to float32, and leave any other type as it is."""
    return at_least_float32(tensor) if tensor.is_floating_point() else tensor

"""A model's arguments, and the tensors in them however they are packed."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple

from torch import Tensor, nn

# These are the keys that lead to a tensor. The first is its argument's position or keyword.
Path = tuple[Any, ...]
# The limit ends the search in an object that refers to itself, or to the whole program.
_MAX_DEPTH = 4


class Arguments(NamedTuple):
    """The arguments of one call of a model."""

    positional: tuple[Any, ...]
    keywords: dict[str, Any]

    def suited_to(self, model: nn.Module) -> "Arguments":
        """Unpack a lone mapping, such as a tokenizer returns, unless `model` wants it whole."""
        if len(self.positional) != 1 or not isinstance(self.positional[0], Mapping):
            return self
        unpacked = Arguments(positional=(), keywords={**self.positional[0], **self.keywords})
        try:
            signature = inspect.signature(model.forward)
        except ValueError:  # A traced model has no signature.
            return unpacked
        first = next(iter(signature.parameters.values()), None)
        if first is None or first.default is not first.empty:
            return unpacked
        try:
            signature.bind(**unpacked.keywords)
        except TypeError:
            return self
        return unpacked

    def tensors(self) -> dict[Path, Tensor]:
        """Find every tensor in the arguments, by its path."""
        return dict(_find_tensors(self._by_key(), path=()))

    def pass_to(self, model: Callable[..., Any], tensors: Mapping[Path, Tensor]) -> Any:
        """Call `model` with `tensors` in place of the originals, in copies of their containers."""
        arguments = _replace_tensors(self._by_key(), tensors)
        positional = [arguments.pop(position) for position in range(len(self.positional))]
        return model(*positional, **arguments)

    def _by_key(self) -> dict[Any, Any]:
        return {**dict(enumerate(self.positional)), **self.keywords}


def fields(container: Any) -> dict[Any, Any]:
    """Give the contents of a dict, a sequence, a dataclass or any other batch object, by key."""
    if isinstance(container, nn.Module | type):
        return {}
    if _is_keyed(container):
        return {key: container[key] for key in container.keys()}  # noqa: SIM118
    if isinstance(container, tuple | list):
        keys = getattr(container, "_fields", range(len(container)))
        return dict(zip(keys, container, strict=True))
    if dataclasses.is_dataclass(container):
        names = [field.name for field in dataclasses.fields(container)]
        return {name: getattr(container, name) for name in names}
    return dict(getattr(container, "__dict__", {}))


def _is_keyed(container: Any) -> bool:
    # PyTorch Geometric's batches act as mappings without being any.
    return hasattr(type(container), "keys") and hasattr(type(container), "__getitem__")


def _find_tensors(value: Any, path: Path) -> Iterator[tuple[Path, Tensor]]:
    if isinstance(value, Tensor):
        yield path, value
    elif len(path) < _MAX_DEPTH:
        for key, part in fields(value).items():
            yield from _find_tensors(part, (*path, key))


def _replace_tensors(container: Any, tensors: Mapping[Path, Tensor]) -> Any:
    """Copy `container` with `tensors` at their paths. The empty path is the container itself."""
    if () in tensors:
        return tensors[()]
    parts = fields(container)
    changed = {}
    for key in {path[0] for path in tensors}:
        below_key = {path[1:]: tensor for path, tensor in tensors.items() if path[0] == key}
        changed[key] = _replace_tensors(parts[key], below_key)

    if isinstance(container, tuple | list):
        # A named tuple is built from an iterable by `_make`.
        build = getattr(container, "_make", type(container))
        return build((parts | changed).values())
    if isinstance(container, Mapping) and not isinstance(container, MutableMapping):
        return parts | changed
    copied = copy.copy(container)
    for key, part in changed.items():
        if _is_keyed(container):
            copied[key] = part
        else:
            object.__setattr__(copied, key, part)  # This works on a frozen dataclass too.
    return copied

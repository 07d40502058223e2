"""A model's arguments, with the tensors in them however they are packed."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple

from torch import Tensor, nn

# The keys that lead to a tensor. The first is its argument's position or keyword.
Path = tuple[Any, ...]
_DEEPEST = 4  # below this, an object that refers to itself or to the whole program is not searched


class Arguments(NamedTuple):
    positional: tuple[Any, ...]
    keywords: dict[str, Any]

    def suited_to(self, model: nn.Module) -> "Arguments":
        """A lone mapping, such as a tokenizer returns, is keywords unless it is wanted whole."""
        if len(self.positional) != 1 or not isinstance(self.positional[0], Mapping):
            return self
        spread = Arguments((), {**self.positional[0], **self.keywords})
        try:
            signature = inspect.signature(model.forward)
        except ValueError:  # a traced model has none
            return spread
        first = next(iter(signature.parameters.values()), None)
        if first is None or first.default is not first.empty:
            return spread
        try:
            signature.bind(**spread.keywords)
        except TypeError:
            return self
        return spread

    def tensors(self) -> dict[Path, Tensor]:
        return dict(_tensors(self._by_key(), ()))

    def pass_to(self, model: Callable[..., Any], tensors: Mapping[Path, Tensor]) -> Any:
        """Call `model` with `tensors` in place of those given, in copies of what holds them."""
        arguments = _replaced(self._by_key(), tensors)
        positional = [arguments.pop(place) for place in range(len(self.positional))]
        return model(*positional, **arguments)

    def _by_key(self) -> dict[Any, Any]:
        return {**dict(enumerate(self.positional)), **self.keywords}


def fields(holder: Any) -> dict[Any, Any]:
    """What a dict, a sequence, a dataclass or any other batch object holds, by key."""
    if isinstance(holder, nn.Module | type):
        return {}
    if _is_keyed(holder):
        return {key: holder[key] for key in holder.keys()}  # noqa: SIM118
    if isinstance(holder, tuple | list):
        return dict(zip(getattr(holder, "_fields", range(len(holder))), holder, strict=True))
    if dataclasses.is_dataclass(holder):
        return {field.name: getattr(holder, field.name) for field in dataclasses.fields(holder)}
    return dict(getattr(holder, "__dict__", {}))


def _is_keyed(holder: Any) -> bool:
    # PyTorch Geometric's batches act as mappings without being any.
    return hasattr(type(holder), "keys") and hasattr(type(holder), "__getitem__")


def _tensors(value: Any, path: Path) -> Iterator[tuple[Path, Tensor]]:
    if isinstance(value, Tensor):
        yield path, value
    elif len(path) < _DEEPEST:
        for key, part in fields(value).items():
            yield from _tensors(part, (*path, key))


def _replaced(holder: Any, tensors: Mapping[Path, Tensor]) -> Any:
    if () in tensors:
        return tensors[()]
    parts = fields(holder)
    changed = {
        key: _replaced(parts[key], {path[1:]: t for path, t in tensors.items() if path[0] == key})
        for key in {path[0] for path in tensors}
    }
    if isinstance(holder, tuple | list):
        return getattr(holder, "_make", type(holder))({**parts, **changed}.values())
    if isinstance(holder, Mapping) and not isinstance(holder, MutableMapping):
        return {**parts, **changed}
    twin = copy.copy(holder)
    for key, part in changed.items():
        if _is_keyed(holder):
            twin[key] = part
        else:
            object.__setattr__(twin, key, part)  # which a frozen dataclass allows too
    return twin

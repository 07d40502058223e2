"""Methods, models and data sets from outside the package, named as `module:attribute`."""

import pkgutil
from collections.abc import Mapping

from wcp.common.errors import InputError, nearest_hint


def look_up[Found](kind: str, name: str, built_in: Mapping[str, Found]) -> Found:
    """Find a built-in by its name, or import it. Only pass a name that the user typed."""
    if name in built_in:
        return built_in[name]
    if ":" not in name:
        hint = nearest_hint(name, built_in) if built_in else "Name it as module:attribute."
        raise InputError(f"There is no {kind} called {name!r}. {hint}")
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import the {kind} {name!r}: {error}") from error

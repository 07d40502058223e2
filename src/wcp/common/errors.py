"""Failures that are the user's to mend. The command prints them as one line."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Data, settings or a stored run that cannot be used, with the reason and the remedy."""


class TrainingError(RuntimeError):
    """A run that could not go on."""


def nearest_hint(name: object, known: Iterable[object]) -> str:
    """A sentence that suggests what was meant by `name`."""
    names = [str(other) for other in known]
    close = difflib.get_close_matches(str(name), names, n=1)
    if close:
        return f"Did you mean {close[0]!r}?"
    return f"There are: {', '.join(map(repr, names[:12]))}{', …' if len(names) > 12 else '.'}"

"""Failures that are the user's to mend. The command prints them as one line."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Data, settings or a stored run that cannot be used.

    The message gives the reason and the remedy. It is a `ValueError`.

    Examples
    --------
    >>> import wcp
    >>> try:
    ...     wcp.WCPClassifier().fit([[0.0], [1.0]], ["cat", "cat"])
    ... except wcp.InputError as error:
    ...     print(error)
    The labels hold only one class, 'cat'. If -1 is a class too, pass unlabeled=None.
    """


class TrainingError(RuntimeError):
    """A fit that could not go on, because it diverged or lost one of its processes.

    Examples
    --------
    >>> import wcp
    >>> model = wcp.WCPClassifier(steps=2, settings={"weight": float("inf")})
    >>> try:
    ...     model.fit([[0.0], [0.1], [0.9], [1.0]], ["cat", None, None, "dog"])
    ... except wcp.TrainingError as error:
    ...     print(error)
    Training diverged by step 1: ...
    """


def nearest_hint(name: object, known: Iterable[object]) -> str:
    """Write a sentence that suggests what was meant by `name`."""
    names = [str(other) for other in known]
    close = difflib.get_close_matches(str(name), names, n=1)
    if close:
        return f"Did you mean {close[0]!r}?"
    return f"There are: {', '.join(map(repr, names[:12]))}{', …' if len(names) > 12 else '.'}"

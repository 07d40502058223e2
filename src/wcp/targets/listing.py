"""The classes or tags that a user lists beforehand, each perhaps with a description."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from wcp.common import InputError, limits, nearest_hint
from wcp.data.parsing.cells import format_cell
from wcp.data.parsing.labels import loose_key

Listed = Iterable[Any] | Mapping[Any, str | None] | None

# Words are joined as in camelCase, snake_case or kebab-case.
_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])|_+|(?<=\w)-(?=\w)")


def as_listing(listed: Listed) -> dict[Any, str]:
    """Check the user's `classes`, and give each name with its description or an empty one."""
    if isinstance(listed, str):
        raise InputError(f"classes must be a list of names, such as {listed.split(',')}.")
    if listed is None:
        return {}
    descriptions = listed if isinstance(listed, Mapping) else dict.fromkeys(listed)
    limits.refuse_beyond(limits.CLASSES, len(descriptions), "listed classes")
    first_spellings: dict[str, Any] = {}
    for name in descriptions:
        if name is None or not loose_key(name):
            raise InputError("A listed class has no name.")
        first = first_spellings.setdefault(loose_key(name), name)
        if first is not name:
            raise InputError(f"The listed classes {first!r} and {name!r} are one and the same.")
    return {name: str(description or "") for name, description in descriptions.items()}


def as_listed(found: Iterable[Any], listing: Mapping[Any, str]) -> list[Any]:
    """Give the names that were `found` in labels in the spelling of the list, if there is one."""
    known = {loose_key(name): name for name in listing}
    found = list(found)
    for name in found:
        if known and loose_key(name) not in known:
            hint = nearest_hint(format_cell(name), map(format_cell, listing))
            raise InputError(
                f"The label {format_cell(name)!r} is not among the listed classes. {hint}"
            )
    return [known.get(loose_key(name), name) for name in found]


def in_words(names: list[str], listing: Mapping[str, str]) -> list[str] | None:
    """Put each name into plain words, or give None if most names, like `0` or `A`, say nothing."""
    texts = []
    for name in names:
        words = _WORD_BOUNDARY.sub(" ", name).strip()
        parts = [words] if _is_wordy(words) else []
        if description := listing.get(name):
            parts.append(description)
        texts.append(": ".join(parts) or name)
    wordy = [text for text in texts if _is_wordy(text)]
    return texts if 2 * len(wordy) > len(texts) else None


def _is_wordy(text: str) -> bool:
    """Look for three letters in a row, or for one of a script in which that can be a word."""
    return bool(re.search(r"[^\W\d_]{3}|[\u0900-\ud7af]", text))

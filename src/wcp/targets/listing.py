"""The classes or tags that a user lists beforehand, each perhaps with a description."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from wcp.common import InputError, limits, nearest_hint
from wcp.data.parsing.cells import format_cell
from wcp.data.parsing.labels import loose_key

Listed = Iterable[Any] | Mapping[Any, str | None] | None


def as_listing(listed: Listed) -> dict[Any, str]:
    if isinstance(listed, str):
        raise InputError(f"classes must be a list of names, such as {listed.split(',')}.")
    given = (
        listed if isinstance(listed, Mapping) else dict.fromkeys(() if listed is None else listed)
    )
    limits.refuse_beyond(limits.CLASSES, len(given), "listed classes")
    distinct: dict[str, Any] = {}
    for name in given:
        if name is None or not loose_key(name):
            raise InputError("A listed class has no name.")
        if (first := distinct.setdefault(loose_key(name), name)) is not name:
            raise InputError(f"The listed classes {first!r} and {name!r} are one and the same.")
    return {name: str(text or "") for name, text in given.items()}


def as_listed(found: Iterable[Any], listing: Mapping[Any, str]) -> list[Any]:
    """The names that were `found` in labels, in the spelling of the list, if there is one."""
    known, found = {loose_key(name): name for name in listing}, list(found)
    for name in found:
        if known and loose_key(name) not in known:
            hint = nearest_hint(format_cell(name), map(format_cell, listing))
            raise InputError(
                f"The label {format_cell(name)!r} is not among the listed classes. {hint}"
            )
    return [known.get(loose_key(name), name) for name in found]


def in_words(names: list[str], listing: Mapping[str, str]) -> list[str] | None:
    """None if most names, like `0` or `A`, say nothing."""
    plain = (re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|_+|(?<=\w)-(?=\w)", " ", name) for name in names)
    texts = []
    for name, words in zip(names, plain, strict=True):
        parts = words.strip() * _is_wordy(words), listing.get(name)
        texts.append(": ".join(filter(None, parts)) or name)
    return texts if 2 * sum(map(_is_wordy, texts)) > len(texts) else None


def _is_wordy(text: str) -> bool:
    return bool(re.search(r"[^\W\d_]{3}|[\u0900-\ud7af]", text))

"""The texts of `--search` and `--set`, as arguments of a method."""

import ast
from collections.abc import Iterable
from typing import Any

from wcp.common import InputError
from wcp.perturb import PowerSearch, Relative


def parse_search(text: str | None) -> PowerSearch | str | None:
    """Make the search that "power:STEPS" stands for. Any other name is left to the method."""
    name, _, steps = (text or "").partition(":")
    return PowerSearch(int(steps)) if name == "power" and steps.isdecimal() else text


def parse_settings(texts: Iterable[str]) -> dict[str, Any]:
    """Read settings that are written as NAME=VALUE."""
    settings = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals:
            raise InputError(f"Write a setting as NAME=VALUE, not {text!r}.")
        if value.endswith("%"):
            settings[name] = _parse_percentage(name, value)
        else:
            settings[name] = _parse_literal(value)
    return settings


def _parse_percentage(name: str, value: str) -> Relative | float:
    """Read a share. That of an epsilon is relative to the size of what is perturbed."""
    try:
        share = float(value.removesuffix("%")) / 100
    except ValueError as error:
        raise InputError(f"{value!r} is not a percentage. Write it as {name}=10%.") from error
    return Relative(share) if name.endswith("epsilon") else share


def _parse_literal(value: str) -> Any:
    """Read a value as Python would, and keep it as a text if that fails."""
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    try:
        return ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError):
        return value

"""Every public class, method and function has a valid numpydoc, and its examples run."""

import doctest
import inspect
from importlib import import_module

import pytest
from numpydoc.validate import validate

import wcp

# These ask for an extended summary, "See Also", and lines of their own for the quotes.
OPTIONAL = {"ES01", "SA01", "GL01", "GL02"}
NO_EXAMPLE = "EX01"


def public_objects():
    """Give each class and function that the manual leads to, by its full name."""
    found = [getattr(wcp, name) for name in wcp.__all__]
    for package in ("wcp.perturb", "wcp.methods"):
        offered = vars(import_module(package))
        found += [
            value
            for name, value in offered.items()
            if not name.startswith("_") and getattr(value, "__module__", "").startswith(package)
        ]
    learners = import_module("wcp.learners")
    found += [learners.Learner, learners.Fitted]
    return {
        f"{value.__module__}.{value.__qualname__}": value
        for value in found
        if (inspect.isclass(value) or inspect.isfunction(value))
        and value.__module__.startswith("wcp.")
    }


def public_methods():
    """Give the methods that wcp itself defines for its public classes, each where it is defined."""
    classes = (value for value in OBJECTS.values() if inspect.isclass(value))
    return {
        f"{base.__module__}.{base.__qualname__}.{name}": method
        for public in classes
        for base in public.__mro__
        for name, method in vars(base).items()
        if base.__module__.startswith("wcp.")
        and inspect.isfunction(method)
        and not name.startswith("_")
    }


OBJECTS = public_objects()
METHODS = public_methods()
EVERYTHING = OBJECTS | METHODS


@pytest.mark.parametrize("name", sorted(EVERYTHING))
def test_numpydoc_is_valid(name):
    # A method's example may be that of its class.
    ignored = OPTIONAL | {NO_EXAMPLE} if name in METHODS else OPTIONAL
    assert [error for error in validate(name)["errors"] if error[0] not in ignored] == []


@pytest.mark.parametrize(
    "name", sorted(name for name, value in EVERYTHING.items() if ">>>" in (value.__doc__ or ""))
)
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(EVERYTHING[name]), {}, name, None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(test).failed == 0

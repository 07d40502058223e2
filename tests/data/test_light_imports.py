"""Parsing needs no learning library, and checking a path needs no array library."""

import subprocess
import sys

PARSE_WITH_EVERY_MODULE = """
import importlib, pkgutil, wcp.data, wcp.storage
for package in (wcp.data, wcp.storage):
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        importlib.import_module(module.name)
wcp.data.examples.as_examples([[1, 2]])
wcp.data.parsing.labels.as_labels([[1]], rows=1)
"""


def packages_loaded_by(code):
    command = [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def test_data_is_parsed_without_a_learning_library():
    loaded = packages_loaded_by(PARSE_WITH_EVERY_MODULE)
    assert "pandas" in loaded
    assert not loaded & {"torch", "transformers", "sklearn"}


def test_paths_are_checked_without_an_array_library():
    loaded = packages_loaded_by("from wcp.storage import files, guards, run_files")
    assert not loaded & {"numpy", "pandas"}

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import wcp

SOURCE = Path(wcp.__file__).parent
# Each layer may import only from those before it.
LAYERS = [
    *("errors", "limits", "files", "run_files", "options", "progress", "plugins"),
    *("perturb", "methods", "models", "recipes", "data", "training", "fitting"),
    *("scoring", "store", "suggestions", "export", "report", "estimator", "reproduce"),
    *("__init__", "cli", "__main__"),
]


def imported_layers(node):
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ImportFrom) and child.module == "wcp":
            yield from (name.name if name.name in LAYERS else "__init__" for name in child.names)
        elif isinstance(child, ast.ImportFrom) and child.module.startswith("wcp."):
            yield child.module.split(".")[1]
        elif not (isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"):
            yield from imported_layers(child)


def test_imports_run_one_way():
    for path in SOURCE.rglob("*.py"):
        layer = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        allowed = {"perturb"} if layer == "perturb" else set(LAYERS[: LAYERS.index(layer) + 1])
        assert set(imported_layers(ast.parse(path.read_text("utf-8")))) <= allowed, path


def test_the_command_starts_without_heavy_libraries():
    code = "import sys, wcp.cli; print({'torch', 'numpy', 'pandas', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("name", wcp.__all__)
def test_every_public_name_has_a_docstring(name):
    public = getattr(wcp, name)
    assert public.__doc__
    assert not public.__doc__.startswith(f"{name}(")  # what a dataclass writes for itself

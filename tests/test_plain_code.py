"""Rules for the source that no linter has. Each test lists the places that break its rule."""

import ast
import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src" / "wcp"
FILES = sorted(SOURCE.rglob("*.py"))
TARGET_KINDS = {"classes", "number", "tags"}
TARGET_CLASSES = {"Classes", "Number", "Tags", "DiscreteTarget"}
DIVERGENCES = {"kl", "squared", "bernoulli"}
COLUMN_KINDS = {"number", "category", "date", "duration", "vector", "text", "image"}


def name_of(path):
    return path.relative_to(SOURCE).as_posix()


def lines_where(path, breaks_rule):
    nodes = ast.walk(ast.parse(path.read_text("utf-8")))
    return sorted({node.lineno for node in nodes if breaks_rule(node)})


def compares_with(node, texts):
    """Tell whether `node` sets something against one of these strings."""
    if isinstance(node, ast.MatchValue):
        operands = [node.value]
    elif isinstance(node, ast.Compare):
        is_lookup = isinstance(node.ops[0], ast.In | ast.NotIn)
        operands = node.comparators if is_lookup else [node.left, *node.comparators]
    else:
        return False
    parts = (part for operand in operands for part in getattr(operand, "elts", [operand]))
    return any(isinstance(part, ast.Constant) and part.value in texts for part in parts)


def checked_classes(node):
    """Give the names of the classes in a call of `isinstance` or `issubclass`."""
    if isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "issubclass"):
        return set(re.findall(r"\w+", ast.unparse(node.args[1])))
    return set()


@pytest.mark.parametrize("path", FILES, ids=name_of)
def test_a_statement_assigns_one_thing(path):
    def is_packed(node):
        if not isinstance(node, ast.Assign):
            return False
        return isinstance(node.targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple)

    assert lines_where(path, is_packed) == []


@pytest.mark.parametrize("path", FILES, ids=name_of)
def test_only_a_target_or_a_column_knows_its_kind(path):
    name = name_of(path)
    kinds = set()
    classes = set()
    if not name.startswith(("targets/", "modalities/columns/", "run/migrations")):
        kinds = TARGET_KINDS | COLUMN_KINDS
        classes = TARGET_CLASSES | {f"{kind.title()}Column" for kind in COLUMN_KINDS}
    if not name.startswith("perturb/"):
        kinds |= DIVERGENCES

    assert (
        lines_where(path, lambda n: compares_with(n, kinds) or checked_classes(n) & classes) == []
    )

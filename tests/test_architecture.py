import subprocess
import sys

import pytest

import wcp


def test_the_command_starts_without_heavy_libraries():
    code = "import sys, wcp.cli; print({'torch', 'numpy', 'pandas', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("name", wcp.__all__)
def test_every_public_name_has_a_docstring(name):
    public = getattr(wcp, name)
    assert public.__doc__
    assert not public.__doc__.startswith(f"{name}(")  # what a dataclass writes for itself

"""The examples, and the Python in the README and the docs, run as they stand."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import free_port

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if BLOCK.search(page.read_text("utf-8"))
]


def error_in(output):
    return float(re.search(r"error ([\d.]+)%", output)[1])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["own_loop", "with_lightning", "with_accelerate"])
def test_example(name, capsys, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert error_in(capsys.readouterr().out) < 20


def test_ddp_example_under_torchrun():
    address = "--master-addr=127.0.0.1", f"--master-port={free_port()}"
    torchrun = sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *address
    output = subprocess.check_output(
        [*torchrun, ROOT / "examples" / "with_ddp.py"], text=True, timeout=120
    )
    assert error_in(output) < 20


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch, text_encoder, capsys):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(BLOCK.findall(page.read_text("utf-8")))
    # A tiny local encoder stands in for the download.
    Path("page.py").write_text(
        code.replace("sentence-transformers/all-MiniLM-L6-v2", text_encoder), "utf-8"
    )
    runpy.run_path("page.py", run_name="__main__")
    assert capsys.readouterr().out

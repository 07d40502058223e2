import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import stripes, write_shards
from sklearn.datasets import load_digits

from wcp.reproduce import protocol
from wcp.reproduce.figures import SIGMOID_POINTS, sigmoid_wcp
from wcp.reproduce.papers import vat_mnist
from wcp.reproduce.tables import TABLES
from wcp.training.batches import TrainingSet
from wcp.training.loop import Trainer
from wcp.training.runtime import Runtime

TINY = "--steps", 2, "--labels", 10, "--out", "out"


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return write_shards(tmp_path_factory.mktemp("shards"))


def measured(name):
    cells = json.loads(Path(f"out/{name}.json").read_text("utf-8"))["cells"]
    return {cell["row"]: cell for cell in cells if "runs" in cell}


@pytest.mark.parametrize(
    ("name", "variant"), [*((name, "released") for name in TABLES), ("table3", "paper")]
)
def test_every_row_of_every_table_runs(wcp, shards, name, variant):
    small = [] if name in ("vat-mnist", "ablation") else ["--model", "helpers:tiny_convnet"]
    wcp(
        "reproduce",
        name,
        "--data",
        shards,
        "--variant",
        variant,
        "--seeds",
        1,
        "--no-select",
        *small,
        *TINY,
    )
    assert list(measured(name)) == [
        row.title for row in TABLES[name].rows if row.method and row.only_with is None
    ]
    assert all(cell["schedule"]["steps"] == 2 for cell in measured(name).values())


def test_the_protocol(wcp, shards, monkeypatch):
    command = "reproduce", "table1", "--data", shards, "--model", "helpers:tiny_convnet", *TINY
    assert "To do: 5 runs, 10 steps" in wcp(*command, "--seeds", 2, "--method", "wcp").err
    shown = wcp(*command, "--seeds", 2, "--method", "vat").out
    assert "| WCP | 4000 | 9.72 ± 0.31 | not run" in shown
    ours, vat = measured("table1")["WCP"], measured("table1")["VAT"]
    assert ours["selected"] == ours["candidates"][np.argmin(ours["validation_errors"])]
    draws = [[run["labeled_rows"] for run in cell["runs"].values()] for cell in (ours, vat)]
    assert draws[0] == draws[1]
    assert draws[0][0] != draws[0][1]
    assert np.bincount(np.array(draws[0][0]) % 2).tolist() == [5, 5]
    gap = vat["error_percent"]["mean"] - ours["error_percent"]["mean"]
    assert vat["paired_difference"]["mean"] == pytest.approx(gap)

    monkeypatch.setattr(protocol.Cell, "_run", None)
    assert "finished already" in wcp(*command, "--seeds", 2, "--method", "wcp").err


def test_a_cut_down_run_is_narrower_and_says_so(wcp, shards, monkeypatch):
    trainer, made = protocol.FitConfig.trainer, []

    def noted(*arguments):
        made.append(trainer(*arguments))
        return made[-1]

    monkeypatch.setattr(protocol.FitConfig, "trainer", noted)
    monkeypatch.setattr("wcp.training.runtime.cpu_has_bfloat16", lambda: True)
    command = "reproduce", "table3", "--data", shards, "--seeds", 1, "--row", "Additive", *TINY
    shown = " ".join(wcp(*command, "--width", 1 / 16, "--bfloat16").out.split())
    assert "0.0625 of the network's width; bfloat16 in place of float32; schedules" in shown
    assert list(measured("table3")) == ["Additive"]
    assert made[-1].model.conv1_1.out_channels == 8
    assert made[-1].runtime.bfloat16
    assert made[-1].method.loss.weight_epsilon == 2
    assert "finished already" not in wcp(*command, "--width", 1 / 32, "--bfloat16").err


def test_the_papers_vat_beats_the_labels_alone_and_goes_on_doing_so():
    x, y = map(torch.tensor, load_digits(return_X_y=True))
    data = TrainingSet(x.float() / 16, y, [torch.arange(30)], torch.full((10,), 0.1))

    def errors(method):
        torch.manual_seed(0)
        setup = vat_mnist(method, "paper", 100).scheduled(steps=500, drops=1)
        model = setup.network((64,), 10, 0.05)
        trainer = Trainer(model, data, setup.recipe, Runtime(torch.device("cpu"), False), 0)
        for until in (0.3, 1):
            trainer.run(until=until)
            yield (trainer.result()(data.inputs).argmax(1) != y).float().mean()

    (_, alone), (early, final) = errors("supervised"), errors("vat")
    assert final < 0.5 * alone
    assert final <= early


def test_selection_never_sees_the_test_set(shards):
    split = protocol._scaled("cifar10", shards, "unit", True)
    rows = {image.numpy().tobytes() for image in torch.cat([split.train_images, split.test_images])}
    assert rows == {image.tobytes() for image in stripes(60)[0]}
    assert len(split.test_images) == 12


def test_a_method_and_a_data_set_from_outside(wcp):
    Path("mine.py").write_text(
        "import torch, helpers, wcp\n"
        "def data(folder):\n"
        "    return [torch.tensor(a) for s in (0, 1) for a in helpers.stripes(40, seed=s)]\n"
        "class Quiet(wcp.Method):\n"
        "    def regularizer(self, model, batch): return model(batch.views[0]).square().mean()\n"
    )
    wcp(
        "reproduce",
        "ablation",
        "--method",
        "mine:Quiet",
        "--dataset",
        "mine:data",
        "--seeds",
        1,
        *TINY,
    )
    assert list(measured("ablation")) == ["mine:Quiet"]


@pytest.mark.parametrize("angle", [0, 0.4, math.pi / 2, 2.5])
def test_the_sigmoid_example_matches_its_closed_form(angle):
    p = (SIGMOID_POINTS @ SIGMOID_POINTS.new_tensor([math.cos(angle), math.sin(angle)])).sigmoid()
    jacobian = (p * (1 - p))[:, None] * SIGMOID_POINTS
    top = torch.linalg.eigvalsh(jacobian.T @ jacobian / 4)[-1].item()
    assert sigmoid_wcp(angle) == pytest.approx(1e-6 * top, rel=0.01)


def test_figures(wcp):
    wcp("reproduce", "figure1", "--out", "out")
    curve = json.loads(Path("out/figure1.json").read_text())
    assert curve["minima"] == [-180, -90, 0, 90, 180]
    assert abs(curve["degrees"][np.argmin(curve["wcp"])]) in (0, 180)
    wcp("reproduce", "moons", "--seeds", 1, "--steps", 10, "--out", "out")
    assert Path("out/moons.png").read_bytes().startswith(b"\x89PNG")

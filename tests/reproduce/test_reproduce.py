import json
import math
from pathlib import Path
from shlex import quote, split
from textwrap import dedent

import numpy as np
import pytest
import torch
from helpers import stripes, write_shards
from sklearn.datasets import load_digits

from wcp.learners.stage import Stage
from wcp.reproduce.data_sets import DATA_SETS
from wcp.reproduce.figures import SIGMOID_POINTS, sigmoid_wcp
from wcp.reproduce.papers import vat_mnist
from wcp.reproduce.preparation import scaled_data
from wcp.reproduce.protocol import Cell, Conditions
from wcp.reproduce.tables import TABLES
from wcp.training.batches import TrainingSet
from wcp.training.loop import Trainer
from wcp.training.runtime import Runtime

FLOAT32_CPU = Runtime(torch.device("cpu"), bfloat16=False)
TINY_MODEL = "--model helpers:tiny_convnet"


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return write_shards(tmp_path_factory.mktemp("shards"))


@pytest.fixture
def reproduce(wcp, shards):
    """Run a table on the shards, for two steps with ten labels."""

    def run(arguments):
        tiny = f"--data {quote(str(shards))} --steps 2 --labels 10 --out out"
        return wcp("reproduce", *split(f"{arguments} {tiny}"))

    return run


def measured(name):
    """Give the results of a table's cells that were run, by their rows' titles."""
    cells = json.loads(Path(f"out/{name}.json").read_text("utf-8"))["cells"]
    return {cell["row"]: cell for cell in cells if "runs" in cell}


def labeled_rows(cell):
    return [run["labeled_rows"] for run in cell["runs"].values()]


@pytest.mark.parametrize(
    ("name", "variant"), [*((name, "released") for name in TABLES), ("table3", "paper")]
)
def test_every_row_of_every_table_runs(reproduce, name, variant):
    model = "" if name in ("vat-mnist", "ablation") else TINY_MODEL
    reproduce(f"{name} --variant {variant} --seeds 1 --no-select {model}")
    cells = measured(name)
    runnable = [row.title for row in TABLES[name].rows if row.method and row.only_with is None]
    assert list(cells) == runnable
    assert all(cell["schedule"]["steps"] == 2 for cell in cells.values())


def test_the_protocol(reproduce, monkeypatch):
    table1 = f"table1 {TINY_MODEL} --seeds 2"
    assert "To do: 5 runs, 10 steps" in reproduce(f"{table1} --method wcp").err
    assert "| WCP | 4000 | 9.72 ± 0.31 | not run" in reproduce(f"{table1} --method vat").out
    ours = measured("table1")["WCP"]
    vat = measured("table1")["VAT"]
    assert ours["selected"] == ours["candidates"][np.argmin(ours["validation_errors"])]
    assert labeled_rows(ours) == labeled_rows(vat)
    first_draw, second_draw = labeled_rows(ours)
    assert first_draw != second_draw
    assert np.bincount(np.array(first_draw) % 2).tolist() == [5, 5]
    gap = vat["error_percent"]["mean"] - ours["error_percent"]["mean"]
    assert vat["paired_difference"]["mean"] == pytest.approx(gap)

    monkeypatch.setattr(Cell, "_run", lambda *_, **__: pytest.fail("It trained again."))
    assert "finished already" in reproduce(f"{table1} --method wcp").err


@pytest.mark.parametrize(
    ("name", "title", "key"),
    [
        ("table1", "WCP", "2f6c9d01f05894ad"),
        ("vat-mnist", "VAT, 2 power steps", "07a7a657bfaca943"),
        ("small-cifar", "WCP, paper: + entropy", "0e2ea1b0a82a362a"),
    ],
)
def test_finished_runs_stay_under_the_same_key(monkeypatch, name, title, key):
    """Days of runs are lost if a setting or its `repr` changes. Raise `_REVISION` to mean that."""
    monkeypatch.setitem(DATA_SETS, "counting", lambda _: [torch.arange(2000)] * 4)
    conditions = Conditions(Path(), FLOAT32_CPU, seeds=1, data_set="counting")
    table = TABLES[name]
    (row,) = (row for row in table.rows if row.title == title)
    setup = table.setup(row.method, conditions.variant, 100)
    assert Cell(row, 100, setup, conditions).path.stem == key


def test_a_cut_down_run_is_narrower_and_says_so(reproduce, monkeypatch):
    make_trainer = Stage.trainer
    trainers = []

    def spy(*arguments):
        trainers.append(make_trainer(*arguments))
        return trainers[-1]

    monkeypatch.setattr(Stage, "trainer", spy)
    monkeypatch.setattr("wcp.training.runtime.cpu_has_bfloat16", lambda: True)
    additive = "table3 --seeds 1 --row Additive --bfloat16"
    shown = " ".join(reproduce(f"{additive} --width {1 / 16}").out.split())
    assert "0.0625 of the network's width; bfloat16 in place of float32; schedules" in shown
    assert list(measured("table3")) == ["Additive"]
    trainer = trainers[-1]
    assert trainer.model.conv1_1.out_channels == 8
    assert trainer.runtime.bfloat16
    assert trainer.method.loss.weight_epsilon == 2
    assert "To do: 1 runs" in reproduce(f"{additive} --width {1 / 32}").err


def test_the_papers_vat_beats_the_labels_alone_and_goes_on_doing_so():
    x, y = map(torch.tensor, load_digits(return_X_y=True))
    data = TrainingSet(
        x.float() / 16, y, labeled=[torch.arange(30)], class_prior=torch.full((10,), 0.1)
    )

    def early_and_final_errors(method):
        torch.manual_seed(0)
        setup = vat_mnist(method, "paper", labels=100).scheduled(steps=500, drops=1)
        model = setup.network((64,), classes=10, width=0.05)
        trainer = Trainer(model, data, setup.recipe, FLOAT32_CPU, seed=0)
        for until in (0.3, 1):
            trainer.run(until=until)
            yield (trainer.result()(data.inputs).argmax(dim=1) != y).float().mean()

    _, labels_only = early_and_final_errors("supervised")
    early, final = early_and_final_errors("vat")
    assert final < 0.5 * labels_only
    assert final <= early


def test_selection_never_sees_the_test_set(shards):
    data = scaled_data("cifar10", shards, scaling="unit", validating=True)
    seen = {image.numpy().tobytes() for image in torch.cat([data.train_images, data.test_images])}
    training_images, _ = stripes(60)
    assert seen == {image.tobytes() for image in training_images}
    assert len(data.test_images) == 12


def test_a_method_and_a_data_set_from_outside(reproduce):
    source = """
        import helpers
        import torch
        import wcp

        def data(folder):
            arrays = [*helpers.stripes(40, seed=0), *helpers.stripes(40, seed=1)]
            return [torch.tensor(array) for array in arrays]

        class Quiet(wcp.Method):
            def regularizer(self, model, batch):
                return model(batch.views[0]).square().mean()
    """
    Path("mine.py").write_text(dedent(source))
    shown = reproduce("ablation --method mine:Quiet --dataset mine:data --seeds 1").out
    assert list(measured("ablation")) == ["mine:Quiet"]
    assert "the data set mine:data" in " ".join(shown.split())


@pytest.mark.parametrize("angle", [0, 0.4, math.pi / 2, 2.5])
def test_the_sigmoid_example_matches_its_closed_form(angle):
    weights = SIGMOID_POINTS.new_tensor([math.cos(angle), math.sin(angle)])
    outputs = (SIGMOID_POINTS @ weights).sigmoid()
    jacobian = (outputs * (1 - outputs))[:, None] * SIGMOID_POINTS
    top_eigenvalue = torch.linalg.eigvalsh(jacobian.T @ jacobian / 4)[-1].item()
    assert sigmoid_wcp(angle) == pytest.approx(1e-6 * top_eigenvalue, rel=0.01)


def test_figures(wcp):
    wcp("reproduce", "figure1", "--out", "out")
    curve = json.loads(Path("out/figure1.json").read_text())
    assert curve["minima"] == [-180, -90, 0, 90, 180]
    assert abs(curve["degrees"][np.argmin(curve["wcp"])]) in (0, 180)
    wcp("reproduce", "moons", "--seeds", 1, "--steps", 10, "--out", "out")
    assert Path("out/moons.png").read_bytes().startswith(b"\x89PNG")

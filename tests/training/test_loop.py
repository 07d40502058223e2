from dataclasses import replace

import pytest
import torch
from helpers import stripes
from hypothesis import given, strategies as st
from torch import nn

from wcp import InputError, TrainingError
from wcp.modalities.augment import ImageViews
from wcp.networks.convnet import convnet
from wcp.training.batches import Batches, TrainingSet
from wcp.training.checkpoints import Checkpoints
from wcp.training.loop import Trainer
from wcp.training.recipe import Recipe, Schedule
from wcp.training.runtime import Runtime

CPU = Runtime(torch.device("cpu"), False)


def make_trainer(method="wcp", runtime=CPU, **settings):
    images, truth = map(torch.tensor, stripes(40, side=8))
    data = TrainingSet(images, truth, [torch.arange(8)], torch.full((2,), 0.5), ImageViews(1, True))
    recipe = Recipe(Schedule(8, 0.01, decay_beta1=0.5, averaged=0.5), 8, 16, method).using(
        **settings
    )
    torch.manual_seed(0)
    return Trainer(nn.Sequential(convnet(3, 8, 2, 4), nn.Dropout(0.1)), data, recipe, runtime, 0)


def assert_same(first, second, **tolerances):
    torch.testing.assert_close(
        first.result().state_dict(), second.result().state_dict(), **tolerances
    )


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("wcp", {"search": "power", "mask": "spectral"}),
        ("mean_teacher", {}),
        ("temporal_ensembling", {}),
        ("wcp_match", {}),
        ("vat", {}),
    ],
)
def test_a_resumed_run_is_bit_identical(tmp_path, method, settings):
    whole, stopped, resumed = (make_trainer(method, **settings) for _ in range(3))
    whole.run()
    stopped.run("stage", Checkpoints(tmp_path, {}, every=0), until=0.5)
    resumed.load_state_dict(Checkpoints(tmp_path, {}).load("stage"))
    assert resumed.done == 4
    resumed.run()
    assert_same(whole, resumed, rtol=0, atol=0)


def test_checkpoints_name_what_changed_and_notice_damage(tmp_path):
    Checkpoints(tmp_path, {"data": 1, "steps": 2}).save("stage", {})
    with pytest.raises(InputError, match="different steps"):
        Checkpoints(tmp_path, {"data": 1, "steps": 3})
    (tmp_path / "checkpoint-stage.safetensors").write_bytes(b"rubbish")
    with pytest.raises(InputError, match="damaged"):
        Checkpoints(tmp_path, {}).load("stage")


def test_a_full_disk_leaves_the_last_good_checkpoint(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    checkpoints = Checkpoints(tmp_path, {})
    checkpoints.save("stage", {"done": 1})
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        checkpoints.save("stage", {"done": 2})
    assert checkpoints.load("stage") == {"done": 1}
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("wcp", {"balance": 1}),
        ("wcp", {}),
        ("wcp_match", {}),
        ("mean_teacher", {}),
        ("temporal_ensembling", {}),
        ("adversarial", {}),
    ],
)
def test_the_step_compiles_whole_and_agrees_with_the_eager_one(method, settings):
    torch.compiler.reset()
    eager, compiled = make_trainer(method, **settings), make_trainer(method, **settings)
    compiled.compile("aot_eager")  # with fullgraph=True, so any break raises
    eager.run(), compiled.run()
    assert_same(eager, compiled, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("fault", ["a branch on a value", "no compiler"])
def test_a_step_that_cannot_be_compiled_runs_as_it_is(fault, monkeypatch, caplog):
    def branch(_, args):
        assert args[0].sum() > 0

    def missing(*_):
        raise RuntimeError("Cannot find a working triton installation.")

    eager, fallen_back = make_trainer(), make_trainer(runtime=replace(CPU, compile=True))
    if fault == "no compiler":
        monkeypatch.setattr(torch, "compile", lambda *_, **__: missing)
    else:
        fallen_back.model.register_forward_pre_hook(branch)
    eager.run(), fallen_back.run(until=0.5), fallen_back.run()
    assert caplog.text.count("Training uncompiled") == 1
    assert_same(eager, fallen_back, rtol=0, atol=0)


def test_only_long_gpu_runs_wait_for_the_compiler():
    gpu = Runtime(torch.device("cuda"), True)
    assert [gpu.compiles(500), gpu.compiles(50_000), CPU.compiles(50_000)] == [False, True, False]


def test_a_diverged_run_stops_with_a_message():
    trainer = make_trainer()
    trainer.weights[0].data.fill_(torch.nan)
    with pytest.raises(TrainingError, match="diverged"):
        trainer.run()


def test_the_papers_schedules():
    wcp = Schedule(400_000, 0.001, decay_from=0.8, decay_beta1=0.5)
    assert [wcp.rate_at(p) for p in (0, 0.8, 0.9, 1)] == pytest.approx([1e-3, 1e-3, 5e-4, 0])
    assert [wcp.beta1_at(p) for p in (0.7, 0.9)] == [0.9, 0.5]
    vat = Schedule(50_000, 0.002, decay_from=1, drops=100)
    assert [vat.rate_at(s / 50_000) for s in (499, 500, 1000)] == pytest.approx(
        [0.002, 0.0018, 0.00162]
    )


@given(st.integers(2, 50), st.integers(1, 20), st.integers(0, 99))
def test_batches_visit_rows_evenly_and_only_seen_labels(rows, batch, seed):
    codes = torch.arange(rows) % 2
    prior = torch.tensor([0.8, 0.2])
    given = torch.arange(rows)[:, None], codes, [torch.arange(2)], prior
    data = TrainingSet(*given, weights=2 * prior[codes])
    batches = Batches(data, Recipe(Schedule(1, 1), 2, batch, ""), ["weak"], CPU.device, seed)
    drawn = [batches.at(step, 0.0) for step in range(32)]
    visits = torch.cat([b.rows for b in drawn]).bincount(minlength=rows)
    assert visits.max() - visits.min() <= 1
    assert all(b.inputs.max() < 2 for b in drawn)
    torch.testing.assert_close(drawn[0].targets.mean(0), data.class_prior)

from dataclasses import replace

import pytest
import torch
from helpers import stripes
from hypothesis import given, strategies as st
from torch import nn

from wcp import InputError, TrainingError
from wcp.learners.config import FitConfig
from wcp.modalities.augment import ImageViews
from wcp.nn.convnet import whitened_convnet
from wcp.training.batches import Batches, TrainingSet
from wcp.training.checkpoints import Checkpoints
from wcp.training.loop import Trainer
from wcp.training.muon import Muon
from wcp.training.recipe import Recipe, Schedule
from wcp.training.runtime import Runtime

CPU = Runtime(torch.device("cpu"), False)


def make_trainer(method="wcp", runtime=CPU, warm_start=2, **settings):
    images, truth = map(torch.tensor, stripes(40, side=8))
    data = TrainingSet(images, truth, [torch.arange(8)], torch.full((2,), 0.5), ImageViews(1, True))
    schedule = Schedule(8, 0.01, decay_beta1=0.5, averaged=0.5, muon=True)
    recipe = Recipe(schedule, 8, 16, method, warm_start_epochs=warm_start).using(**settings)
    torch.manual_seed(0)
    network = whitened_convnet(channels=3, side=8, classes=2, width=4, mirrors=True)
    return Trainer(nn.Sequential(network, nn.Dropout(0.1)), data, recipe, runtime, 0)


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
    eager = make_trainer(method, **settings)
    compiled = make_trainer(method, **settings)
    compiled.compile("aot_eager")  # with fullgraph=True, so any break raises
    eager.run(), compiled.run()
    assert_same(eager, compiled, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("fault", ["a branch on a value", "no compiler"])
def test_a_step_that_cannot_be_compiled_runs_as_it_is(fault, monkeypatch, caplog):
    def branch(_, args):
        assert args[0].sum() > 0

    def missing(*_):
        raise RuntimeError("Cannot find a working triton installation.")

    eager = make_trainer()
    fallen_back = make_trainer(runtime=replace(CPU, compile=True))
    if fault == "no compiler":
        monkeypatch.setattr(torch, "compile", lambda *_, **__: missing)
    else:
        fallen_back.model.register_forward_pre_hook(branch)
    eager.run(), fallen_back.run(until=0.5), fallen_back.run()
    assert caplog.text.count("Training uncompiled") == 1
    assert_same(eager, fallen_back, rtol=0, atol=0)


def test_the_users_own_python_is_not_frozen_unasked(monkeypatch):
    class Counting(nn.Module):
        calls = 0

        def forward(self, logits):
            self.calls += 1
            return logits * self.calls

    compiled = []
    monkeypatch.setattr(Runtime, "compiles", lambda *_: True)
    monkeypatch.setattr(Trainer, "compile", lambda trainer: compiled.append(trainer))
    stock = make_trainer()
    own = make_trainer()
    own.model.append(Counting())
    stock.run()
    own.run()
    assert compiled == [stock]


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


@pytest.mark.parametrize("shape", [(8, 4, 3, 3), (40, 6, 1, 1)])
@pytest.mark.parametrize("bfloat16", [False, True])
def test_muon_takes_the_steps_of_torchs_own(shape, bfloat16):
    kernel = torch.randn(shape).contiguous(memory_format=torch.channels_last)
    start = kernel.flatten(1).clone()
    matrix = kernel.flatten(1).clone()
    ours = Muon([kernel], bfloat16)
    theirs = torch.optim.Muon(
        [matrix], lr=0.1, weight_decay=0.2, momentum=0.9, ns_steps=3, adjust_lr_fn="match_rms_adamw"
    )
    for gradient in torch.randn(5, *shape):
        kernel.grad = gradient.clone()
        matrix.grad = gradient.flatten(1)
        ours.step(rate=0.1, weight_decay=0.2)
        theirs.step()
    assert (kernel.flatten(1) - matrix).norm() < 0.03 * (matrix - start).norm()


@pytest.mark.parametrize(("epochs", "warm"), [(0, 0), (3, 3), (100, 6)])
def test_a_warm_start_leaves_the_method_a_whole_schedule_of_its_own(epochs, warm):
    trainer = make_trainer("vat", warm_start=epochs)
    seen = []
    trainer.method.register_forward_hook(lambda _, args, __: seen.append(args[1].progress.item()))
    trainer.run()
    assert seen == pytest.approx([step / (8 - warm) for step in range(8 - warm)])


@pytest.mark.parametrize("seconds", [2, 10, 1000])
def test_a_time_budget_counts_the_warm_starts_cheaper_steps(seconds, monkeypatch):
    trainer = make_trainer(warm_start=500)
    monkeypatch.setattr(trainer, "_timed", lambda number, _: 0.01 if number == 0 else 0.04)
    monkeypatch.setattr("time.monotonic", lambda: 0.0)
    steps = trainer.steps_until(deadline=2 * seconds, share=0.5, timed_for=1)
    trainer.recipe = trainer.recipe.lasting(steps)
    cost = 0.01 * trainer.warm_start_steps + 0.04 * (steps - trainer.warm_start_steps)
    assert cost == pytest.approx(seconds, abs=0.05)


def test_a_checkpoint_of_another_network_starts_again(tmp_path, caplog):
    stage = FitConfig(CPU, 0, checkpoints=Checkpoints(tmp_path, {})).stage("stage")
    old = make_trainer()
    stage.finish(stage.trainer(old.model, old.data, old.recipe))
    assert stage.trainer(old.model, old.data, old.recipe).done == 8
    assert stage.trainer(nn.Sequential(old.model), old.data, old.recipe).done == 0
    assert "of another network" in caplog.text

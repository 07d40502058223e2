"""Tests that test_devices.py runs in a process of their own, with a pretend accelerator."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from devices import pretend
from helpers import blobs, own_network, reviews, small_mlp, stripes

import wcp
from wcp.encoders import EncoderName, load_encoder
from wcp.methods import METHODS
from wcp.modalities import defaults
from wcp.training.checkpoints import Checkpoints
from wcp.training.loop import Trainer

CARD = "pretend:1"


def plain_mode(on=True):
    """A tensor subclass cannot be sliced in inference mode."""
    return torch.no_grad() if on else nullcontext()


@pytest.fixture(autouse=True)
def _card(monkeypatch):
    monkeypatch.setattr(defaults, "convnet_width", lambda on_gpu, **_: 8 if on_gpu else 4)
    monkeypatch.setattr(torch, "inference_mode", plain_mode)
    pretend.backend.seeded.clear()
    # Autograd has no thread for the second card of a backend that is written in Python.
    with pretend.Factories(), torch.autograd.set_multithreading_enabled(False):
        yield


@pytest.fixture
def waits(monkeypatch):
    """How often each training step waited for the device."""
    step = Trainer.step
    counts = []

    def counted(trainer):
        before = pretend.backend.waits
        loss = step(trainer)
        counts.append(pretend.backend.waits - before)
        return loss

    monkeypatch.setattr(Trainer, "step", counted)
    return counts


def few(truth):
    return np.where(np.arange(len(truth)) < 12, truth, -1)


@pytest.fixture(params=["table", "own model", "pixels", "texts", "tuned texts", "tuned photos"])
def task(request, text_encoder, image_encoder):
    table = blobs(60)[::2]
    images = stripes(24, side=8)
    (X, truth), options = {
        "table": (table, {}),
        "own model": (table, {"model": own_network}),
        "pixels": (images, {}),
        "texts": (reviews(), {"encoder": text_encoder}),
        "tuned texts": (reviews(), {"encoder": text_encoder, "finetune": True, "safeguard": False}),
        "tuned photos": (images, {"encoder": image_encoder, "finetune": True, "safeguard": False}),
    }[request.param]
    return X, few(truth), {"steps": 2, "random_state": 0, **options}


def test_the_device_is_strict():
    there = torch.ones(2, device=CARD)
    for other in (torch.ones(2), torch.ones(2, device="pretend:0")):
        with pytest.raises(RuntimeError, match="several devices"):
            there + other
    with pytest.raises((TypeError, RuntimeError)):
        there.numpy()
    before = pretend.backend.waits
    assert (there.sum().item(), pretend.backend.waits) == (2, before + 1)


def test_every_door(task, waits, tmp_path):
    X, y, options = task
    model = wcp.WCPClassifier(device=CARD, **options).fit(X, y)
    assert waits
    assert not any(waits)
    assert pretend.backend.seeded == {1}

    there = model.predict_proba(X)
    assert len(model.suggest(X, y, 3)) == 3
    model.report(tmp_path / "report.html", X, y)
    kept = [model.run_.blend]
    if "encoder" in options:
        kept.append(load_encoder(EncoderName.resolve(options["encoder"])))
    assert all(t.is_cpu for part in kept for t in (*part.parameters(), *part.buffers()))

    model.save(tmp_path / "run")
    loaded = wcp.load(tmp_path / "run", model=options.get("model")).set_params(device="cpu")
    np.testing.assert_allclose(loaded.predict_proba(X), there, atol=1e-4)


@pytest.mark.parametrize("kind", [wcp.WCPRegressor, wcp.WCPTagger])
def test_numbers_and_tags(kind, waits, tmp_path):
    X, y, _ = blobs(60)
    y = [None if code < 0 else code for code in y]
    model = kind(device=CARD, steps=2).fit(X, y)
    model.report(tmp_path / "report.html", X, y)
    assert waits
    assert not any(waits)
    assert model.score(X, y) == pytest.approx(model.set_params(device="cpu").score(X, y), abs=1e-4)


@pytest.mark.parametrize(("first", "second"), [(CARD, "cpu"), ("cpu", CARD)])
def test_a_fit_resumes_on_another_kind_of_device(first, second, tmp_path, monkeypatch):
    X, truth = stripes(24, side=8)
    options = {"steps": 4, "checkpoints": tmp_path, "checkpoint_every": 0, "method": "wcp"}
    save = Checkpoints.save
    saved = []

    def stop_midway(checkpoints, stage, state):
        save(checkpoints, stage, state)
        saved.append((stage, state["done"]))
        if saved[-1] == ("training", 1):
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoints, "save", stop_midway)
    with pytest.raises(KeyboardInterrupt):
        wcp.WCPClassifier(device=first, **options).fit(X, few(truth))
    model = wcp.WCPClassifier(device=second, **options).fit(X, few(truth))
    assert (model.n_iter_, saved.count(("training", 0))) == (4, 1)
    assert model.run_.designs["network"]["width"] == (8 if first == CARD else 4)


@pytest.mark.parametrize("method", METHODS)
def test_no_method_waits_for_the_device(method, waits):
    X, y, _ = blobs(60)
    options = {"model": own_network, "steps": 2, "safeguard": False}
    wcp.WCPClassifier(method=method, device=CARD, **options).fit(X, y)
    assert waits
    assert not any(waits)


@pytest.mark.parametrize(
    "settings",
    [{}, {"balance": 1, "class_prior": [1, 2, 3]}, {"search": "power", "mask": "spectral"}],
)
def test_a_loss_follows_its_model_from_the_cpu(settings):
    model = small_mlp(norm=True)
    x = torch.randn(9, 5)
    loss = wcp.WCPLoss(**settings)
    loss(model, x)
    model = model.to(CARD)
    before = pretend.backend.waits
    value = loss(model, x.to(CARD))
    value.backward()
    assert pretend.backend.waits == before
    assert value.device == model[0].weight.grad.device == torch.device(CARD)


def test_a_card_that_is_not_there_is_named():
    with pytest.raises(wcp.InputError, match="has 2"):
        wcp.WCPClassifier(device="pretend:2").fit(*blobs(60)[:2])

"""Tests that need a real GPU. They are skipped without one."""

import copy
import random
from dataclasses import replace

import pytest
import torch
from helpers import small_mlp, stripes
from torch import nn

from wcp import WCPLoss
from wcp.methods import METHODS
from wcp.modalities.augment import ImageViews
from wcp.networks.convnet import whitened_convnet
from wcp.training.batches import TrainingSet
from wcp.training.loop import Trainer
from wcp.training.recipe import Recipe, Schedule
from wcp.training.runtime import Runtime

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")

GPU = Runtime(torch.device("cuda"), bfloat16=False)


@pytest.fixture(autouse=True)
def _repeatable(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)


@pytest.fixture
def replays(monkeypatch):
    """The graphs that have been replayed, once for each time."""
    replay = torch.cuda.CUDAGraph.replay
    seen = []
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: (seen.append(g), replay(g)))
    return seen


def trained(runtime, method="wcp", last_layer=None):
    images, truth = map(torch.tensor, stripes(40, side=8))
    data = TrainingSet(images, truth, [torch.arange(8)], torch.full((2,), 0.5), ImageViews(1, True))
    recipe = Recipe(Schedule(12, 0.01, muon=True), 8, 16, method, warm_start_epochs=4)
    torch.manual_seed(0)
    random.seed(0)
    network = whitened_convnet(channels=3, side=8, classes=2, width=4, mirrors=True)
    model = nn.Sequential(network, copy.deepcopy(last_layer) or nn.Dropout(0.1))
    trainer = Trainer(model, data, recipe, runtime, seed=0)
    trainer.run()
    return trainer.model.state_dict()


@pytest.mark.parametrize("method", METHODS)
def test_a_replayed_step_is_the_eager_one(method, replays):
    eager = trained(replace(GPU, compile=False), method)
    assert not replays
    torch.testing.assert_close(trained(GPU, method), eager, rtol=1e-3, atol=1e-4)
    assert len(replays) >= 8


def test_the_users_own_python_is_not_frozen(replays):
    class Flickering(nn.Module):
        def forward(self, logits):
            return logits * random.random()

    eager = trained(replace(GPU, compile=False), last_layer=Flickering())
    torch.testing.assert_close(trained(GPU, last_layer=Flickering()), eager)
    assert not replays


def test_a_step_that_waits_for_the_device_runs_as_it_is(caplog):
    layer = nn.BatchNorm1d(2, momentum=None)  # It reads its count of batches on the host.
    eager = trained(replace(GPU, compile=False), last_layer=layer)
    torch.testing.assert_close(trained(GPU, last_layer=layer), eager)
    assert "without a CUDA graph" in caplog.text


@pytest.mark.parametrize("settings", [{}, {"epsilon": 0.5}])
def test_a_loss_gives_what_it_gives_on_the_cpu(settings):
    model = small_mlp(norm=True)
    x = torch.randn(32, 5)
    found = []
    for device in ("cpu", "cuda"):
        moved = copy.deepcopy(model).to(device)
        value = WCPLoss(**settings)(moved, x.to(device))
        found.append([value, *torch.autograd.grad(value, list(moved.parameters()))])
    torch.testing.assert_close(*found, check_device=False, rtol=1e-3, atol=1e-6)

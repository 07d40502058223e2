"""The quicker kernels may blur a search's direction, and nothing else."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from helpers import kl, perturbed_output, small_convnet, small_mlp
from torch import nn

from wcp import VATLoss, WCPLoss
from wcp.perturb import Perturbation, kernels


class Viewing(nn.Module):
    """Its `view` fails on a tensor that is channels-last."""

    def __init__(self):
        super().__init__()
        network = small_convnet(width=96)
        self.features = network[:-2]
        self.head = network[-1]

    def forward(self, x):
        return self.head(self.features(x).view(len(x), -1))


class OnAGraph(nn.Linear):
    def forward(self, x):
        return torch.eye(len(x), dtype=x.dtype).roll(1, 0).to_sparse_csr() @ super().forward(x)


LARGE = {
    "sparse": (lambda: OnAGraph(256, 256), (256,)),
    "mlp": (lambda: small_mlp(norm=True, sizes=(256, 256, 256, 3)), (256,)),
    "convnet": (lambda: small_convnet(width=96), (2, 6, 6)),
    "viewing": (Viewing, (2, 6, 6)),
}


def flat_gradient(value, model):
    parts = torch.autograd.grad(value, list(model.parameters()))
    return torch.cat([part.flatten() for part in parts])


@pytest.fixture(autouse=True)
def _on_any_cpu(monkeypatch):
    monkeypatch.setattr(kernels, "cpu_has_bfloat16", lambda: True)


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("name", LARGE)
def test_the_direction_is_close_and_the_gradient_keeps_float32(name):
    build, shape = LARGE[name]
    model = build()
    x = torch.randn(64, *shape)
    exact_model = copy.deepcopy(model).double()
    exact_x = x.double()
    loss = WCPLoss(0.5, weight_epsilon=0.2, drop_ratio=0, entropy=0)
    worst = loss.perturbation(model, x)
    exact = loss.perturbation(exact_model, exact_x)
    assert F.cosine_similarity(worst.inputs.flatten(1), exact.inputs.flatten(1)).min() > 0.99
    assert (worst.inputs - exact.inputs).norm() > 1e-4 * exact.inputs.norm()

    same = Perturbation(worst.inputs.double(), {n: w.double() for n, w in worst.weights.items()})
    expected = kl(exact_model(exact_x).detach(), perturbed_output(exact_model, exact_x, same))
    gradient = flat_gradient(loss(model, x), model)
    exact_gradient = flat_gradient(expected, exact_model)
    assert (gradient - exact_gradient).norm() < 1e-4 * exact_gradient.norm()


def test_a_block_with_the_users_own_hook_keeps_its_layout():
    model = small_convnet(width=96)
    layouts = []
    model[0].register_forward_hook(lambda _, __, output: layouts.append(output.is_contiguous()))
    WCPLoss()(model, torch.randn(8, 2, 6, 6))
    assert layouts == [True, True]


def test_threads_leave_torchs_precision_as_they_found_it():
    model = LARGE["mlp"][0]()
    x = torch.randn(16, 256)
    before = torch.backends.mkldnn.matmul.fp32_precision
    with ThreadPoolExecutor(4) as pool:
        values = list(pool.map(lambda _: VATLoss(0.5)(model, x).item(), range(16)))
    assert values == pytest.approx([values[0]] * 16)
    assert torch.backends.mkldnn.matmul.fp32_precision == before
    assert torch.get_float32_matmul_precision() == "highest"

"""The papers' searches against dense float64 matrices and brute force."""

import copy
import io
import itertools

import pytest
import torch
import torch.nn.functional as F
from helpers import call_with, kl, mask_hessian, perturbed_output, small_mlp
from torch import nn
from torch.autograd.functional import hessian
from torch.distributions import Categorical

from wcp import PowerSearch, SpectralMask, VATLoss, WCPLoss
from wcp.perturb.spectral import Dual

with_and_without_batchnorm = pytest.mark.parametrize("norm", [False, True])


def alignment(a, b):
    return F.cosine_similarity(a.flatten().double(), b.flatten().double(), 0).abs().item()


def weight_hessian(model, x):
    model = copy.deepcopy(model).double()
    x = x.double()
    weights = {name: w.detach() for name, w in model.named_parameters() if w.ndim > 1}
    clean = call_with(model, {}, x).detach()
    sizes = [w.numel() for w in weights.values()]

    def divergence(step):
        parts = zip(weights.items(), step.split(sizes), strict=True)
        return kl(clean, call_with(model, {n: w + d.view_as(w) for (n, w), d in parts}, x))

    return hessian(divergence, x.new_zeros(sum(sizes)))


def weight_direction(model, x, steps):
    torch.manual_seed(1)
    worst = WCPLoss(0, drop_ratio=0, search=PowerSearch(steps)).perturbation(model, x)
    return torch.cat([step.flatten() for step in worst.weights.values()])


@with_and_without_batchnorm
@pytest.mark.parametrize("autocast", [False, True])
def test_power_iteration_on_the_weights(norm, autocast):
    model = small_mlp(norm)
    x = torch.randn(16, 5)
    dense = weight_hessian(model, x)
    with torch.autocast("cpu", enabled=autocast):
        noise, once, converged = (weight_direction(model, x, steps) for steps in (0, 1, 80))
    assert alignment(once, dense @ noise.double()) > 0.999
    assert alignment(converged, torch.linalg.eigh(dense).eigenvectors[:, -1]) > 0.99


@with_and_without_batchnorm
@pytest.mark.parametrize("autocast", [False, True])
def test_power_iteration_on_the_inputs(norm, autocast):
    # With running statistics each example has a Hessian of its own.
    model = small_mlp(norm).eval()
    x = torch.randn(6, 5)
    with torch.autocast("cpu", enabled=autocast):
        directions = VATLoss(search=PowerSearch(80)).perturbation(model, x).inputs
    model.double()
    for row, direction in zip(x.double()[:, None], directions, strict=True):
        dense = hessian(lambda r, row=row: kl(model(row).detach(), model(row + r)), 0 * row[0])
        assert alignment(direction, torch.linalg.eigh(dense).eigenvectors[:, -1]) > 0.99


def test_the_input_product_holds_under_batch_statistics_and_dropout():
    model = small_mlp(norm=True, dropout=0.3)
    x = torch.randn(8, 5)

    def run(inputs):
        torch.manual_seed(1)
        return model(inputs)

    def direction(search):
        torch.manual_seed(1)
        return VATLoss(1.0, search=search).perturbation(model, x).inputs

    clean = run(x).detach()
    noise = direction("random")
    _, product = torch.autograd.functional.vhp(lambda r: kl(clean, run(x + r)), 0 * x, noise)
    assert F.cosine_similarity(direction("power"), product).abs().min() > 0.999


@pytest.mark.parametrize("entropy", [0, 1])
@pytest.mark.parametrize("seed", range(4))
def test_power_iteration_takes_the_side_of_the_decision_boundary(entropy, seed):
    torch.manual_seed(seed)
    model = nn.Linear(5, 2).double()
    x = 3 * torch.randn(40, 5).double()
    clean = model(x).detach()
    step = VATLoss(0.01, entropy=entropy, search="power").perturbation(model, x).inputs
    for row in range(len(x)):
        ahead, behind = (model(x + sign * step)[[row]] for sign in (1, -1))
        assert kl(clean[[row]], ahead) > kl(clean[[row]], behind)

    loss = WCPLoss(0, weight_epsilon=1e-3, drop_ratio=0, entropy=entropy, search="power")
    worst = loss.perturbation(model, x)
    ahead, behind = (perturbed_output(model, x, worst.scaled(sign)) for sign in (1, -1))
    assert Categorical(logits=ahead).entropy().mean() > Categorical(logits=behind).entropy().mean()


def small_problem(norm, seed):
    """Make a layer of 16 connections, of which 4 are dropped, with every mask's ½ αᵀQα."""
    torch.manual_seed(seed)
    model = small_mlp(norm, sizes=(4, 4, 3)).double()
    x = torch.randn(24, 4, dtype=torch.float64)
    q = mask_hessian(model, x, "0.weight")
    masks = F.one_hot(torch.tensor(list(itertools.combinations(range(16), 4)))).sum(1).double()
    return model, x, q, ((masks @ q) * masks).sum(1) / 2


def bordered(q, dual):
    """Build the paper's L + diag(μ), with eᵀQe in the corner."""
    border = (q.sum(1) + dual.mu0 / 2)[:, None]
    first_rows = torch.cat([q, border], dim=1)
    last_row = torch.cat([border.T, q.sum().view(1, 1)], dim=1)
    return torch.cat([first_rows, last_row]) + dual.mu.diag()


def mask_only(mask):
    return WCPLoss(0, weight_epsilon=0, drop_ratio=0.25, drop_layers="0", mask=mask)


@with_and_without_batchnorm
def test_spectral_masks_against_brute_force(norm):
    reached = []
    by_chance = []
    for seed in range(5):
        model, x, q, values = small_problem(norm, seed)
        loss = mask_only(SpectralMask(steps=3))
        bounds = []
        for _ in range(60):
            alpha = 1 - loss.perturbation(model, x).keep["0.weight"].flatten()
            dual = loss.mask.duals["0.weight"]
            top_eigenvalue = torch.linalg.eigvalsh(bordered(q, dual))[-1]
            bounds.append(dual._replace(value=top_eigenvalue).bound(dropped=4))
        assert alpha.sum() == 4
        assert values.max() <= min(bounds)
        assert bounds[-1] < bounds[0]
        reached.append(alpha @ q @ alpha / 2 / values.max())
        by_chance.append(values.mean() / values.max())
    assert torch.stack(reached).mean() > max(0.6, 2 * torch.stack(by_chance).mean())


@with_and_without_batchnorm
def test_the_iteration_finds_the_largest_eigenvalue_not_the_most_negative(norm):
    _, _, q, _ = small_problem(norm, seed=0)
    scale = torch.linalg.eigvalsh(q)[-1]
    dual = Dual.start(q[0])._replace(mu=-30 * scale * torch.rand(17).double(), mu0=scale)
    dense = bordered(q, dual)
    torch.testing.assert_close(dual.times_vector(q @ dual.operand()), dense @ dual.vector)
    for _ in range(3000):
        dual = dual.iterated(q @ dual.operand())
    values, vectors = torch.linalg.eigh(dense)
    assert -values[0] > values[-1]
    assert alignment(dual.vector, vectors[:, -1]) > 0.999
    torch.testing.assert_close(dual.scores(), dual._replace(vector=-dual.vector).scores())


def test_the_multipliers_follow_the_duals_gradient():
    _, _, q, _ = small_problem(norm=False, seed=0)
    dual = Dual.start(q[0])._replace(
        mu=torch.zeros(17).double().requires_grad_(), mu0=q.new_zeros((), requires_grad=True)
    )
    values, vectors = torch.linalg.eigh(bordered(q, dual))
    dual = dual._replace(vector=vectors[:, -1], value=values[-1])
    at_mu, at_mu0 = torch.autograd.grad(8 * dual.bound(4), [dual.mu, dual.mu0])
    after = dual.descended(4, rate=1.0)
    torch.testing.assert_close(after.mu, -values[-1] * at_mu / 17)
    torch.testing.assert_close(after.mu0, -values[-1] * at_mu0 / 17**2)


@with_and_without_batchnorm
def test_spectral_state_survives_a_checkpoint(norm):
    model, x, _, _ = small_problem(norm, seed=0)
    loss = mask_only("spectral")
    restored = mask_only("spectral")
    stored = io.BytesIO()
    for _ in range(3):
        loss(model, x)
    torch.save(loss.state_dict(), stored)
    restored.load_state_dict(torch.load(io.BytesIO(stored.getvalue()), weights_only=True))
    assert loss(model, x) == restored(model, x)
    assert loss.mask.duals["0.weight"].mu.any()
    torch.testing.assert_close(loss.mask.get_extra_state(), restored.mask.get_extra_state())


@with_and_without_batchnorm
def test_random_masks_favour_no_connection(norm):
    model = small_mlp(norm, sizes=(4, 4, 3))
    x = torch.randn(8, 4)
    masks = [mask_only("random").perturbation(model, x).keep["0.weight"] for _ in range(300)]
    assert (torch.stack(masks).mean(0) - 0.75).abs().max() < 0.1

"""The losses when they are given no settings."""

import copy
import io
import math
import pickle

import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from helpers import kl, perturbed_output, small_convnet, small_mlp
from hypothesis import given, strategies as st
from sklearn.datasets import load_digits
from torch import nn

from wcp import Relative, VATLoss, WCPLoss
from wcp.perturb import Perturbation, Search
from wcp.perturb.steering import State

both_losses = pytest.mark.parametrize("make", [WCPLoss, VATLoss])


def state_of(loss, classes=3):
    return State.unflatten(loss.state_dict()["steering._extra_state"], classes)


def confident_model(norm=False):
    model = small_mlp(norm, activation=nn.ReLU).double()
    model[-1].weight.data *= 30
    return model


def batches(count, rows=32):
    return torch.randn(count, rows, 5, generator=torch.Generator().manual_seed(0)).double()


def warmed(loss, model):
    for x in batches(30):
        model(2 * x + 1)
        loss(model, x)
    return loss


def made_anew():
    return lambda model, x: WCPLoss()(model, x)


def predict_after_training(x, y, labeled, make, norm, steps=300):
    torch.manual_seed(0)
    sizes = (x.shape[1], 64, 64, int(y.max()) + 1)
    model = small_mlp(norm, sizes=sizes, activation=nn.ReLU)
    loss = make() if make else None
    optimizer = torch.optim.Adam(model.parameters(), 5e-3, fused=True)
    for _ in range(steps):
        optimizer.zero_grad()
        penalty = loss(model, x[torch.randint(len(x), (128,))]) if loss else 0
        (F.cross_entropy(model(x[labeled]), y[labeled]) + penalty).backward()
        optimizer.step()
    return model.eval()(x).argmax(1)


@pytest.mark.parametrize(("make", "norm"), [(WCPLoss, False), (VATLoss, True), (made_anew, False)])
def test_it_helps_in_a_plain_loop_and_keeps_every_class(make, norm):
    x, y = map(torch.tensor, load_digits(return_X_y=True))
    alone = predict_after_training(x.float(), y, range(30), make=None, norm=norm)
    helped = predict_after_training(x.float(), y, range(30), make=make, norm=norm)
    assert (helped != y).sum() < 0.7 * (alone != y).sum()
    assert helped.bincount(minlength=10).min() > len(y) / 20


@pytest.mark.parametrize("norm", [False, True])
def test_equal_labels_do_not_force_equal_shares_on_a_skewed_pool(norm):
    y = (torch.arange(2000) % 20 == 0).long()
    x = torch.randn(2000, 6) + 2 * y[:, None]
    labeled = torch.cat([(y == code).nonzero()[:8, 0] for code in (0, 1)])
    predicted = predict_after_training(x, y, labeled, WCPLoss, norm)
    assert 0.04 < predicted.float().mean() < 0.08
    assert predicted[y == 1].float().mean() > 0.9


def test_the_gradient_is_that_of_the_documented_formula():
    model = confident_model()
    x = batches(1)[0]
    loss = warmed(WCPLoss(), model)
    clean = model(x).detach()
    perturbed = model(x + loss.perturbation(model, x).inputs)
    ours = loss(model, x)
    state = state_of(loss)
    anchor = F.normalize(state.anchor[0] + 0.01 / 3, p=1, dim=0)
    recent = F.normalize(state.recent[0] + 0.01 / 3, p=1, dim=0)
    batch = perturbed.softmax(1).mean(0)
    mean = recent + (batch - batch.detach())
    entropy = torch.distributions.Categorical(logits=perturbed).entropy().mean()
    weight = 0.1 * state.confidence**3 / (1 + (state.experience / 200) ** 2)
    plain = weight * (kl(clean, perturbed) + 0.2 * entropy + 0.5 * anchor @ (anchor / mean).log())
    assert state.confidence > 0.3
    torch.testing.assert_close(ours, plain)
    weights = list(model.parameters())
    torch.testing.assert_close(
        torch.autograd.grad(ours, weights), torch.autograd.grad(plain, weights)
    )


@both_losses
def test_it_waits_for_a_model_that_knows_nothing_but_has_a_gradient_at_once(make):
    model = small_mlp().double()
    loss = make()
    values = [loss(model, x) for x in batches(50)]
    assert 0 < min(values) <= max(values) < 1e-4
    assert torch.autograd.grad(values[0], model[0].weight)[0].any()


def test_the_first_call_steers_by_its_own_batch():
    model = confident_model()
    loss = WCPLoss()
    x = batches(1)[0]
    loss(model, x)
    probabilities = model(x).softmax(1).detach()
    mean_entropy = torch.distributions.Categorical(probabilities).entropy().mean()
    entropy_of_mean = torch.distributions.Categorical(probabilities.mean(dim=0)).entropy()
    torch.testing.assert_close(state_of(loss).confidence, 1 - mean_entropy / entropy_of_mean)
    torch.testing.assert_close(state_of(loss).anchor[0], probabilities.mean(0))


@pytest.mark.parametrize("scale", [1e-3, 1.0, 1e3])
def test_the_radius_shrinks_for_a_brittle_model_whatever_the_unit(scale):
    def radius(gain):
        torch.manual_seed(0)
        model = nn.Linear(400, 3, bias=False)
        x = scale * torch.randn(500, 400)
        model.weight.data *= gain / scale
        harm = VATLoss().per_example(model, x).mean().item()
        return VATLoss().perturbation(model, x).inputs[0].norm().item() / (20 * scale), harm

    assert radius(0.01)[0] == pytest.approx(0.2, rel=0.01)
    share, harm = radius(3)
    assert share < 0.03
    assert 1 < harm / (0.03 * math.log(3)) < 3


@pytest.mark.parametrize("affine", [True, False])
def test_batchnorm_gives_the_values_of_eval_mode_and_ignores_the_weights_scale(affine):
    model = confident_model(norm=True)
    x = batches(1)[0]
    model[1] = nn.BatchNorm1d(8, affine=affine).double()
    loss = warmed(VATLoss(), model)
    shipped = copy.deepcopy(model).eval()
    clean = shipped(x)
    perturbed = shipped(x + loss.perturbation(model, x).inputs)
    torch.testing.assert_close(loss.per_example(model, x).mean(), kl(clean, perturbed))
    (gradient,) = torch.autograd.grad(loss(model, x), model[0].weight)
    assert F.cosine_similarity(gradient, model[0].weight).abs().max() < 1e-3


@both_losses
@pytest.mark.parametrize("stop", [0, 7])
def test_it_resumes_exactly(make, stop):
    model = confident_model(norm=True)
    whole = make()
    resumed = make()
    for x in batches(stop):
        whole(model, x)
    resumed.load_state_dict(safetensors.torch.load(safetensors.torch.save(whole.state_dict())))
    copies = [resumed, copy.deepcopy(whole), pickle.loads(pickle.dumps(whole))]
    other = copy.deepcopy(model)
    for x in batches(5):
        assert [loss(other, x) for loss in copies] == [whole(model, x)] * 3


def test_a_state_dict_from_before_steering_loads():
    stored = io.BytesIO()
    torch.save(nn.ModuleList([WCPLoss(steer=False)]).state_dict(), stored)
    holder = nn.ModuleList([warmed(WCPLoss(), confident_model())])
    holder.load_state_dict(torch.load(io.BytesIO(stored.getvalue())))
    assert state_of(holder[0]).calls == 0


def test_only_a_training_call_moves_the_state():
    model = confident_model()
    x = batches(1)[0]
    loss = warmed(WCPLoss(mask="spectral"), model)
    before = copy.deepcopy(loss.state_dict())
    other = small_mlp(sizes=(5, 8, 6, 7)).double()
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert loss(model, x) > 0
            loss(other, x)
    torch.testing.assert_close(loss.state_dict(), before, rtol=0, atol=0)
    loss.perturbation(model, x)
    loss.per_example(model, x)
    loss(model, x * torch.nan)
    assert state_of(loss).calls == 30
    assert loss(model, x).isfinite()
    assert state_of(loss).calls == 31


def test_each_model_has_its_own_state_whatever_wraps_it():
    first = confident_model()
    second = confident_model()
    x = batches(1)[0]
    loss = warmed(WCPLoss(), first)
    assert loss(second, x) == WCPLoss()(second, x)
    loss(nn.Sequential(nn.Identity(), first), x)
    assert state_of(loss).calls == 31


@pytest.mark.parametrize("named", [{"epsilon": Relative(0.3)}, {"entropy": 0.3}, {"balance": 0}])
def test_naming_a_term_gives_the_plain_formula(named):
    model = confident_model()
    x = batches(1)[0]
    spelled_out = WCPLoss(
        Relative(0.3),
        entropy=0.3,
        balance=0,
        weight_epsilon=Relative(0.003, harm=0.1),
        drop_ratio=0.02,
    )
    assert WCPLoss(**named)(model, x) == spelled_out(model, x)
    assert not WCPLoss(**named).state_dict()


def test_what_is_named_stays_as_given_under_steering():
    model = confident_model()
    x = batches(1)[0]
    loss = warmed(WCPLoss(0.7, weight_epsilon=0.2, drop_ratio=0.25, steer=True), model)
    worst = loss.perturbation(model, x)
    assert worst.inputs.norm(dim=1).tolist() == pytest.approx([0.7] * len(x))
    assert torch.cat([w.flatten() for w in worst.weights.values()]).norm() == pytest.approx(0.2)
    assert worst.keep["2.weight"].mean() == 0.75


def test_known_shares_are_the_anchor():
    model = nn.Linear(5, 3).double()
    x = batches(1, 500)[0]
    shares = [0.7, 0.2, 0.1]
    model.weight.data *= 5
    loss = VATLoss(class_prior=shares)
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    for _ in range(200):
        optimizer.zero_grad()
        loss(model, x).backward()
        optimizer.step()
    assert model(x).softmax(1).mean(0).tolist() == pytest.approx(shares, abs=0.1)


@given(
    st.integers(0, 99),
    st.sampled_from([(1,), (7,), (3, 4)]),
    st.sampled_from([("kl", 2), ("kl", 40), ("bernoulli", 1), ("bernoulli", 6)]),
    st.sampled_from([0.0, 1.0, 1e4]),
    st.booleans(),
)
def test_the_loss_and_its_state_stay_sound(seed, shape, family, gain, autocast):
    divergence, outputs = family
    torch.manual_seed(seed)
    model = small_mlp(sizes=(5, 8, outputs))
    loss = WCPLoss(divergence=divergence)
    model[-1].weight.data *= gain
    for x in torch.randn(4, *shape, 5):
        with torch.autocast("cpu", enabled=autocast):
            value = loss(model, x)
        assert -1e-6 < value < torch.inf
        assert all(g.isfinite().all() for g in torch.autograd.grad(value, [*model.parameters()]))
    state = state_of(loss, outputs if divergence == "kl" else 2)
    assert state.calls == 4
    torch.testing.assert_close(state.anchor.sum(1), torch.ones(len(state.anchor)))


def test_only_a_convnet_has_its_weights_and_connections_perturbed():
    images = torch.randn(16, 2, 6, 6)
    worst = WCPLoss().perturbation(small_convnet(width=16), images)
    assert list(worst.weights) == ["0.weight", "3.weight", "7.weight"]
    assert list(worst.keep) == ["3.weight"]
    assert 0.99 <= worst.keep["3.weight"].mean() < 1
    for inputs_alone in (
        VATLoss().perturbation(small_convnet(), images),
        WCPLoss().perturbation(small_mlp(), torch.randn(16, 5)),
    ):
        assert not inputs_alone.weights
        assert not inputs_alone.keep


def test_a_brittle_convnet_loses_fewer_connections_unless_a_ratio_is_named():
    def dropped(gain, **settings):
        torch.manual_seed(0)
        model = small_convnet(width=32, norm=False)
        images = torch.randn(16, 2, 6, 6)
        model[-1].weight.data *= gain
        worst = WCPLoss(**settings).perturbation(model, images)
        masked = perturbed_output(model, images, Perturbation(keep=worst.keep))
        return int((worst.keep["2.weight"] == 0).sum()), kl(model(images), masked)

    assert dropped(gain=1)[0] == 92
    count, harm = dropped(gain=100)
    assert 0 < count < 46
    assert 0.5 < harm / (0.03 * math.log(3)) < 10
    assert dropped(gain=100, drop_ratio=0.01)[0] == 92


def test_a_change_of_the_weights_that_batchnorm_undoes_is_no_harm():
    class Doubling(Search):
        def forward(self, clean):
            return Perturbation(weights={"0.weight": clean.call.weights.matrices["0.weight"]})

    model = confident_model(norm=True)
    x = batches(1)[0]
    loss = WCPLoss(0, weight_epsilon=1.0, search=Doubling(), steer=True)
    assert loss.per_example(model, x).max() < 1e-5

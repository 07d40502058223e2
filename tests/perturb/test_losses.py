import copy
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from helpers import kl, perturbed_output, small_convnet, small_mlp
from hypothesis import given, strategies as st
from torch import nn

from wcp import AdversarialLoss, Relative, VATLoss, WCPLoss
from wcp.perturb.spaces import keep_mask, resize_each


def test_the_shared_search_follows_the_entropy_gradient():
    model = small_mlp().double()
    x = torch.randn(9, 5, dtype=torch.float64, requires_grad=True)
    entropy = torch.distributions.Categorical(logits=model(x)).entropy().mean()
    at_input, at_weight = torch.autograd.grad(entropy, [x, model[2].weight])
    worst = WCPLoss(1.0, drop_ratio=0.25).perturbation(model, x)
    torch.testing.assert_close(worst.inputs, F.normalize(at_input))
    cosine = F.cosine_similarity(worst.weights["2.weight"].flatten(), at_weight.flatten(), 0)
    assert cosine.item() == pytest.approx(1)
    scores = -model[2].weight * at_weight
    keep = worst.keep["2.weight"]
    assert scores[keep == 0].min() > scores[keep == 1].max()


@pytest.mark.parametrize(("settings", "units"), [({}, 5), ({"steer": False}, 6)])
def test_a_step_costs_so_many_forward_passes(settings, units):
    def products(work):
        with torch.profiler.profile(with_flops=True) as profile:
            work()
        return sum(event.flops for event in profile.events() if event.name.endswith("mm"))

    model = small_mlp(norm=True)
    x = torch.randn(9, 5, requires_grad=True)
    step = products(lambda: WCPLoss(**settings)(model, x).backward())
    assert step == units * products(lambda: model(x))


@pytest.mark.parametrize("space", ["inputs", "weights", "keep"])
def test_each_default_part_matters_and_can_stand_alone(space):
    model = small_mlp(norm=True, sizes=(5, 64, 64, 3))
    x = torch.randn(64, 5)
    size_names = {"inputs": "epsilon", "weights": "weight_epsilon", "keep": "drop_ratio"}
    settings = {name: 0 for part, name in size_names.items() if part != space}
    worst = WCPLoss(steer=False, **settings).perturbation(model, x)
    random = WCPLoss(steer=False, search="random", mask="random", **settings).perturbation(model, x)
    assert (worst.inputs is not None) == (space == "inputs")
    assert bool(worst.weights) == (space == "weights")
    assert bool(worst.keep) == (space == "keep")
    worst_harm = kl(model(x), perturbed_output(model, x, worst))
    random_harm = kl(model(x), perturbed_output(model, x, random))
    assert worst_harm > 2 * random_harm


def test_the_plain_formulas_sizes_scale_with_the_data_and_the_model():
    model = small_mlp()
    x = 3 * torch.randn(9, 5) + 1
    worst = WCPLoss(steer=False).perturbation(model, x)
    spread = (x - x.mean(0)).norm(dim=1).mean()
    torch.testing.assert_close(worst.inputs.norm(dim=1), (0.3 * spread).expand(9))
    norm = torch.cat([model[i].weight.flatten() for i in (0, 2, 4)]).norm()
    step_norm = torch.cat([step.flatten() for step in worst.weights.values()]).norm()
    torch.testing.assert_close(step_norm, 0.003 * norm)
    assert WCPLoss().perturbation(model, x[:1]).inputs.norm() > 0


def test_layers_are_named_by_module_or_parameter_also_through_wrappers():
    model = nn.Sequential(small_mlp(), nn.Linear(3, 3))
    loss = WCPLoss(drop_layers=["0", "1.weight"])
    keep = loss.perturbation(torch.compile(model, backend="eager"), torch.randn(9, 5)).keep
    assert list(keep) == ["0.0.weight", "0.2.weight", "0.4.weight", "1.weight"]
    with pytest.raises(ValueError, match=r"nearest names are \['1.weight'"):
        WCPLoss(drop_layers="1.wieght")(model, torch.randn(9, 5))


def test_dropout_masks_are_shared_only_on_request():
    model = small_mlp(dropout=0.5)
    x = torch.randn(32, 5)
    assert VATLoss(1e-6, share_dropout=True)(model, x) < 1e-6
    assert VATLoss(1e-6)(model, x) > 1e-3


def test_a_flat_model_is_not_moved_but_still_loses_its_connections():
    model = small_mlp()
    nn.init.zeros_(model[-1].weight)
    nn.init.zeros_(model[-1].bias)
    worst = WCPLoss(drop_ratio=0.5).perturbation(model, torch.randn(9, 5))
    assert not worst.inputs.any()
    assert not any(step.any() for step in worst.weights.values())
    assert worst.keep["2.weight"].sum() == 24


def test_a_confident_example_is_still_pushed_towards_the_boundary():
    model = nn.Linear(1, 2, bias=False)
    model.weight.data = torch.tensor([[1.0], [-1.0]])
    x = torch.tensor([[30.0], [-30.0], [9.0], [0.5]])
    torch.testing.assert_close(VATLoss(1.0).perturbation(model, x).inputs, -x.sign())


def test_adversarial_linf_is_the_fast_gradient_sign_method():
    model = small_mlp()
    x = torch.randn(9, 5, requires_grad=True)
    y = torch.randint(3, (9,))
    y[0] = -100
    (gradient,) = torch.autograd.grad(F.cross_entropy(model(x), y), x)
    expected = F.cross_entropy(model(x + 0.1 * gradient.sign()), y)
    torch.testing.assert_close(AdversarialLoss(0.1, norm="linf")(model, x, y), expected)


@pytest.mark.parametrize("void", [255, -100, 0])
def test_void_pixels_do_not_count(void):
    model = nn.Conv2d(3, 4, 1)
    x = torch.randn(2, 3, 5, 5)
    y = torch.randint(4, (2, 5, 5))
    y[:, 0] = void
    loss = AdversarialLoss(ignore_index=void)
    perturbed = model(x + loss.perturbation(model, x, y).inputs)
    torch.testing.assert_close(loss(model, x, y), F.cross_entropy(perturbed, y, ignore_index=void))
    assert loss(model, x, torch.full_like(y, void)) == 0


def test_void_pixels_do_not_count_in_a_binary_mask():
    model = nn.Conv2d(3, 1, 1)
    x = torch.randn(2, 3, 5, 5)
    y = torch.rand(2, 5, 5).round()
    y[:, 0] = 255
    actual = AdversarialLoss(0, divergence="bernoulli", ignore_index=255)(model, x, y)
    expected = F.binary_cross_entropy_with_logits(model(x)[:, 0, 1:], y[:, 1:])
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize(
    "settings",
    [
        {"epsilon": -1},
        {"weight_epsilon": Relative(float("nan"))},
        {"drop_ratio": 2},
        {"entropy": -1},
        {"search": "best"},
        {"class_prior": [1, 0]},
        {"balance": 1, "divergence": "squared"},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        WCPLoss(**settings)


@given(st.lists(st.integers(-2, 2), min_size=1, max_size=200), st.integers(0, 100))
def test_a_mask_drops_exactly_the_highest_scores_despite_ties(values, percent):
    scores = torch.tensor(values).float()
    dropped = scores[keep_mask(scores, percent / 100) == 0]
    count = percent * len(values) // 100
    assert sorted(dropped.tolist(), reverse=True) == sorted(values, reverse=True)[:count]


@given(st.integers(-35, 35), st.floats(0.01, 100), st.integers(0, 99))
def test_resizing_is_exact_at_any_magnitude(exponent, radius, seed):
    direction = torch.randn(3, 2, 4, generator=torch.Generator().manual_seed(seed))
    expected = radius * F.normalize(direction.flatten(1)).view(3, 2, 4)
    torch.testing.assert_close(resize_each(direction * 10.0**exponent, radius), expected)


def worst_divergence(model, x, epsilon=0, weight_epsilon=0, **settings):
    loss = WCPLoss(epsilon, weight_epsilon=weight_epsilon, drop_ratio=0, **settings)
    return loss.per_example(model, x).mean().item()


@pytest.mark.parametrize("space", ["epsilon", "weight_epsilon"])
@pytest.mark.parametrize(
    ("settings", "outputs"),
    [({}, 2), ({"entropy": 0}, 2), ({"balance": 1}, 2), ({"divergence": "bernoulli"}, 1)],
)
def test_harm_is_exact_where_the_output_can_move_in_one_way_only(space, settings, outputs):
    """With one example and two classes, Cauchy–Schwarz is an equality."""
    model = nn.Linear(5, outputs).double()
    x = torch.randn(1, 5).double()
    actual = worst_divergence(model, x, **settings, **{space: Relative(1, harm=1e-8)})
    assert actual == pytest.approx(1e-8, rel=1e-2)


@given(st.integers(0, 99), st.sampled_from(["epsilon", "weight_epsilon"]))
def test_harm_never_shrinks_a_radius_by_too_much_nor_grows_it(seed, space):
    torch.manual_seed(seed)
    model = small_mlp().double()
    x = torch.randn(9, 5).double()
    assert 0.99e-8 < worst_divergence(model, x, **{space: Relative(1, harm=1e-8)}) < 1e-6
    plain = worst_divergence(model, x, **{space: Relative(0.01)})
    assert worst_divergence(model, x, **{space: Relative(0.01, harm=10)}) == plain


def test_the_default_spares_a_model_with_brittle_weights():
    model = nn.Sequential(nn.Linear(20, 20), nn.Linear(20, 4))
    x = torch.randn(16, 20) + 5
    with torch.no_grad():
        # The first layer's norm then sets a radius that the last layer cannot bear.
        model[0].weight *= 300
        model[1].weight /= 300
    assert worst_divergence(model, x, weight_epsilon=Relative(0.003)) > 100
    assert WCPLoss(0, drop_ratio=0).per_example(model, x).mean() < 1


def test_harm_that_means_nothing_is_refused():
    with pytest.raises(ValueError, match="must be positive"):
        VATLoss(Relative(0.1, harm=0))
    with pytest.raises(ValueError, match="does not measure"):
        AdversarialLoss(Relative(0.1, harm=0.1))


@given(st.lists(st.integers(-5, 9), min_size=1, max_size=60), st.integers(0, 40))
def test_a_mask_with_a_budget_drops_the_highest_scores_that_fit_it(values, budget):
    scores = torch.tensor(values).float()
    dropped = scores[keep_mask(scores, 0.5, torch.tensor(budget + 0.5)) == 0]
    expected = sorted(values, reverse=True)[: len(values) // 2]
    while sum(max(0, value) for value in expected) > budget:
        expected.pop()
    assert sorted(dropped.tolist(), reverse=True) == expected


@pytest.mark.parametrize(
    ("settings", "terms"),
    [
        ({}, ["divergence", "entropy", "balance"]),
        ({"epsilon": 0.5, "balance": 1}, ["divergence", "entropy", "balance"]),
        ({"entropy": 0.5, "balance": 1, "steer": True}, ["divergence", "entropy", "balance"]),
        ({"divergence": "squared"}, ["bend"]),
    ],
)
def test_the_metrics_add_up_to_the_loss_and_give_the_sizes_that_were_used(settings, terms):
    model = small_convnet(width=8)
    x = torch.randn(16, 2, 6, 6)
    loss = WCPLoss(**settings)
    assert loss.metrics == {}
    worst = loss.perturbation(model, x)
    value = loss(model, x).item()
    metrics = loss.metrics
    assert value == metrics["loss"]
    assert value == pytest.approx(metrics["weight"] * sum(metrics[name] for name in terms))
    assert metrics["epsilon"] == pytest.approx(worst.inputs[0].norm().item())
    step_norm = sum(step.square().sum().item() for step in worst.weights.values()) ** 0.5
    assert metrics["weight_epsilon"] == pytest.approx(step_norm, rel=1e-5)
    dropped = sum((keep == 0).float().mean().item() for keep in worst.keep.values())
    assert metrics["drop_ratio"] == pytest.approx(dropped, abs=1e-6)


@pytest.mark.parametrize("make", [WCPLoss, VATLoss])
@pytest.mark.parametrize(
    ("problem_type", "divergence"),
    [
        (None, "kl"),
        ("single_label_classification", "kl"),
        ("multi_label_classification", "bernoulli"),
        ("regression", "squared"),
    ],
)
def test_the_divergence_follows_the_problem_type_unless_it_is_named(make, problem_type, divergence):
    def value(model, **settings):
        torch.manual_seed(1)
        return make(**settings)(model, x)

    plain = small_mlp()
    x = torch.randn(9, 5)
    configured = copy.deepcopy(plain)
    configured.config = SimpleNamespace(problem_type=problem_type)
    assert value(configured) == value(plain, divergence=divergence)
    assert value(configured, divergence="kl") == value(plain)

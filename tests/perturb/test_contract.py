"""What every loss promises, whatever its search."""

import copy
import math

import pytest
import torch
import torch.nn.functional as F
from helpers import call_with, kl, perturbed_output, small_mlp
from torch import nn
from torch.utils.checkpoint import checkpoint

from wcp import AdversarialLoss, PowerSearch, VATLoss, WCPLoss

SIZES = {"weight_epsilon": 0.2, "drop_ratio": 0.29}
LOSSES = {
    "wcp": lambda: WCPLoss(0.5, **SIZES),
    "wcp-balance": lambda: WCPLoss(0.5, entropy=0, balance=1, **SIZES),
    "wcp-paper": lambda: WCPLoss(0.5, search=PowerSearch(2), mask="spectral", **SIZES),
    "wcp-released": lambda: WCPLoss(0.5, search="released", mask="random", **SIZES),
    "vat": lambda: VATLoss(0.5),
    "vat-entropy": lambda: VATLoss(0.5, entropy=1),
    "vat-random": lambda: VATLoss(0.5, search="random"),
    "adversarial-l2": lambda: AdversarialLoss(0.5),
    "adversarial-linf": lambda: AdversarialLoss(0.5, norm="linf"),
}


@pytest.fixture(params=LOSSES)
def make(request):
    return LOSSES[request.param]


class Quirky(nn.Module):
    """Frozen, tied and unused parameters, and a first layer that writes to its input."""

    def __init__(self):
        super().__init__()
        self.frozen = nn.Linear(5, 5).requires_grad_(False)
        self.unused = nn.Linear(2, 2)
        self.first = nn.Linear(5, 5)
        self.second = nn.Linear(5, 5)
        self.out = nn.Linear(5, 3)
        self.second.weight = self.first.weight

    def forward(self, x):
        return self.out(self.second(self.first(self.frozen(x.mul_(2))).tanh()).tanh())


class OverTime(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer
        self.out = nn.Linear(4, 3)

    def forward(self, x):
        states = self.layer(x)
        return self.out((states[0] if isinstance(states, tuple) else states).mean(1))


MODELS = {
    "plain": (small_mlp, (5,)),
    "batchnorm": (lambda: small_mlp(norm=True), (5,)),
    "quirky": (Quirky, (5,)),
    "lstm": (lambda: OverTime(nn.LSTM(4, 4, batch_first=True)), (6, 4)),
    "gru": (lambda: OverTime(nn.GRU(4, 4, batch_first=True)), (6, 4)),
    "attention": (
        lambda: OverTime(nn.TransformerEncoderLayer(4, 2, 8, 0, batch_first=True)),
        (6, 4),
    ),
    "conv": (lambda: nn.Sequential(nn.Conv2d(2, 3, 3), nn.Flatten(), nn.Linear(12, 3)), (2, 4, 4)),
}


def plain_formulation(loss, model, x, worst):
    """Compute the same loss, to be differentiated by autograd alone."""
    clean = call_with(model, {}, x.clone())
    perturbed = perturbed_output(model, x, worst)
    if isinstance(loss, AdversarialLoss):
        return F.cross_entropy(perturbed, clean.argmax(1))
    mean = clean.softmax(dim=1).mean(dim=0)
    entropy = torch.distributions.Categorical(logits=clean).entropy().mean()
    imbalance = (mean * (mean * len(mean)).log()).sum()
    return kl(clean.detach(), perturbed) + loss.entropy * entropy + loss.balance * imbalance


def ours_and_plain(make, model, x):
    torch.manual_seed(1)
    worst = make().perturbation(model, x)
    torch.manual_seed(1)
    return make()(model, x), plain_formulation(make(), model, x, worst)


def gradients(value, model, *more):
    sources = [p for p in model.parameters() if p.requires_grad]
    return torch.autograd.grad(value, [*sources, *more], allow_unused=True)


def snapshot(model, x):
    modes = [module.training for module in model.modules()]
    identities = [id(tensor) for tensor in (*model.parameters(), *model.buffers())]
    tensors = [*model.state_dict().values(), *(p.grad for p in model.parameters()), x]
    return modes, identities, [None if t is None else t.tolist() for t in tensors]


@pytest.mark.parametrize("name", MODELS)
def test_value_and_gradient_equal_the_plain_formulation(make, name):
    build, shape = MODELS[name]
    model = build().double()
    x = torch.randn(12, *shape, dtype=torch.float64, requires_grad=True)
    ours, plain = ours_and_plain(make, model, x)
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(gradients(0.7 * ours, model, x), gradients(0.7 * plain, model, x))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("training", [True, False])
def test_changes_nothing(make, name, training):
    build, shape = MODELS[name]
    model = build()
    x = torch.randn(12, *shape)
    model(x.clone()).sum().backward()
    before = snapshot(model.train(training), x)
    assert make()(model, x).isfinite()
    assert snapshot(model, x) == before


@pytest.mark.parametrize("failing_pass", [1, 2])
def test_changes_nothing_when_the_model_raises(make, failing_pass):
    model = small_mlp(norm=True, dropout=0.5)
    x = torch.randn(12, 5)
    passes = []
    model[3].eval()

    def fail(*_):
        passes.append(1)
        if len(passes) == failing_pass:
            raise ZeroDivisionError

    model[-1].register_forward_hook(fail)
    before = snapshot(model, x)
    with pytest.raises(ZeroDivisionError):
        make()(model, x)
    assert snapshot(model, x) == before


def test_before_or_after_the_supervised_loss(make):
    model = small_mlp(norm=True)
    x = torch.randn(12, 5)
    y = torch.randint(3, (12,))
    torch.manual_seed(1)
    first = gradients(make()(model, x) + F.cross_entropy(model(x), y), model)
    torch.manual_seed(1)
    second = gradients(F.cross_entropy(model(x), y) + make()(model, x), model)
    torch.testing.assert_close(first, second)


def test_grad_scaler_and_accumulation(make):
    model = small_mlp()
    scaler = torch.amp.GradScaler("cpu", init_scale=1024)
    optimizer = torch.optim.SGD(model.parameters())
    expected = 0
    for x in torch.randn(3, 12, 5):
        ours, plain = ours_and_plain(make, model, x)
        scaler.scale(ours / 3).backward()
        expected = expected + plain / 3
    scaler.unscale_(optimizer)
    torch.testing.assert_close(
        tuple(p.grad for p in model.parameters()), gradients(expected, model)
    )


def test_sizes_are_as_stated(make):
    model = small_mlp(sizes=(5, 10, 10, 3)).double()
    loss = make()
    worst = loss.perturbation(model, torch.randn(12, 5, dtype=torch.float64))
    order = math.inf if getattr(loss, "norm", "") == "linf" else 2
    assert worst.inputs.norm(order, dim=1).tolist() == pytest.approx([0.5] * 12)
    if getattr(loss, "weight_epsilon", 0):
        worst.weights["4.weight"] /= getattr(loss.search, "LAST_LAYER_SHARE", 1)
        joint = torch.cat([step.flatten() for step in worst.weights.values()])
        assert joint.norm().item() == pytest.approx(0.2)
        assert worst.keep["2.weight"].flatten().sort().values.tolist() == [0] * 29 + [1] * 71


@pytest.mark.parametrize("gain", [0, 50, 1e4], ids=["uniform", "confident", "saturated"])
@pytest.mark.parametrize("precision", ["float32", "autocast", "bfloat16"])
def test_stays_finite(make, gain, precision):
    model = small_mlp(norm=True, dropout=0.2)
    x = torch.randn(12, 5)
    model[-1].load_state_dict({k: gain * v for k, v in model[-1].state_dict().items()})
    if precision == "bfloat16":
        model = model.bfloat16()
        x = x.bfloat16()
    with torch.autocast("cpu", enabled=precision == "autocast"):
        value = make()(model, x)
    assert value.dtype == torch.float32
    assert all(part.isfinite().all() for part in (value, *gradients(value, model)))


def test_float16_gradients_do_not_underflow(make):
    # Without a scale of its own, the first layer's gradient here would round to zero.
    model = small_mlp()
    x = torch.randn(4096, 5)
    model[2].weight.data *= 0.02
    with torch.autocast("cpu", torch.float16):
        torch.manual_seed(1)
        worst = make().perturbation(model, x)
        torch.manual_seed(1)
        ours = make()(model, x)
        plain = plain_formulation(make(), model, x, worst)
    actual = gradients(2**14 * ours, model)[0].flatten()
    expected = gradients(2**14 * plain, model)[0].flatten()
    assert F.cosine_similarity(actual, expected, dim=0) > 0.95


def test_checkpointed_blocks_see_the_perturbed_weights(make):
    class Checkpointed(nn.Sequential):
        def forward(self, x):
            return checkpoint(super().forward, x, use_reentrant=False)

    plain = small_mlp(norm=True)
    x = torch.randn(12, 5)
    checkpointed = Checkpointed(*copy.deepcopy(plain))
    torch.manual_seed(1)
    expected = gradients(make()(plain, x), plain)
    torch.manual_seed(1)
    actual = gradients(make()(checkpointed, x), checkpointed)
    torch.testing.assert_close(actual, expected)
    assert checkpointed[1].num_batches_tracked == 0


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_can_be_evaluated_without_gradients(make, mode):
    model = small_mlp()
    x = torch.randn(12, 5)
    expected, _ = ours_and_plain(make, model, x)
    with mode():
        torch.manual_seed(1)
        value = make()(model, x.clone())
    assert not value.requires_grad
    assert value.item() == pytest.approx(expected.item())

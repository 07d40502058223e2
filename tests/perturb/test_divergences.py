import pytest
import torch
from helpers import small_mlp
from hypothesis import given, strategies as st
from torch import distributions, nn

from wcp import KL, AdversarialLoss, VATLoss, WCPLoss
from wcp.perturb import Bernoulli, SquaredError


def outputs(seed):
    return 3 * torch.randn(2, 5, 4, generator=torch.Generator().manual_seed(seed)).double()


@pytest.mark.parametrize(
    ("divergence", "family"),
    [(KL(), distributions.Categorical), (Bernoulli(), distributions.Bernoulli)],
)
@given(seed=st.integers(0, 999))
def test_values_match_torch_distributions(divergence, family, seed):
    clean, perturbed = outputs(seed)
    p = family(logits=clean.requires_grad_())
    q = family(logits=perturbed)
    torch.testing.assert_close(divergence(clean, perturbed), distributions.kl_divergence(p, q))
    ours = divergence.entropy(clean)
    theirs = p.entropy()
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(
        torch.autograd.grad(ours.sum(), clean), torch.autograd.grad(theirs.sum(), clean)
    )


@pytest.mark.parametrize("divergence", [KL(), Bernoulli(), SquaredError()])
@given(seed=st.integers(0, 999))
def test_curvature_is_the_hessian_product(divergence, seed):
    clean, change = outputs(seed)
    _, expected = torch.autograd.functional.vhp(lambda z: divergence(clean, z).sum(), clean, change)
    torch.testing.assert_close(divergence.curvature(clean, change), expected)


@pytest.mark.parametrize(
    ("model", "shape", "class_dim"),
    [
        (nn.Conv2d(2, 3, 1), (4, 2, 5, 5), 1),
        (nn.Conv1d(2, 3, 1), (4, 2, 5), 1),
        (nn.Linear(2, 3), (4, 5, 2), 2),
    ],
)
def test_classes_are_found_per_pixel_and_per_token(model, shape, class_dim):
    x = torch.randn(shape)
    loss = VATLoss(1.0)
    step = loss.perturbation(model, x).inputs
    p = distributions.Categorical(logits=model(x).movedim(class_dim, -1))
    q = distributions.Categorical(logits=model(x + step).movedim(class_dim, -1))
    torch.testing.assert_close(loss(model, x), distributions.kl_divergence(p, q).mean())


def test_an_unclear_class_axis_is_asked_for():
    model = nn.Linear(3, 3)
    x = torch.randn(4, 5, 3)
    with pytest.raises(ValueError, match="class_dim"):
        VATLoss()(model, x)
    assert VATLoss(divergence=KL(class_dim=2))(model, x) > 0


def test_a_single_logit_is_not_taken_for_a_softmax():
    with pytest.raises(ValueError, match="bernoulli"):
        VATLoss()(nn.Linear(3, 1), torch.randn(4, 3))


def test_regression_on_a_line_has_a_closed_form():
    model = nn.Linear(3, 1)
    x = torch.randn(6, 3)
    torch.testing.assert_close(
        VATLoss(0.5, divergence="squared")(model, x), (0.5 * model.weight.norm()) ** 2
    )


@pytest.mark.parametrize("divergence", ["bernoulli", "squared"])
@pytest.mark.parametrize("search", ["shared", "power"])
def test_other_outputs_train(divergence, search):
    model = small_mlp()
    x = torch.randn(9, 5)
    y = torch.rand(9, 3).round()
    supervised = AdversarialLoss(divergence=divergence)(model, x, y)
    (supervised + WCPLoss(divergence=divergence, search=search)(model, x)).backward()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in model.parameters())


@pytest.mark.parametrize("search", ["shared", "power"])
def test_a_class_ruled_out_with_minus_infinity(search):
    model = small_mlp()
    model.register_forward_hook(lambda _, __, z: z.masked_fill(torch.arange(3) == 0, -torch.inf))
    value = WCPLoss(search=search)(model, torch.randn(9, 5))
    value.backward()
    assert value > 0
    assert all(p.grad.isfinite().all() for p in model.parameters())

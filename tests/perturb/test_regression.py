import pytest
import torch
from helpers import small_mlp

from wcp import VATLoss, WCPLoss
from wcp.perturb.bends import BEND_WEIGHT


@pytest.mark.parametrize("make", [VATLoss, WCPLoss])
def test_the_default_is_the_second_difference_with_its_whole_gradient(make):
    model = small_mlp(sizes=(5, 8, 2)).double()
    x = torch.randn(16, 5).double()
    loss = make(divergence="squared")
    torch.manual_seed(1)
    step = loss.perturbation(model, x).inputs
    torch.manual_seed(1)
    actual = loss(model, x)
    expected = BEND_WEIGHT * (model(x) - (model(x + step) + model(x - step)) / 2).square().mean()
    torch.testing.assert_close(actual, expected)
    weights = list(model.parameters())
    torch.testing.assert_close(
        torch.autograd.grad(actual, weights), torch.autograd.grad(expected, weights)
    )


def test_a_slope_costs_nothing_even_under_dropout_unless_a_radius_is_named():
    model = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(5, 1))
    x = torch.randn(16, 5)
    assert VATLoss(divergence="squared")(model, x) < 1e-10
    assert VATLoss(1.0, divergence="squared")(model, x) > 0.01

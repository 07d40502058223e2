import pytest
import torch

from wcp.fitting.evidence import Evidence
from wcp.fitting.held_out import HeldOut
from wcp.targets.classes import Classes


@pytest.mark.parametrize(
    ("errors", "used", "words"),
    [
        ((None, None, None), True, "No label could be held out"),
        ((0.1, None, None), True, "10.0% error on 40 held-out labels; it was not compared"),
        ((0.1, 0.3, 0.05), True, "The unlabeled data helped: "),
        ((0.1, 0.3, 0.05), False, "The network helped: "),
        ((0.3, 0.1, 0.05), True, "The unlabeled data did not help: "),
        ((0.1, 0.3, 0.11), True, "too close to tell"),
        ((0.3, 0.1, 0.11), True, "a gain of -20.0 ± 22.0 points"),
    ],
)
def test_the_verdict(errors, used, words):
    assert words in Evidence(40, *errors, 1.0, [0.5, 0.5], used).verdict()


@pytest.mark.parametrize(
    ("share", "words"), [(1, "Kept the network"), (0, "Kept the labels-only"), (0.4, "with 40%")]
)
def test_the_decision(share, words):
    assert words in Evidence(40, 0.1, 0.1, 0.1, share, [0.5, 0.5]).decision()


def test_errors_are_weighted_to_the_pools_mix():
    labels, mixes = torch.tensor([0, 0, 1, 1]), torch.tensor([[0.5, 0.5], [0.9, 0.1]])
    held_out = HeldOut(Classes(None, [0, 1]), torch.arange(4), labels, *mixes, {})
    network, rival = 9 * torch.eye(2)[torch.tensor([[0, 0, 1, 0], [1, 0, 1, 1]])]
    assert (held_out.error(network), held_out.error(rival)) == pytest.approx((0.05, 0.45))
    assert held_out.gain(network, rival)[0] == pytest.approx(0.4)

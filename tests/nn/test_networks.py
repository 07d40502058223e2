import copy

import pytest
import torch
from hypothesis import given, strategies as st

from wcp.encoders import EncoderName, load_encoder
from wcp.geometry import Projection, nearest_neighbours
from wcp.nn.committee import Committee
from wcp.reproduce.networks import cnn13


def test_cnn13_has_the_papers_size_and_norm():
    model = cnn13(3, 10)
    weights = torch.cat([w.flatten() for w in model.parameters() if w.ndim > 1])
    assert len(weights) == 3_117_696
    assert weights.double().norm().item() == pytest.approx(45.4, abs=0.3)
    assert model(torch.randn(2, 3, 32, 32)).shape == (2, 10)


def test_committee_members_learn_apart():
    committee = Committee(members=3, inputs=4, hidden=(8,), classes=2)
    rows = torch.randn(5, 4)
    logits = committee(rows.repeat(3, 1))
    torch.testing.assert_close(logits.view(3, 5, 2), committee.votes(rows))
    torch.testing.assert_close(logits[5:10], committee.member(1, rows))
    logits[:5].square().sum().backward()
    assert [bool(member.any()) for member in committee.weights[0].grad] == [True, False, False]


@given(st.integers(2, 400), st.integers(1, 9), st.integers(0, 99))
def test_neighbours_are_exact(rows, count, seed):
    points = torch.randn(rows, 3, generator=torch.Generator().manual_seed(seed))
    expected = (points[:, None] - points).square().sum(2).sort().values[:, 1 : count + 1]
    _, distances = nearest_neighbours(points, count)
    torch.testing.assert_close(distances.sort().values, expected, atol=1e-4, rtol=0)


def test_wide_correlated_data_is_reduced_and_independent_data_is_not():
    assert Projection.fit(torch.randn(2000, 10) @ torch.randn(10, 200)).matrix.shape == (200, 64)
    assert Projection.fit(torch.randn(2000, 200)).matrix.shape[1] > 150


def test_a_text_encoder_in_training_masks_its_padding_alike(text_encoder):
    encoder = copy.deepcopy(load_encoder(EncoderName.resolve(text_encoder)))
    tokens = encoder.tokenize(["it was good good good", "bad"]).long()
    expected = encoder(tokens)
    encoder.training = True  # Its dropout stays off.
    torch.testing.assert_close(encoder(tokens), expected)

import numpy as np
from hypothesis import given, strategies as st
from scipy.stats import chisquare

from wcp.ensemble import HashOrder


def fingerprints(rows, seed=0):
    return np.random.default_rng(seed).integers(2**63, size=rows, dtype=np.uint64)


@given(st.integers(0, 999), st.integers(5, 40))
def test_drawn_labels_are_recognised_after_sorting_and_others_are_not(seed, count):
    rng = np.random.default_rng(seed)
    prints = fingerprints(2000, seed)
    labeled = rng.random(2000) < 0.03
    assert not HashOrder(prints).drawn(labeled).any()
    drawn = HashOrder(prints).draw_distinct(~labeled)[:count]
    labeled[drawn] = True
    order = rng.permutation(2000)
    recognised = order[HashOrder(prints[order]).drawn(labeled[order])]
    assert set(drawn) <= set(recognised)
    assert len(recognised) <= count + 6  # Some other labels happen to lie among them.


def test_every_row_is_as_likely_to_be_drawn_even_a_copy():
    counts = np.zeros(20)
    for seed in range(400):
        prints = fingerprints(11, seed).repeat([10] + [1] * 10)
        counts[HashOrder(prints).draw(np.ones(20, bool))[:5]] += 1
    assert chisquare(counts).pvalue > 0.01

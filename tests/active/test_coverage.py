import torch
from hypothesis import given, strategies as st

from wcp.active.coverage import greedy_cover, pick_covering, uncertainty_weights


@given(st.integers(1, 150), st.integers(1, 12), st.integers(0, 99))
def test_lazy_picks_are_those_of_plain_greed(rows, columns, seed):
    torch.manual_seed(seed)
    coverage_gain = torch.randint(9, (rows, columns)).float()
    weights = torch.randint(4, (columns,)).float()
    expected = []

    def coverage_with(row):
        return coverage_gain[[*expected, row]].amax(dim=0) @ weights

    for _ in range(min(rows, 15)):
        others = (row for row in range(rows) if row not in expected)
        expected.append(max(others, key=coverage_with))
    assert greedy_cover(coverage_gain, weights, len(expected)) == expected


def test_picks_go_to_the_centres_of_clusters_that_lack_a_label():
    points = torch.tensor([-11.0, -10, -9, -1, 0, 1, 9, 10, 11])[:, None]
    labeled = torch.zeros(1, 1)
    weights = uncertainty_weights(torch.tensor([4.0, 5, 3, 0, 1, 2, 7, 8, 6]), focus=1)
    assert pick_covering(points, labeled, weights, count=2) == [7, 1]
    assert pick_covering(points[:0], labeled[:0], weights[:0], count=0) == []

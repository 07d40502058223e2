import torch
from hypothesis import given, strategies as st

from wcp.active.selection import greedy_cover


@given(st.integers(1, 150), st.integers(1, 12), st.integers(0, 99))
def test_lazy_picks_are_those_of_plain_greed(rows, columns, seed):
    torch.manual_seed(seed)
    coverage_gain, need = (
        torch.randint(9, (rows, columns)).float(),
        torch.randint(4, (columns,)).float(),
    )
    expected = []
    for _ in range(min(rows, 15)):
        others = (row for row in range(rows) if row not in expected)
        expected.append(max(others, key=lambda row: coverage_gain[[*expected, row]].amax(0) @ need))
    assert greedy_cover(coverage_gain, need, len(expected)) == expected

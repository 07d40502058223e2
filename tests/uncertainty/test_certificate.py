import numpy as np
import pytest
from scipy.stats import binomtest

from wcp import InputError
from wcp.uncertainty.certificate import certificate


def audit(rows, wrong=(), novel=(), precision=0.95):
    places = np.arange(rows)
    marks = np.isin(places, wrong), np.isin(places, novel)
    return certificate(1 - places / (2 * rows + 1), *marks, precision)


@pytest.mark.parametrize("precision", [0.8, 0.95, 0.99])
def test_a_flawless_audit_needs_as_many_rows_as_the_binomial_test(precision):
    tests = (binomtest(0, n, 1 - precision, "less").pvalue for n in range(1, 300))
    needed = 1 + next(n for n, p in enumerate(tests) if p <= 0.1)
    assert audit(needed, precision=precision).threshold < 0.6
    for rows in (0, 3, needed - 1):
        assert audit(rows, precision=precision)[::2] == (np.inf, needed - rows)


RISKS = {
    "rising": lambda u: 0.25 * u**2,
    "just too high": lambda u: np.full_like(u, 0.0505),
    "a cliff": lambda u: np.where(u < 0.5, 0.01, 0.6),
    "worst when surest": lambda u: np.where(u < 0.1, 0.2, 0.03),
}


@pytest.mark.parametrize("shape", RISKS)
@pytest.mark.parametrize("rows", [60, 300])
def test_the_promise_is_kept_nine_times_in_ten(shape, rows):
    rng, grid, broken = np.random.default_rng(0), np.linspace(0, 1, 2001), 0
    for _ in range(150):
        doubt = rng.random(rows)
        wrong = rng.random(rows) < RISKS[shape](doubt)
        found = certificate(1 - doubt, wrong, np.zeros(rows, bool), 0.95)
        accepted = grid[1 - grid >= found.threshold]
        broken += len(accepted) and RISKS[shape](accepted).mean() > 0.05
    assert broken <= 19  # 15 on average at the very edge


def test_one_early_mistake_does_not_end_a_large_audit():
    assert audit(300, wrong=[0]).threshold < 0.51
    small = audit(60, wrong=[0])
    assert small.threshold == np.inf
    assert "needs about" in small.shortfall(0.95)
    assert "fall short" in audit(60, wrong=range(0, 60, 3)).shortfall(0.95)


def test_novel_rows_count_only_against_the_promise():
    assert audit(46, novel=[3]).threshold < 1
    assert audit(45, novel=[3]).threshold == np.inf
    assert audit(46, wrong=[3], novel=[3]).threshold == np.inf


def test_rows_of_equal_confidence_stand_or_fall_together():
    wrong = np.arange(100) >= 80
    assert certificate(np.ones(100), wrong, wrong & False, 0.95).threshold == np.inf


def test_a_percentage_is_no_precision():
    with pytest.raises(InputError, match="between 0 and 1"):
        audit(50, precision=95)

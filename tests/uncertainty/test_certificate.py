import numpy as np
import pytest
from scipy.stats import binomtest

from wcp import InputError
from wcp.uncertainty.certificate import Certificate, certificate

# Each gives the probability of a mistake from a row's uncertainty, which is between 0 and 1.
ERROR_RATES = {
    "rising": lambda uncertainty: 0.25 * uncertainty**2,
    "just too high": lambda uncertainty: np.full_like(uncertainty, 0.0505),
    "a cliff": lambda uncertainty: np.where(uncertainty < 0.5, 0.01, 0.6),
    "worst when surest": lambda uncertainty: np.where(uncertainty < 0.1, 0.2, 0.03),
}


def audit(rows, wrong=(), novel=(), precision=0.95):
    """Certify rows whose confidence falls from 1 to just over a half."""
    indices = np.arange(rows)
    return certificate(
        confidence=1 - indices / (2 * rows + 1),
        wrong=np.isin(indices, wrong),
        novel=np.isin(indices, novel),
        precision=precision,
    )


@pytest.mark.parametrize("precision", [0.8, 0.95, 0.99])
def test_a_flawless_audit_needs_as_many_rows_as_the_binomial_test(precision):
    needed = 1
    while binomtest(0, needed, 1 - precision, alternative="less").pvalue > 0.1:
        needed += 1
    assert audit(needed, precision=precision).threshold < 0.6
    for rows in (0, 3, needed - 1):
        assert audit(rows, precision=precision) == Certificate(np.inf, rows, missing=needed - rows)


@pytest.mark.parametrize("error_rate", ERROR_RATES.values(), ids=ERROR_RATES)
@pytest.mark.parametrize("rows", [60, 300])
def test_the_promise_is_kept_nine_times_in_ten(error_rate, rows):
    rng = np.random.default_rng(0)
    population = np.linspace(0, 1, 2001)
    broken = 0
    for _ in range(150):
        uncertainty = rng.random(rows)
        wrong = rng.random(rows) < error_rate(uncertainty)
        promise = certificate(1 - uncertainty, wrong, novel=np.zeros(rows, bool), precision=0.95)
        accepted = population[1 - population >= promise.threshold]
        if len(accepted) and error_rate(accepted).mean() > 0.05:
            broken += 1
    assert broken <= 19  # At the very edge it is 15 on average.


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
    promise = certificate(np.ones(100), wrong, novel=np.zeros(100, bool), precision=0.95)
    assert promise.threshold == np.inf


def test_a_percentage_is_no_precision():
    with pytest.raises(InputError, match="between 0 and 1"):
        audit(50, precision=95)

import pytest
import torch
from sklearn.datasets import load_digits

from wcp.ensemble.near_duplicates import near_duplicates
from wcp.ensemble.overlap import measure_overlap

DIGITS, CLASSES = (torch.tensor(part).float() for part in load_digits(return_X_y=True))


def compared(check, labels, pool):
    rows = torch.cat([labels, pool])
    labeled, unlabeled = torch.arange(len(rows)).split([len(labels), len(pool)])
    return check(lambda indices: rows[indices], labeled, unlabeled)


@pytest.fixture
def digits():
    return DIGITS[torch.randperm(len(DIGITS))].split([50, 1747])


def test_a_fair_pool_is_kept_whatever_its_class_mix(digits):
    labels, pool = digits
    for unlabeled in (pool, DIGITS[CLASSES < 2], pool[:1], pool[:3].repeat(300, 1)):
        outliers, covered = compared(measure_overlap, labels, unlabeled)
        assert (len(outliers), covered) == (0, 1)


@pytest.mark.parametrize(
    "change",
    [
        lambda pool: pool + 4,
        lambda pool: 16 * torch.rand_like(pool),
        lambda pool: pool.gather(0, torch.rand_like(pool).argsort(0)),
    ],
    ids=["brighter", "noise", "each column shuffled"],
)
def test_another_pool_is_left_out(digits, change):
    outliers, covered = compared(measure_overlap, digits[0], change(digits[1]))
    assert (len(outliers), covered) == (1747, 0)


def test_of_a_mixed_pool_only_the_outliers_are_left_out(digits):
    labels, pool = digits
    pool[1::2] += 12
    outliers, covered = compared(measure_overlap, labels, pool)
    assert outliers.tolist() == list(range(51, 1797, 2))
    assert covered == pytest.approx(0.5, abs=0.01)


def test_labels_from_one_corner_speak_for_that_corner():
    outliers, covered = compared(measure_overlap, DIGITS[CLASSES < 3][::10], DIGITS[1::2])
    assert len(outliers) == 0
    assert covered == pytest.approx(0.3, abs=0.15)


@pytest.mark.parametrize("rows", [0, 1000])
def test_near_copies_are_grouped_and_other_labels_are_not(digits, rows):
    labels, pool = digits
    assert compared(near_duplicates, labels, pool[:rows]).tolist() == list(range(50))
    repeated = labels.repeat(5, 1) + 0.1 * torch.randn(250, 64)
    assert compared(near_duplicates, repeated, pool[:rows]).tolist() == list(range(50)) * 5


def test_copies_are_not_grouped_where_the_pool_has_them_too():
    labels, pool = torch.randint(2, (1100, 3)).float().split([100, 1000])
    assert compared(near_duplicates, labels, pool).tolist() == list(range(100))

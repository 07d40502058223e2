import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

from wcp import InputError
from wcp.io.labels import question_marks
from wcp.targets.classes import Classes, draw_labels


def encoded(labels, mark=None):
    labels = np.array(labels, dtype=object)
    target = Classes.fit(labels, mark)
    return target.classes.tolist(), target.encode(labels, mark).tolist()


def test_no_class_is_lost():
    assert encoded(["NA", "None", "0", "-1", "", " ", None, np.nan]) == (
        ["-1", "0", "NA", "None"],
        [2, 3, 1, 0, -1, -1, -1, -1],
    )
    assert encoded([0, -1, 1], mark=-1) == ([0, 1], [0, -1, 1])
    assert encoded(["a", "A"])[0] == ["A", "a"]


def test_no_class_is_invented(caplog):
    assert encoded(["Cat", "cat", "cat ", "cat", "1", "1.0"]) == (["1", "cat"], [1, 1, 1, 1, 0, 0])
    assert "as one class" in caplog.text


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ([None], "No row has a label"),
        ([1, -1], "unlabeled=None"),
        ([0.5, 1.7], "continuous"),
        (range(1001), "limit"),
    ],
)
def test_unusable_labels(labels, cause):
    with pytest.raises(InputError, match=cause):
        encoded(list(labels), mark=-1)


def test_a_likely_mark_in_a_file_is_questioned(caplog):
    with pytest.raises(InputError, match=r"--unlabeled=\?"):
        question_marks(pd.Series(["?"] * 18 + ["a", "b"]))
    question_marks(pd.Series(["-1", "1"] * 10))
    assert "Taking '-1' (10 rows) as a class" in caplog.text


@given(
    st.lists(st.integers(20, 200), min_size=2, max_size=5), st.integers(5, 40), st.integers(0, 99)
)
def test_draws_are_balanced_or_proportional(sizes, count, seed):
    codes = np.repeat(np.arange(len(sizes)), sizes)
    equal, proportional = (
        np.bincount(codes[draw_labels(codes, count, seed, e)]) for e in (True, False)
    )
    assert equal.sum() == proportional.sum() == count
    assert np.ptp(equal) <= 1
    assert proportional.min() >= 1
    assert np.abs(proportional - count * np.array(sizes) / len(codes)).max() < len(sizes)

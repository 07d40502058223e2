import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

from wcp import InputError
from wcp.data.parsing.labels import check_unlabeled_marks
from wcp.targets import Classes, draw_labels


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
        check_unlabeled_marks(pd.Series(["?"] * 18 + ["a", "b"]))
    check_unlabeled_marks(pd.Series(["-1", "1"] * 10))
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


def test_codes_stay_apart_and_other_spellings_still_find_their_class():
    for codes in (["008.4", "041.1", "041.10", "410", "410.0", "410.00"], ["410", "410.0"]):
        assert encoded(codes) == (codes, list(range(len(codes))))
    assert encoded(["lost_card", "lost_card", "Lost card", "x"])[0] == ["lost_card", "x"]
    assert Classes(None, np.array([1, 2])).encode(["2.0", "1", "-1.0"], -1).tolist() == [1, 0, -1]


def test_a_dash_for_most_labels_is_questioned():
    labels = ["-"] * 18 + ["A", "B"]
    with pytest.raises(InputError, match="--unlabeled=-"):
        check_unlabeled_marks(pd.Series(labels))
    with pytest.raises(InputError, match="unlabeled='-'"):
        encoded(labels, mark=-1)
    assert (encoded(labels, mark="-")[0], encoded(labels)[0]) == (["A", "B"], ["-", "A", "B"])


@pytest.mark.parametrize(
    ("lone", "named"),
    [("card_arival", True), ("dgo", True), ("dogs", True), ("owl", False), ("class 12", False)],
)
def test_a_near_spelling_of_a_class_is_named(caplog, lone, named):
    encoded(["card_arrival", "dog", "class 1"] * 2 + [lone])
    assert (repr(lone) in caplog.text) == named

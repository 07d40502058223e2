"""Real files as people pass them around. Skipped where the shared data is absent."""

from pathlib import Path

import pytest

import wcp
from wcp.modalities import Request, fit_modality

FOLDER = Path(__file__).parents[3] / "shared" / "data" / "as_found"
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="needs ../shared/data")


@pytest.mark.parametrize(
    ("name", "target", "rows", "numbers", "categories"),
    [
        ("Dry_Bean_Dataset.csv", "Class", 13_611, 16, 0),
        ("bank-additional.csv", "y", 4_119, 10, 10),
        ("pendigits.tes", "class", 3_498, 16, 0),
    ],
)
def test_reads_as_its_readme_says(name, target, rows, numbers, categories):
    X, y = wcp.read(FOLDER / name)
    kinds = [column.kind for column in fit_modality(Request(X)).columns]
    assert y.name == target
    assert len(X) == rows
    assert sorted(kinds) == ["category"] * categories + ["number"] * numbers


def test_a_missing_header_is_named():
    with pytest.raises(wcp.InputError, match="no header"):
        wcp.read(FOLDER / "horse-colic.csv")

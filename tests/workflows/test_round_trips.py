"""wcp's own files, edited as people edit them, come back as input."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import pets, stripes, write_shards
from PIL import Image

from wcp import InputError, Predictions, WCPClassifier, read, write_suggestions
from wcp.data.formats.class_folders import RECORD, SortRecord
from wcp.sources.merging import merge_sources
from wcp.sources.opening import open_sources
from wcp.sources.reading import read_with

TABLE, TRUTH = pets(40)


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model():
    return WCPClassifier(steps=5, random_state=0).fit(TABLE.drop(columns="label"), TABLE.label)


@pytest.fixture(scope="module")
def photo_model():
    images, truth = stripes(12)
    return WCPClassifier(steps=5, random_state=0).fit(images, np.array(["across", "down"])[truth])


@pytest.fixture
def album():
    """Make a folder with two labeled photos and six loose ones."""
    for number, image in enumerate(stripes(8)[0]):
        folder = Path("album", ("across", "down")[number] if number < 2 else "")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{number}.png")
    return Path("album")


def merged(*paths, target=None):
    return merge_sources(open_sources(paths, "train"), target)


def annotations_in(data):
    """Give the labels that the data itself did not have, by row, each with its origin."""
    rows = data.origins.notna() & (data.origins != "given")
    return {row: (data.y[row], data.origins[row]) for row in data.y.index[rows]}


def edit(path, change):
    change(pd.read_csv(path, dtype={"label": object})).to_csv(path, index=False)


def corrected(table):
    table.loc[[0, 10], "prediction"] = "fox"
    table.loc[11, "label"] = "cat"
    return table


CORRECTIONS = {0: ("fox", "corrected"), 10: ("fox", "corrected"), 11: ("cat", "corrected")}


@pytest.mark.parametrize(
    "paths", [["p.csv"], ["d.csv", "p.csv"], ["p.csv", "d.csv"], ["p.csv"] * 2]
)
def test_corrections_are_labels_and_predictions_are_not(model, paths):
    TABLE.to_csv("d.csv", index=False)
    Predictions(model, "d.csv").write("p.csv", probabilities=True)
    edit("p.csv", corrected)
    for target in (None, "prediction"):
        data = merged(*paths, target=target)
        assert list(data.X) == ["id", "weight", "sound", "born"]
        assert len(data.X) == 40
        assert annotations_in(data) == CORRECTIONS
        assert data.y.count() == 8


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", ".jsonl"])
def test_predicting_again_doubles_no_column_and_keeps_corrections(model, suffix):
    TABLE.assign(confidence="high").to_csv("d.csv", index=False)
    Predictions(model, "d.csv").write("p.csv", probabilities=True)
    edit("p.csv", corrected)
    Predictions(model, "p.csv").write(f"q{suffix}")
    (again,) = open_sources(f"q{suffix}", "test")
    own = ["given_confidence", "prediction", "confidence", "wcp_novel", "wcp_check"]
    assert list(again.file.table) == [*TABLE, *own]
    assert annotations_in(merged("d.csv", f"q{suffix}")) == CORRECTIONS
    Predictions(model, "p.csv").fill(f"filled{suffix}")
    assert annotations_in(merged(f"filled{suffix}")) == CORRECTIONS


def test_predictions_under_a_tidied_header_are_still_known(model):
    TABLE.to_csv("d.csv", index=False)
    Predictions(model, "d.csv").write("p.csv", probabilities=True)
    edit("p.csv", lambda table: corrected(table).iloc[:, ::-1])
    edit("p.csv", lambda table: table.rename(columns=lambda name: name.title().replace("_", " ")))
    for data in (merged("p.csv"), merged("d.csv", "p.csv")):
        assert data.X.shape == (40, 4)
        assert annotations_in(data) == CORRECTIONS


def test_predictions_for_other_rows_are_more_data(model):
    TABLE[:20].to_csv("d.csv", index=False)
    TABLE[20:].drop(columns="label").to_csv("new.csv", index=False)
    Predictions(model, "new.csv").write("p.csv")
    edit("p.csv", lambda table: table.assign(prediction=["fox", *table.prediction[1:]]))
    data = merged("d.csv", "p.csv")
    assert len(data.X) == 40
    assert annotations_in(data) == {20: ("fox", "corrected")}


def test_predictions_without_a_check_give_no_features_either(model, caplog):
    TABLE.to_csv("d.csv", index=False)
    Predictions(model, "d.csv").write("p.csv", probabilities=True)
    edit("p.csv", lambda table: corrected(table).drop(columns="wcp_check"))
    data = merged("d.csv", "p.csv")
    assert len(data.X) == 40
    assert data.y.count() == 7
    assert "do not show" in caplog.text
    Predictions(model, "d.csv").fill("filled.csv", probabilities=True)
    for path in ("p.csv", "filled.csv"):
        again = WCPClassifier(steps=2, safeguard=False).fit(*read(path))
        used = [column.name for column in again.run_.modality.columns]
        assert used == ["weight", "sound", "born"]
    Predictions(model, "p.csv").write("q.csv")
    own = ["prediction", "confidence", "wcp_novel", "wcp_check"]
    assert list(pd.read_csv("q.csv")) == [*TABLE, *own]


def test_no_output_is_a_shard(model):
    Path("data").mkdir()
    for name, rows in {"train": TABLE, "test": TABLE[:20], "test_more": TABLE[20:]}.items():
        rows.to_csv(f"data/{name}.csv", index=False)
    Predictions(model, "data").write("data/test_predictions.csv")
    Predictions(model, "data/test.csv").fill("data/test_filled.csv")
    write_suggestions(model, "data", "data/train_next.csv", count=2)
    assert [len(read("data", split=split)[0]) for split in ("train", "test")] == [40, 40]


def fill_in_sheet(model, table):
    table.to_csv("d.csv", index=False)
    write_suggestions(model, "d.csv", "next.csv", count=5)
    edit("next.csv", lambda sheet: sheet.assign(label="fox"))
    return sorted(pd.read_csv("next.csv").weight)


CHANGES = {
    "a new column": lambda table: table.assign(status="open")[["status", *table]],
    "an edited column": lambda table: table.assign(born="2020-01-15"),
    "a lost column": lambda table: table.drop(columns="sound"),
    "sorted, with a new header": lambda table: table[::-1].rename(columns={"id": "ID"}),
}


@pytest.mark.parametrize("change", CHANGES)
def test_annotations_follow_the_identifier(model, change):
    asked = fill_in_sheet(model, TABLE)
    edit("d.csv", CHANGES[change])
    data = merged("d.csv", "next.csv")
    assert sorted(data.X.weight[data.origins == "suggested"].astype(float)) == asked


def test_with_no_identifier_annotations_survive_a_new_column(model):
    asked = fill_in_sheet(model, TABLE.drop(columns="id"))
    edit("d.csv", CHANGES["a new column"])
    data = merged("d.csv", "next.csv")
    assert sorted(data.X.weight[data.y == "fox"].astype(float)) == asked


def test_stored_annotations_follow_the_identifier_but_not_into_another_table(model, monkeypatch):
    fill_in_sheet(model, TABLE)
    entries = read_with(open_sources(["d.csv", "next.csv"], "train"), [], None).entries
    monkeypatch.setattr(model.run_, "stored", entries)
    edit("d.csv", CHANGES["an edited column"])
    assert (Predictions(model, "d.csv").fill("filled.csv") == "fox").sum() == 5
    pets(40, seed=1)[0].to_csv("other.csv", index=False)
    assert "fox" not in set(Predictions(model, "other.csv").fill("other-filled.csv"))
    with pytest.raises(InputError, match="not in the data"):
        merged("other.csv", "next.csv")


def test_a_sheet_of_the_first_release_still_finds_its_row():
    Path("d.csv").write_text("id,kg,label\nA1,4.50,\nA2,30,dog\n")
    Path("next.csv").write_text("label,id,kg,wcp_row\ncat,A1,4.5,reda88f6df1889f06\n")
    assert read(["d.csv", "next.csv"])[1].tolist() == ["cat", "dog"]


def test_paths_resolve_wherever_the_file_was_written(photo_model, album):
    pd.DataFrame({"file": ["2.png", "3.png"], "label": None}).to_csv(album / "t.csv", index=False)
    Predictions(photo_model, album).write("far/away/p.csv")
    Predictions(photo_model, "far/away/p.csv").write("again.csv")
    Predictions(photo_model, album / "t.csv").fill("far/filled.csv")
    for path, rows in {"far/away/p.csv": 8, "again.csv": 8, "far/filled.csv": 2}.items():
        X, _ = read(path)
        assert X.shape == (rows, 1)
        assert all(Path(cell).is_file() for cell in X.iloc[:, 0])
    write_suggestions(photo_model, album, "far/next.csv", count=2)
    assert Predictions(photo_model, "far/next.csv").confidence.count() == 2
    edit("again.csv", lambda table: table.assign(prediction=["zigzag", *table.prediction[1:]]))
    data = merged(album, "again.csv")
    assert len(data.X) == 8
    assert annotations_in(data) == {0: ("zigzag", "corrected")}


def test_predictions_for_stored_images_label_the_data_that_holds_them(photo_model):
    shard = write_shards(Path("shards")) / "test-00000-of-00001.parquet"
    Predictions(photo_model, shard).write("p.csv")
    edit("p.csv", lambda table: table.assign(prediction=["zigzag", *table.prediction[1:]]))
    data = merged(shard, "p.csv")
    assert len(data.X) == 60
    assert annotations_in(data) == {0: ("zigzag", "corrected")}
    with pytest.raises(InputError, match="lacks its images"):
        read("p.csv")


def labels_by_photo(*paths):
    X, y = read(paths)
    assert len(X) == 8
    return {Path(path).stem: label for path, label in zip(X.input, y, strict=True) if label}


def test_a_corrected_sorted_folder_gives_labels_and_is_not_undone(photo_model, album):
    Predictions(photo_model, album).sort_into("sorted")
    assert labels_by_photo("sorted") == {"0": "across", "1": "down"}
    for name, folder in {"0": "down", "2": "zigzag", "3": "unlabeled"}.items():
        Path("sorted", folder).mkdir(exist_ok=True)
        next(Path("sorted").glob(f"*/{name}.png")).rename(f"sorted/{folder}/{name}.png")
    expected = {"0": "down", "1": "down", "2": "zigzag"}
    for min_confidence in (1, 0):
        assert labels_by_photo(album, "sorted") == labels_by_photo("sorted", album) == expected
        Predictions(photo_model, album, min_confidence).sort_into("sorted", overwrite=True)
        assert len(list(Path("sorted").glob("*/*"))) == 8
    assert Path("sorted/unlabeled/3.png").exists()
    shutil.move("sorted", album)
    assert labels_by_photo(album) == expected
    (album / "sorted" / RECORD).unlink()
    assert len(labels_by_photo(album / "sorted")) == 7


def test_sorting_removes_no_copy_that_it_did_not_make(photo_model, album):
    Path("sorted/down").mkdir(parents=True)
    shutil.copy(album / "across/0.png", "sorted/down")
    Predictions(photo_model, album).sort_into("sorted", overwrite=True)
    assert list(Path("sorted").glob("*/0.png")) == [Path("sorted/down/0.png")]


def test_one_photo_in_two_folders_is_one_photo(album, caplog):
    shutil.copy(album / "2.png", album / "down/copy.png")
    shutil.copy(album / "across/0.png", album / "down")
    assert labels_by_photo(album) == {"1": "down", "2": "down"}
    assert "under two classes" in caplog.text


NAMES = ["N/A", "unlabeled", "CON", "nul.txt", "etc.", ".net", "~$x", "5%2F", "train", "a", "A"]


def test_class_names_survive_folders_on_any_system():
    record = SortRecord()
    folders = [record.folder_for(name) for name in [*NAMES, "é" * 300]]
    assert folders[:5] == ["N%2FA", "%75nlabeled", "%43ON", "%6Eul.txt", "etc%2E"]
    assert len({folder.lower() for folder in folders}) == len(folders)
    for folder, pixels in zip(folders, stripes(len(folders))[0], strict=True):
        Path("sorted", folder).mkdir(parents=True)
        Image.fromarray(pixels).save(Path("sorted", folder, "photo.png"))
    assert set(NAMES[:-1]) < set(read("sorted")[1])
    record.write(Path("sorted"))
    assert set(read("sorted")[1]) == {*NAMES, "é" * 300}


def test_sorting_again_reads_each_photo_a_fixed_number_of_times(photo_model, album, monkeypatch):
    predictions = Predictions(photo_model, album)
    predictions.sort_into("sorted")
    read_files = []

    def digest(path):
        read_files.append(path)
        return path.read_bytes()[-24:]

    monkeypatch.setattr("wcp.data.formats.class_folders.digest", digest)
    predictions.sort_into("sorted")
    assert len(read_files) == 16

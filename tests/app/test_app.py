"""The server of `wcp label`, without a browser and with the learners driven by hand."""

import io
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
from helpers import houses, pets, tagged
from PIL import Image

from wcp import InputError, load, read
from wcp.annotations.store import Entry, LabelStore
from wcp.app.annotations import Annotations
from wcp.app.server import listening, make_app
from wcp.app.session import Session
from wcp.data.parsing.labels import Origin
from wcp.modalities import Request
from wcp.sources.merging import merge_sources
from wcp.sources.opening import open_sources


@pytest.fixture
def opened(wcp):
    def open_app(data, task="classes", target=None, encoder=None):
        def train():
            options = ["--encoder", encoder] * bool(encoder)
            wcp("train", data, "--out", "run", "--overwrite", "--steps", 20, *options)
            return load("run")

        (source,) = open_sources(data, "train")
        annotations = Annotations(
            merge_sources([source], target, need_target=False), Path("run"), task, {}
        )
        trainings = SimpleNamespace(train=train)
        session = Session(
            annotations, Request(annotations.X, encoder=encoder), trainings, torch.device("cpu")
        )
        session.sample(500)
        session.think()
        app, address = make_app(session, source, Path("run"), 8000)

        def ask(path, status=200, headers=None, **body):
            method = "POST" if body else "GET"
            reply = app.test_client().open(
                address + path, method=method, json=body or None, headers=headers
            )
            assert reply.status_code == status, reply.data
            return reply.json if reply.is_json else reply.data

        def label(count, truth):
            items = []
            for _ in range(count):
                items.append(ask("now")["item"])
                ask("answer", rows=[items[-1]["row"]], label=truth[items[-1]["row"]], asked=True)
                session.think()
            return items

        return SimpleNamespace(
            ask=ask, label=label, session=session, annotations=annotations, app=app
        )

    return open_app


@pytest.fixture
def pile(tmp_path):
    table, truth = pets(400)
    table.drop(columns="label").to_csv(tmp_path / "pile.csv", index=False)
    return tmp_path / "pile.csv", truth.tolist()


def test_from_no_label_to_a_promise_and_a_filled_table(opened, pile, wcp):
    (data, truth), before = pile, pile[0].read_bytes()
    page = opened(data)
    items = page.label(44, truth)
    assert [bool(item["offers"]) for item in items[4:12]] == [True, True, True, False] * 2
    assert page.ask("finish", out="early.csv", unchecked=False)["done"].count("0 accepted")
    page.ask("precision", precision=0.8)
    items = page.label(48, truth)
    audited = [
        item for item in items if page.annotations.entries[item["row"]].origin == Origin.AUDITED
    ]
    assert len(audited) >= 12
    assert not any(item["offers"] or item["guess"] for item in audited)

    found = page.ask("finish", out="filled.csv", unchecked=False)
    assert "At least 80%" in found["done"]
    assert "Estimated error" in found["state"]["verdict"]
    assert len(load("run").held_out_) == 92 - len(audited)
    filled = pd.read_csv("filled.csv")
    assert (filled.wcp_status == "given").sum() == 92
    assert (filled.wcp_status == "accepted").sum() > 200
    assert (filled.label.isna() == (filled.wcp_status == "undecided")).all()
    assert (filled.label == truth)[filled.label.notna()].all()
    assert data.read_bytes() == before
    for taken in ("filled.csv", str(data), "run/labels.sqlite"):
        page.ask("finish", 400, out=taken, unchecked=False)
    assert "At least 80%" in wcp("predict", "run", data, "--precision", 0.8, "--out", "p.csv").out
    assert "92 labeled" in wcp("train", "filled.csv", "--steps", 2, "--out", "other").err


def test_skip_undo_rename_merge_and_review(opened, pets_csv):
    page, truth = opened(pets_csv), pets()[1].tolist()
    first = page.ask("now")["item"]["row"]
    skipped = page.ask("answer", rows=[first], label=None, asked=True)
    assert (skipped["item"]["row"] != first, skipped["state"]["labels"]) == (True, 6)
    assert page.ask("undo", batch=skipped["batch"])["item"]["row"] == first
    page.ask("answer", rows=[10, 12], label="kitten", asked=False)
    assert page.ask("answer", rows=[11], label=" DOG", asked=False)["state"]["classes"] == [
        ["cat", 3],
        ["dog", 4],
        ["kitten", 2],
    ]
    page.ask("rename", old="kitten", new="cat")
    assert page.ask("rename", old="cat", new="feline")["state"]["classes"] == [
        ["dog", 4],
        ["feline", 5],
    ]
    assert page.session.fit().model.classes_.tolist() == ["dog", "feline"]
    cards = page.ask("review?name=feline")["rows"]
    assert {truth[card["row"]] for card in cards} == {"cat"}
    doubts = [card["confidence"] for card in cards if not card["label"]]
    assert doubts == sorted(doubts)
    assert page.ask("review?query=BARK")["total"] == 60
    assert page.ask("review?shown=novel")["total"] < 20
    page.ask("finish", out="f.csv", unchecked=True)
    assert set(pd.read_csv("f.csv").label.dropna()) == {"dog", "feline"}
    assert page.ask("undo", batch=None)["state"]["classes"] == [["cat", 5], ["dog", 4]]


def test_listed_classes_follow_additions_renames_and_undos(pets_csv, tmp_path):
    data, listed = merge_sources(open_sources(pets_csv, "train"), None), {"cat": "", "dog": "barks"}
    with pytest.raises(InputError, match="'dog' is not among"):
        Annotations(data, tmp_path / "run", "classes", {"cat": "", "dig": ""})
    annotations = Annotations(data, tmp_path / "run", "classes", listed)
    annotations.record({9: Origin.REVIEWED}, "bird")
    annotations.rename("dog", "hound")
    assert annotations.store.setting("classes") == {"cat": "", "hound": "barks", "bird": ""}
    annotations.undo(None)
    assert "dog" in annotations.store.setting("classes")


def test_a_wrong_label_is_offered(opened, pile):
    page, truth = opened(pile[0]), pile[1]
    page.label(40, truth)
    page.ask(
        "answer", rows=[row := min(page.annotations.labels())], label=truth[row + 1], asked=False
    )
    page.session.fit()
    assert [card["row"] for card in page.ask("review?shown=wrong")["rows"]] == [row]


def test_answers_outlive_training_and_changes_to_the_data(opened, pile, wcp):
    data, truth = pile
    rows = [item["row"] for item in opened(data).label(8, truth)]
    wcp("train", data, "--out", "run", "--steps", 5)
    wcp("suggest", "run", data, "--count", 4, "--out", "next.csv")
    sheet = pd.read_csv("next.csv")
    assert not set(sheet.id - 100) & set(rows)
    sheet.assign(label=[truth[n - 100] for n in sheet.id]).to_csv("next.csv", index=False)
    wcp("train", data, "next.csv", "--out", "run", "--overwrite", "--steps", 5)
    table = pets(450)[0].drop(columns="label")
    table[:400] = pd.read_csv(data, parse_dates=["born"])
    table.loc[rows[0], "weight"] += 0.5
    table.assign(new=1)[::-1].to_csv(data, index=False)
    assert "12 labeled" in wcp("train", data, "--out", "run", "--overwrite", "--steps", 5).err
    assert "12 labeled" in wcp("train", data, "run", "--out", "other", "--steps", 5).err
    assert opened(data).annotations.labels()[449 - rows[0]] == truth[rows[0]]
    wcp("label", data, "--out", "run", "--export", "labels.csv")
    exported = pd.read_csv("labels.csv")
    assert exported.label.tolist() == [truth[n - 100] for n in exported.id]
    assert exported.wcp_origin.value_counts().to_dict() == {"suggested": 10, "drawn": 2}


def test_a_store_does_not_get_in_the_way_of_other_data(opened, pile, pets_csv, wcp):
    data, truth = pile
    opened(data, target="kind").label(8, truth)
    assert read([data, "run"])[1].count() == 8
    assert "6 labeled" in wcp("train", pets_csv, "--out", "run", "--steps", 2).err
    typo = "--target", "lable", "--classes", "cat,dog"
    assert "Did you mean 'label'" in wcp("train", pets_csv, *typo, "--out", "two", code=1).err


def test_numbers_and_tags(opened):
    table, prices = houses(labels=0)
    table.to_csv("h.csv", index=False)
    page = opened("h.csv", "number", "price")
    page.ask("answer", 400, rows=[0], label="dear", asked=True)
    assert float(page.label(21, [f"${price:,.0f}" for price in prices])[-1]["guess"]) > 0
    page.ask("finish", out="filled.csv", unchecked=False)
    assert abs(pd.read_csv("filled.csv").price / prices - 1).mean() < 0.1

    X, _, truth = tagged()
    X.to_csv("t.csv", index=False)
    page = opened("t.csv", "tags")
    page.label(30, truth)
    page.ask("rename", old="big a", new="first")
    assert page.session.fit().model.classes_.tolist() == ["big b", "big c", "first"]
    assert all("first" in card["names"] for card in page.ask("review?name=first")["rows"])


def test_photos_are_served_and_sorted(opened, photos, image_encoder):
    page = opened(photos, encoder=image_encoder)
    assert Image.open(io.BytesIO(page.ask("photo/small/0"))).height == 80
    for path in ("photo/small/30", "photo/small/-1", "../run/labels.sqlite", "static/x"):
        page.ask(path, 404)
    page.ask("finish", out=page.ask("finish")["out"], unchecked=True)
    assert len(list(photos.with_name("photos-labeled").glob("*/*.PNG"))) == 30


def test_only_the_printed_address_is_answered(opened, pets_csv):
    page = opened(pets_csv)
    assert page.app.test_client().get("http://127.0.0.1:8000/guess/now").status_code == 403
    page.ask("now", 403, {"Host": "other.test:8000"})
    page.ask("answer", 403, {"Origin": "http://other.test"}, rows=[9], label="x", asked=True)
    for rows, label in (([-1], "x"), ([9], " "), ("9", "x"), ([9], ["x"])):
        page.ask("answer", 400, rows=rows, label=label, asked=True)
    assert page.ask("now")["state"]["labels"] == 6
    with listening(0) as first:
        assert first.getsockname()[0] == "127.0.0.1"
        with pytest.raises(InputError, match="is taken"):
            listening(first.getsockname()[1])


def test_the_store_keeps_targets_apart_and_leaves_a_strangers_file_alone(tmp_path):
    one, other = LabelStore(tmp_path, "kind"), LabelStore(tmp_path, "size")
    batch = one.add({"r1": Entry("cat", Origin.DRAWN)})
    other.add({"r1": Entry("big", Origin.DRAWN)})
    one.add({"r1": Entry("dog", Origin.CORRECTED)})
    assert (one.undo(), one.entries()["r1"].label) == (["r1"], "cat")
    assert (one.undo(batch), one.entries(), len(other.entries())) == (["r1"], {}, 1)
    (tmp_path / "labels.sqlite").write_text("mine")
    with pytest.raises(InputError, match="not wcp's"):
        LabelStore(tmp_path, "kind").add({})

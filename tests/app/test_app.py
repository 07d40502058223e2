"""The server of `wcp label`, without a browser and with the models updated by the test."""

import io
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
from helpers import houses, pets, tagged, topics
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
from wcp.workflows.train import TrainOptions, train

RUN = Path("run")


class Page:
    """A session and its server, which trains briefly and in this process."""

    def __init__(self, data, task="classes", target=None, encoder=None, listed=None):
        (source,) = open_sources(data, "train")
        merged = merge_sources([source], target, need_target=False)
        self.annotations = Annotations(merged, RUN, task, listed or {})
        options = TrainOptions(
            data=[Path(data)], out=RUN, overwrite=True, steps=20, encoder=encoder
        )
        training = SimpleNamespace(options=options, run=lambda: train(options))
        request = Request(merged.X, encoder=encoder)
        self.session = Session(self.annotations, request, training, torch.device("cpu"))
        self.session.resample(500)
        self.session.update_proxy()
        app, self.address = make_app(self.session, source, RUN, port=8000)
        self.client = app.test_client()

    def ask(self, path, status=200, headers=None, **body):
        method = "POST" if body else "GET"
        reply = self.client.open(
            self.address + path, method=method, json=body or None, headers=headers
        )
        assert reply.status_code == status, reply.data
        return reply.json if reply.is_json else reply.data

    def label(self, count, truth):
        """Answer so many questions, and give them."""
        items = []
        for _ in range(count):
            item = self.ask("now")["item"]
            self.ask("answer", rows=[item["row"]], label=truth[item["row"]], asked=True)
            self.session.update_proxy()
            items.append(item)
        return items


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def pile(tmp_path):
    """Give a table with no column of labels, and the truth."""
    table, truth = pets(400)
    table.drop(columns="label").to_csv(tmp_path / "pile.csv", index=False)
    return tmp_path / "pile.csv", truth.tolist()


def class_counts(reply):
    return dict(reply["state"]["classes"])


def test_from_no_label_to_a_promise_and_a_filled_table(pile, wcp):
    data, truth = pile
    original = data.read_bytes()
    page = Page(data)
    items = page.label(44, truth)
    assert [bool(item["offers"]) for item in items[4:12]] == [True, True, True, False] * 2
    assert not page.ask("finish")["promised"]
    early = page.ask("finish", out="early.csv", unchecked=False)
    assert "44 given, 0 accepted, 356 undecided" in early["done"]
    assert pd.read_csv("early.csv").label.count() == 44

    page.ask("precision", precision=0.8)
    items = page.label(48, truth)
    entries = page.annotations.entries
    audited = [item for item in items if entries[item["row"]].origin == Origin.AUDITED]
    assert len(audited) >= 12
    assert not any(item["offers"] or item["guess"] for item in audited)

    reply = page.ask("finish", out="filled.csv", unchecked=False)
    assert "At least 80%" in reply["done"]
    assert "Estimated error" in reply["state"]["verdict"]
    assert len(load(RUN).held_out_) == 92 - len(audited)
    filled = pd.read_csv("filled.csv")
    assert (filled.wcp_status == "given").sum() == 92
    assert (filled.wcp_status == "accepted").sum() > 200
    assert (filled.label.isna() == (filled.wcp_status == "undecided")).all()
    assert (filled.label == truth)[filled.label.notna()].all()
    assert data.read_bytes() == original
    for taken in ("filled.csv", str(data), "run/labels.sqlite"):
        page.ask("finish", status=400, out=taken, unchecked=False)
    assert "At least 80%" in wcp("predict", RUN, data, "--precision", 0.8, "--out", "p.csv").out
    assert "92 labeled" in wcp("train", "filled.csv", "--steps", 2, "--out", "other").err


def test_skip_undo_rename_merge_and_review(pets_csv):
    _, truth = pets()
    page = Page(pets_csv)
    first = page.ask("now")["item"]["row"]
    skipped = page.ask("answer", rows=[first], label=None, asked=True)
    assert skipped["item"]["row"] != first
    assert skipped["state"]["labels"] == 6
    assert page.ask("undo", batch=skipped["batch"])["item"]["row"] == first

    page.ask("answer", rows=[10, 12], label="kitten", asked=False)
    respelled = page.ask("answer", rows=[11], label=" DOG", asked=False)
    assert class_counts(respelled) == {"cat": 3, "dog": 4, "kitten": 2}
    page.ask("rename", old="kitten", new="cat")
    assert class_counts(page.ask("rename", old="cat", new="feline")) == {"dog": 4, "feline": 5}
    assert page.session.fit().model.classes_.tolist() == ["dog", "feline"]

    cards = page.ask("review?name=feline")["rows"]
    assert {truth[card["row"]] for card in cards} == {"cat"}
    confidences = [card["confidence"] for card in cards if not card["label"]]
    assert confidences == sorted(confidences)
    assert page.ask("review?query=BARK")["total"] == 60
    page.ask("finish", out="f.csv", unchecked=True)
    assert set(pd.read_csv("f.csv").label.dropna()) == {"dog", "feline"}
    assert class_counts(page.ask("undo", batch=None)) == {"cat": 5, "dog": 4}


def test_rows_that_fit_no_class_are_grouped():
    table, _ = pets(200, labels=40)
    cows = range(185, 200)
    table.loc[cows, "weight"] += 500
    table.loc[cows, "sound"] = "moo"
    table.to_csv("farm.csv", index=False)
    page = Page("farm.csv")
    page.session.fit()
    listed = {card["row"] for card in page.ask("review?shown=novel")["rows"]}
    assert len(listed & set(cows)) >= 12
    assert len(listed - set(cows)) <= 8


def test_listed_classes_follow_additions_renames_and_undos(pets_csv):
    data = merge_sources(open_sources(pets_csv, "train"), None)
    with pytest.raises(InputError, match="'dog' is not among"):
        Annotations(data, RUN, "classes", {"cat": "", "dig": ""})
    with pytest.raises(InputError, match="A number has no classes"):
        Annotations(data, RUN, "number", {"cat": "", "dog": ""})
    annotations = Annotations(data, RUN, "classes", {"cat": "", "dog": "barks"})
    annotations.record({9: Origin.REVIEWED}, "bird")
    annotations.rename("dog", "hound")
    assert annotations.store.setting("classes") == {"cat": "", "hound": "barks", "bird": ""}
    annotations.undo(None)
    assert "dog" in annotations.store.setting("classes")


def test_the_proxy_model_guesses_though_a_listed_class_has_no_label(pets_csv):
    _, truth = pets()
    page = Page(pets_csv, listed={"bird": "", "cat": "", "dog": ""})
    proxy = page.session.proxy_prediction
    assert (proxy.target.decide(proxy.predictions) == truth[proxy.rows]).all()


def test_the_proxy_model_guesses_from_the_names_alone(real_encoder):
    texts, truth = topics()
    pd.DataFrame({"text": texts}).to_csv("topics.csv", index=False)
    page = Page("topics.csv", listed=dict.fromkeys(truth, ""))
    proxy = page.session.proxy_prediction
    assert (proxy.target.decide(proxy.predictions) == truth[proxy.rows]).mean() > 0.8


def test_a_wrong_label_is_offered(pile):
    data, truth = pile
    page = Page(data)
    page.label(40, truth)
    row = min(page.annotations.training_labels())
    page.ask("answer", rows=[row], label=truth[row + 1], asked=False)
    page.session.fit()
    assert [card["row"] for card in page.ask("review?shown=wrong")["rows"]] == [row]


def test_answers_outlive_training_and_changes_to_the_data(pile, wcp):
    data, truth = pile
    rows = [item["row"] for item in Page(data).label(8, truth)]
    wcp("train", data, "--out", RUN, "--steps", 5)
    wcp("suggest", RUN, data, "--count", 4, "--out", "next.csv")
    sheet = pd.read_csv("next.csv")
    assert not set(sheet.id - 100) & set(rows)
    sheet.assign(label=[truth[row] for row in sheet.id - 100]).to_csv("next.csv", index=False)
    wcp("train", data, "next.csv", "--out", RUN, "--overwrite", "--steps", 5)

    # The data gains rows and a column, has a cell edited, and is turned upside down.
    table = pets(450)[0].drop(columns="label")
    table[:400] = pd.read_csv(data, parse_dates=["born"])
    table.loc[rows[0], "weight"] += 0.5
    table.assign(new=1)[::-1].to_csv(data, index=False)
    assert "12 labeled" in wcp("train", data, "--out", RUN, "--overwrite", "--steps", 5).err
    assert "12 labeled" in wcp("train", data, RUN, "--out", "other", "--steps", 5).err
    assert Page(data).annotations.training_labels()[449 - rows[0]] == truth[rows[0]]
    wcp("label", data, "--out", RUN, "--export", "labels.csv")
    exported = pd.read_csv("labels.csv")
    assert exported.label.tolist() == [truth[row] for row in exported.id - 100]
    assert exported.wcp_origin.value_counts().to_dict() == {"suggested": 10, "drawn": 2}


def test_a_store_does_not_get_in_the_way_of_other_data(pile, pets_csv, wcp):
    data, truth = pile
    Page(data, target="kind").label(8, truth)
    _, labels = read([data, RUN])
    assert labels.count() == 8
    assert "6 labeled" in wcp("train", pets_csv, "--out", RUN, "--steps", 2).err
    refusal = wcp(
        "train", pets_csv, "--target", "lable", "--classes", "cat,dog", "--out", "two", code=1
    )
    assert "Did you mean 'label'" in refusal.err


def test_a_number_is_guessed_and_needs_no_audit():
    table, prices = houses(labels=0)
    table.to_csv("houses.csv", index=False)
    page = Page("houses.csv", task="number", target="price")
    page.ask("answer", status=400, rows=[0], label="dear", asked=True)
    last = page.label(21, [f"${price:,.0f}" for price in prices])[-1]
    assert float(last["guess"]) == pytest.approx(prices[last["row"]], rel=0.3)
    assert page.ask("finish")["promised"]
    page.ask("finish", out="filled.csv", unchecked=False)
    relative_errors = abs(pd.read_csv("filled.csv").price / prices - 1)
    assert relative_errors.mean(skipna=False) < 0.1


def test_a_tag_is_renamed_among_others():
    X, _, truth = tagged()
    X.to_csv("tagged.csv", index=False)
    page = Page("tagged.csv", task="tags")
    page.label(30, truth)
    page.ask("rename", status=400, old="big a", new="two; tags")
    page.ask("rename", old="big a", new="first")
    assert page.session.fit().model.classes_.tolist() == ["big b", "big c", "first"]
    cards = page.ask("review?name=first&start=60")["rows"]
    assert len(cards) == 60
    assert all("big a" in truth[card["row"]] for card in cards)


def test_photos_are_served_and_sorted(photos, image_encoder):
    page = Page(photos, encoder=image_encoder)
    assert Image.open(io.BytesIO(page.ask("photo/small/0"))).height == 80
    for path in ("photo/small/30", "photo/small/-1", "../run/labels.sqlite", "static/x"):
        page.ask(path, status=404)
    page.ask("finish", out=page.ask("finish")["out"], unchecked=True)
    assert len(list(photos.with_name("photos-labeled").glob("*/*.PNG"))) == 30


def test_only_the_printed_address_is_answered(pets_csv):
    page = Page(pets_csv)
    for path in ("guess/now", "static/label.js"):
        assert page.client.get(f"http://127.0.0.1:8000/{path}").status_code == 403
    assert page.client.get(page.address + "static/label.js").mimetype == "text/javascript"
    page.ask("now", status=403, headers={"Host": "other.test:8000"})
    other_page = {"Origin": "http://other.test"}
    page.ask("answer", status=403, headers=other_page, rows=[9], label="x", asked=True)
    for rows, label in (([-1], "x"), ([9], " "), ("9", "x"), ([9], ["x"])):
        page.ask("answer", status=400, rows=rows, label=label, asked=True)
    assert page.ask("now")["state"]["labels"] == 6
    with listening(0) as listener:
        host, port = listener.getsockname()
        assert host == "127.0.0.1"
        with pytest.raises(InputError, match="is taken"):
            listening(port)


def test_the_store_keeps_targets_apart_and_leaves_a_strangers_file_alone(tmp_path):
    kinds = LabelStore(tmp_path, "kind")
    sizes = LabelStore(tmp_path, "size")
    batch = kinds.add({"r1": Entry("cat", Origin.DRAWN)})
    sizes.add({"r1": Entry("big", Origin.DRAWN)})
    kinds.add({"r1": Entry("dog", Origin.CORRECTED)})
    assert kinds.undo() == ["r1"]
    assert kinds.entries()["r1"].label == "cat"
    assert kinds.undo(batch) == ["r1"]
    assert kinds.entries() == {}
    assert len(sizes.entries()) == 1
    (tmp_path / "labels.sqlite").write_text("mine")
    with pytest.raises(InputError, match="not wcp's"):
        LabelStore(tmp_path, "kind").add({})

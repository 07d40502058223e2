import numpy as np
import openpyxl
import pandas as pd
import pytest
import torch
from helpers import blobs, pets, stripes, topics

from wcp import InputError, WCPClassifier, WCPTagger, load
from wcp.data.formats.class_lists import read_classes
from wcp.modalities import defaults


def quick(**parameters):
    return WCPClassifier(steps=40, random_state=0, **parameters)


def test_texts_are_sorted_from_names_alone(real_encoder, tmp_path):
    texts, truth = topics()
    quick(classes=["sport", "food", "weather"]).fit(texts, [None] * 72).save(tmp_path)
    model = load(tmp_path)
    assert model.score(texts, truth) > 0.9
    assert model.predict_proba(texts).max(1).mean() < 0.85
    assert (model.evidence_.error, model.n_unlabeled_, len(model.held_out_)) == (None, 72, 0)


def test_descriptions_speak_for_names_that_say_nothing(real_encoder):
    texts, truth = topics()
    meanings = {"A": "sport", "B": "food and cooking", "C": "weather"}
    predicted = quick(classes=meanings).fit(texts, [None] * 72).predict(texts)
    assert np.mean(pd.Series(predicted).map(meanings).str.split().str[0] == truth) > 0.9
    with pytest.raises(InputError, match="must be words"):
        quick(classes=list(meanings)).fit(texts, [None] * 72)


def test_labels_overrule_misleading_names(real_encoder):
    texts, truth = topics()
    swapped = np.roll(truth, 24)
    few = np.arange(72) % 5 == 0
    model = quick().fit(texts, np.where(few, swapped, None))
    assert "names" not in model.evidence_.learner_errors
    assert model.score(texts, swapped) > 0.8
    assert "names" in quick().fit(texts, np.where(few, truth, None)).evidence_.learner_errors


def test_a_class_with_no_label_is_found_by_its_name_and_widens_the_interval(real_encoder):
    texts, truth = topics()
    few = np.where((np.arange(72) % 4 == 0) & (truth != "weather"), truth, None)
    model = quick(classes=set(truth)).fit(texts, few)
    assert model.score(texts, truth) > 0.85
    assert model.evidence_.covered < 0.9


def test_tags_from_names_alone(real_encoder):
    texts, truth = topics()
    model = WCPTagger(classes=["food", "sport", "weather"], steps=40, random_state=0)
    probabilities = model.fit(texts, [None] * 72).predict_proba(texts)
    assert np.mean(model.classes_[probabilities.argmax(axis=1)] == truth) > 0.8


def test_a_list_catches_typos_and_tells_what_lacks_a_label(caplog):
    X, y, _ = blobs()
    labels = np.array(["cat", "Dog", "dog", None])[y]
    model = quick(classes=["cat", "dog", "bird"]).fit(X, labels)
    assert model.classes_.tolist() == ["cat", "dog"]
    assert "never predicted: 'bird'" in caplog.text
    with pytest.raises(InputError, match=r"'cat' is not among.*Did you mean 'cats'"):
        quick(classes=["cats", "dog"]).fit(X, labels)


def test_the_list_fills_a_dropdown(wcp):
    pets()[0].to_csv("pets.csv", index=False)
    wcp("train", "pets.csv", "--classes", "cat, dog,=bird", "--steps", 10, "--out", "run")
    wcp("suggest", "run", "pets.csv", "--out", "next.xlsx")
    workbook = openpyxl.load_workbook("next.xlsx")
    cells = workbook["choices"]["A"]
    assert [cell.value for cell in cells] == ["cat", "dog", "=bird"]
    assert {cell.data_type for cell in cells} == {"s"}
    assert workbook.active.data_validations.dataValidation[0].formula1 == "choices!$A$1:$A$3"
    wcp("train", "pets.csv", "next.xlsx", "--steps", 10, "--out", "again")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.txt", "refund: money back\n\nlost card\n"),
        ("c.csv", "Name;Description\nrefund;money back\nlost card;\n"),
        ("c.csv", "refund,money back\nlost card,\n"),
        ("c.json", '{"refund": "money back", "lost card": ""}'),
    ],
)
def test_files_of_classes(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert read_classes(str(tmp_path / name)) == {"refund": "money back", "lost card": ""}


def test_a_huge_pool_is_not_all_encoded(text_encoder, monkeypatch):
    monkeypatch.setitem(defaults.MOST_ENCODED, "text", 30)
    texts = [
        f"it was {'good ' * (n % 2)}{'bad ' * (1 - n % 2)}{'fine ' * (n // 2)}" for n in range(100)
    ]
    model = quick(encoder=text_encoder).fit(texts, [0, 1] * 2 + [None] * 96)
    assert (model.n_unlabeled_, len(model.run_.novelty.nodes)) == (96, 34)


def test_the_data_decides_how_small_images_are_read(image_encoder, monkeypatch):
    monkeypatch.setitem(defaults.ENCODERS, "image", image_encoder)
    images, truth = stripes(80, side=32)
    few = np.arange(80) < 40
    assert quick().fit(images, np.where(few, truth, -1)).run_.modality.kind == "pixels"
    # Pixels say nothing of these labels, and the encoder, here an oracle, says all.
    rng = np.random.default_rng(0)
    noise = rng.integers(256, size=images.shape, dtype=np.uint8)
    noise[:, 0, 0, 0] = truth

    def oracle(cells, *_):
        return torch.tensor([[cell[0, 0, 0], cell[1, 1, 1] / 2550] for cell in cells]).float(), {}

    monkeypatch.setattr("wcp.modalities.features.embed", oracle)
    assert quick().fit(noise, np.where(few, truth, -1)).run_.modality.kind == "columns"

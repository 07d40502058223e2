"""onnxruntime, fed as the description beside the model says, must agree with `predict_proba`."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from helpers import pets, reviews, stripes
from PIL import Image, ImageOps
from tokenizers import Tokenizer

import wcp


def check(tmp_path, X, y, feed, **parameters):
    model = wcp.WCPClassifier(steps=10, random_state=0, **parameters).fit(X, y)
    model.export(tmp_path / "model.onnx")
    inputs = feed(json.loads((tmp_path / "model.onnx.json").read_text())["inputs"])
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for rows in (slice(None), slice(1)):
        (exported,) = session.run(None, {name: value[rows] for name, value in inputs.items()})
        np.testing.assert_allclose(exported, model.predict_proba(X)[rows], atol=1e-4)


def test_a_mixed_table(tmp_path):
    table, truth = pets()
    table.loc[5, "weight"] = np.nan

    def feed(inputs):
        days = (table.born - pd.Timestamp(0)).dt.days
        known = inputs["categories"]["columns"]["sound"]
        return {
            "numbers": np.column_stack(
                [table.weight, days, table.born.dt.day_of_week, table.born.dt.month]
            ),
            "categories": np.array([[known.index(sound)] for sound in table.sound]),
        }

    check(tmp_path, table.drop(columns="label"), np.where(table.index % 7, truth, "bird"), feed)


@pytest.mark.parametrize("pretrained", [False, True])
def test_images(tmp_path, image_encoder, pretrained):
    images, truth = stripes(20)

    def feed(inputs):
        size = inputs["pixels"]["shape"][1:3]
        return {
            "pixels": np.stack([ImageOps.fit(Image.fromarray(image), size) for image in images])
        }

    check(tmp_path, images, truth, feed, encoder=image_encoder if pretrained else None)


@pytest.mark.parametrize("finetune", [False, True])
def test_texts(tmp_path, text_encoder, finetune):
    texts, truth = reviews()
    texts[3] = "it was good " * 200 + "awful " * 500

    def feed(inputs):
        tokenizer = Tokenizer.from_file(str(tmp_path / inputs["tokens"]["tokenizer"]))
        return {"tokens": np.array([encoding.ids for encoding in tokenizer.encode_batch(texts)])}

    check(
        tmp_path,
        texts,
        truth,
        feed,
        encoder=text_encoder,
        finetune=finetune,
        safeguard=not finetune,
    )

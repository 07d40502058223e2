"""Each encoder against its makers' own library."""

import io
import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
import transformers
from helpers import reviews, stripes, topics
from hypothesis import given, strategies as st
from PIL import Image
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from sklearn.feature_extraction.text import CountVectorizer

import wcp
from wcp.encoders import EncoderName, caption_vectors, load_char_ngrams, load_encoder
from wcp.modalities.columns import COLUMNS
from wcp.modalities.columns.languages import are_english
from wcp.modalities.embedding import embed

TINY = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 32,
}
VISION = {"image_size": 32, "patch_size": 8, **TINY}
CROPPED = {"size": {"shortest_edge": 40}, "crop_size": {"height": 32, "width": 32}}


def vectors(name, cells):
    if not isinstance(name, EncoderName):
        name = EncoderName.resolve(str(name))
    column = COLUMNS[name.kind]("x", encoder=name)
    embedded, _ = embed(pd.Series(cells, dtype=object), column, torch.device("cpu"))
    return embedded


@pytest.mark.parametrize("pooling", ["mean", "cls", "max", "lasttoken", "weightedmean"])
def test_pooling_prompts_and_dense_layers(text_encoder, tmp_path, pooling):
    parts = [modules.Transformer(text_encoder), modules.Pooling(16, pooling), modules.Dense(16, 8)]
    theirs = SentenceTransformer(modules=parts, prompts={"q": "it was "}, default_prompt_name="q")
    theirs.save(str(tmp_path), create_model_card=False)
    texts = reviews(8)[0]
    expected = theirs.encode(texts, normalize_embeddings=True)
    np.testing.assert_allclose(vectors(tmp_path, texts), expected, atol=1e-5)


def test_a_run_of_format_1_keeps_its_pooling(text_encoder, tmp_path):
    shutil.copytree(text_encoder, tmp_path, dirs_exist_ok=True)
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    texts, _ = reviews(4)
    new = EncoderName.resolve(str(tmp_path))
    old = EncoderName(new.name, new.revision, "text")
    torch.testing.assert_close(vectors(old, texts), vectors(text_encoder, texts))
    assert not torch.allclose(vectors(new, texts), vectors(old, texts), atol=0.01)


def test_the_optimised_encoder_is_the_published_one_whatever_the_batch(
    real_encoder, monkeypatch, tmp_path
):
    texts = topics()[0]
    expected = SentenceTransformer(str(real_encoder.folder)).encode(texts)
    together = vectors(real_encoder, texts)
    assert (together.numpy() * expected).sum(1).min() > 0.9995
    monkeypatch.setenv("WCP_CACHE", str(tmp_path))
    alone = torch.cat([vectors(real_encoder, [text]) for text in texts[::9]])
    torch.testing.assert_close(alone, together[::9], atol=1e-5, rtol=0)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=3))
def test_a_long_text_is_the_mean_of_its_windows(text_encoder, lengths):
    encoder = load_encoder(replace(EncoderName.resolve(text_encoder), prompt="it", window=11))
    words = [np.random.default_rng(n).choice(["good", "bad", "fine"], n) for n in lengths]
    wholes = encoder(encoder.tokenize([" ".join(text) for text in words]).long())
    for vector, text in zip(wholes, words, strict=True):
        windows = [" ".join(text[start : start + 8]) for start in range(0, len(text), 8)]
        each = torch.cat([encoder(encoder.tokenize([window]).long()) for window in windows])
        torch.testing.assert_close(vector, F.normalize(each.sum(0), dim=0), atol=1e-5, rtol=0)


def test_char_ngrams_match_scikit_learn(real_encoder):
    texts = ["xk471b valve", "xk471c valve", "unrelated wording", "valve"]
    tokens = load_encoder(real_encoder).tokenize(texts).long()
    hashed = load_char_ngrams(real_encoder)(tokens)
    vectorizer = CountVectorizer(analyzer="char", ngram_range=(2, 5), binary=True)
    counts = vectorizer.fit_transform(f"\2 {text}" for text in texts).toarray()
    exact = F.normalize(torch.tensor(counts).float())
    torch.testing.assert_close(hashed @ hashed.T, exact @ exact.T, atol=0.08, rtol=0)


@pytest.mark.parametrize(
    ("text", "english"),
    [
        ("wireless bluetooth headphones black", True),
        ("Why was my topup via Revolut declined?", True),
        ("Meine Karte wurde gestohlen", False),
        ("quiero cancelar mi pedido", False),
        ("ข้าวผัดกุ้ง", False),
    ],
)
def test_languages(real_encoder, text, english):
    words = (real_encoder.folder / "vocab.txt").read_text("utf-8")
    assert are_english([text], set(words.split())) == english


def photo():
    smooth = Image.fromarray(np.random.default_rng(0).integers(256, size=(4, 6, 3), dtype=np.uint8))
    return smooth.resize((120, 80), Image.Resampling.BICUBIC)


def clip(folder, text_encoder):
    torch.manual_seed(0)
    text = {"vocab_size": 13, "eos_token_id": 3, "bos_token_id": 2, "pad_token_id": 0, **TINY}
    config = transformers.CLIPConfig(text_config=text, vision_config=VISION, projection_dim=8)
    model = transformers.CLIPModel(config).eval()
    model.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(text_encoder).save_pretrained(folder)
    return model


@pytest.mark.parametrize("kind", ["dinov2", "vit", "swin", "clip"])
def test_resizing_cropping_and_pooling_of_images(kind, tmp_path, text_encoder):
    squeezed = kind in ("vit", "swin")
    model = {
        "dinov2": lambda: transformers.Dinov2Model(transformers.Dinov2Config(**VISION)),
        "vit": lambda: transformers.ViTModel(transformers.ViTConfig(**VISION)),
        "swin": lambda: transformers.SwinModel(
            transformers.SwinConfig(
                image_size=32, embed_dim=8, depths=[1], num_heads=[2], window_size=4
            )
        ),
        "clip": lambda: clip(tmp_path, text_encoder),
    }[kind]().eval()
    model.save_pretrained(tmp_path)
    name = "ViTImageProcessor" if squeezed else "BitImageProcessor"
    reader = getattr(transformers, name + "Pil", None) or getattr(transformers, name)
    reader = reader(size={"height": 32, "width": 32}) if squeezed else reader(**CROPPED)
    reader.save_pretrained(tmp_path)
    pixels = reader(photo(), return_tensors="pt")["pixel_values"]
    if kind == "clip":
        expected = model.visual_projection(model.vision_model(pixels).pooler_output)
    else:
        outputs = model(pixels)
        expected = outputs.last_hidden_state[:, 0] if kind == "vit" else outputs.pooler_output
    torch.testing.assert_close(
        vectors(tmp_path, [photo()]), F.normalize(expected), atol=2e-3, rtol=0
    )


def test_names_sort_photos_through_an_encoder_of_both(tmp_path, text_encoder):
    model = clip(tmp_path, text_encoder)
    images, truth = stripes(60, side=32)
    settings = {"crop_size": 32, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    tokenizer = transformers.AutoTokenizer.from_pretrained(text_encoder)
    tokens = tokenizer(["a photo of good", "a photo of awful"], return_tensors="pt")["input_ids"]
    pixels = torch.tensor(images).permute(0, 3, 1, 2) / 127.5 - 1
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for _ in range(60):
        optimizer.zero_grad()
        F.cross_entropy(model(tokens, pixels).logits_per_image, torch.tensor(truth)).backward()
        optimizer.step()
    model.save_pretrained(tmp_path)
    caption = caption_vectors(EncoderName.resolve(str(tmp_path)), ["a photo of good"])
    torch.testing.assert_close(caption, model(tokens, pixels).text_embeds[:1], atol=1e-5, rtol=0)
    named = wcp.WCPClassifier(
        classes=["good", "awful"], encoder=str(tmp_path), steps=40, random_state=0
    )
    assert named.fit(images, [None] * 60).score(images, np.array(["good", "awful"])[truth]) > 0.9


def test_heic_is_read(image_encoder):
    saved = io.BytesIO()
    photo().save(saved, "HEIF", quality=95)
    first, second = vectors(image_encoder, [photo(), saved.getvalue()])
    assert first @ second > 0.99

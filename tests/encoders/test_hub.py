"""Finding an encoder in the Hub's cache. Each test has a cache of its own, and no network."""

import json

import pytest
from huggingface_hub import constants

from wcp import InputError
from wcp.encoders import EncoderName, hub

NAME = "maker/model"
COMMIT = "a" * 40
FILES = {
    "config.json": {},
    "model.safetensors": {},
    "tokenizer.json": {},
    "modules.json": [{"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"}],
    "1_Pooling/config.json": {"pooling_mode_cls_token": True},
    "sentence_bert_config.json": {"max_seq_length": 128},
}


@pytest.fixture
def snapshot(tmp_path, monkeypatch):
    """Lay out a cached encoder as the Hub's client does, and give the folder of its files."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    repository = tmp_path / "models--maker--model"
    folder = repository / "snapshots" / COMMIT
    for name, content in FILES.items():
        write(folder / name, json.dumps(content))
    # The listing also has a file that wcp never asks for.
    listing = {name: {"size": 2, "blob_id": "b" * 40} for name in [*FILES, "pytorch_model.bin"]}
    write(repository / f"trees/{COMMIT}.json", json.dumps({"format_version": 1, "files": listing}))
    write(repository / "refs/main", COMMIT)
    return folder


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize("has_listing", [True, False])
def test_a_complete_snapshot_needs_no_download(snapshot, monkeypatch, has_listing):
    if not has_listing:
        (snapshot.parents[1] / f"trees/{COMMIT}.json").unlink()
    monkeypatch.setattr(hub, "_download", None)
    name = EncoderName.resolve(NAME)
    assert name == EncoderName(NAME, COMMIT, "text", as_published=True, pooling="cls", window=128)
    assert name.folder == snapshot


@pytest.mark.parametrize("missing", ["1_Pooling/config.json", "sentence_bert_config.json"])
def test_a_download_that_was_cut_short_is_not_used(snapshot, missing):
    (snapshot / missing).unlink()
    with pytest.raises(InputError, match=f"incomplete.*{missing}"):
        EncoderName.resolve(NAME)


def test_a_download_that_was_cut_short_is_finished(snapshot, monkeypatch):
    missing = "1_Pooling/config.json"
    (snapshot / missing).unlink()

    def download(name, revision):
        write(snapshot / missing, json.dumps(FILES[missing]))
        return snapshot

    monkeypatch.setattr(hub, "_download", download)
    assert EncoderName.resolve(NAME).pooling == "cls"


def test_a_name_that_the_hub_cannot_have_is_the_users_error(snapshot):
    with pytest.raises(InputError, match="Cannot find or download"):
        EncoderName.resolve("no/such/folder")

import json
import os
from types import SimpleNamespace

import pytest
import torch
from helpers import pets, stripes
from hypothesis import settings
from PIL import Image

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory):
    os.environ["WCP_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def wcp(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder."""
    from wcp.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert (stop.value.code or 0) == code, out + err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def pets_csv(tmp_path):
    table, truth = pets()
    table.to_csv(tmp_path / "pets.csv", index=False)
    table.assign(label=truth).to_csv(tmp_path / "truth.csv", index=False)
    return tmp_path / "pets.csv"


@pytest.fixture
def photos(tmp_path):
    """Class folders with three photos each, and loose ones whose names end in their class."""
    images, truth = stripes(30, side=80)
    for number, (image, kind) in enumerate(zip(images, truth, strict=True)):
        name = ("across", "down")[kind]
        folder = tmp_path / "photos" / (name if number < 6 else "")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).resize((80 + number, 80)).save(folder / f"{number:02}-{name}.PNG")
    return tmp_path / "photos"


_TINY = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 32,
}


@pytest.fixture(scope="session")
def text_encoder(tmp_path_factory):
    """A BERT of random weights, laid out like one from the Hub."""
    import transformers

    folder = tmp_path_factory.mktemp("text-encoder")
    words = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        "it",
        "was",
        "good",
        "fine",
        "great",
        "bad",
        "poor",
        "awful",
    ]
    (folder / "vocab.txt").write_text("\n".join(words))
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(vocab_size=len(words), **_TINY)).save_pretrained(
        folder
    )
    transformers.BertTokenizer.from_pretrained(folder).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def image_encoder(tmp_path_factory):
    import transformers

    folder = tmp_path_factory.mktemp("image-encoder")
    torch.manual_seed(0)
    config = transformers.Dinov2Config(image_size=32, patch_size=8, initializer_range=0.3, **_TINY)
    transformers.Dinov2Model(config).save_pretrained(folder)
    preprocessing = {"crop_size": {"height": 32, "width": 32}, "image_mean": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessing))
    return str(folder)


@pytest.fixture(scope="session")
def real_encoder():
    """The default for texts, for what only a trained encoder can show."""
    from wcp import InputError
    from wcp.encoders import EncoderName
    from wcp.modalities.defaults import ENCODERS

    try:
        return EncoderName.resolve(ENCODERS["text"])
    except InputError as error:
        pytest.skip(str(error))

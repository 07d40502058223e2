"""Loading pretrained encoders from the Hugging Face Hub or a folder. None of their code is run."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wcp.common import InputError
from wcp.encoders.char_ngrams import CharNgrams
from wcp.encoders.hub import EncoderName, digest_of, folder_of, settings_in
from wcp.encoders.image import ImageEncoder
from wcp.encoders.text import TextEncoder

_BERTS = ("bert", "distilbert", "roberta", "xlm-roberta")
_ACTIVATIONS = {kind.__name__: kind for kind in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU)}
_SAFELY: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}


@lru_cache(maxsize=2)
def load_encoder(name: EncoderName) -> TextEncoder | ImageEncoder:
    """The encoder at exactly that revision. It is shared: copy it before changing it."""
    import transformers

    folder = folder_of(name.name, name.revision)
    if Path(name.name).is_dir() and digest_of(folder) != name.revision:
        raise InputError(f"The encoder in {folder} has changed since this run was trained.")
    try:
        body = _model(folder)
        if name.kind == "image":
            settings = settings_in(folder / "preprocessor_config.json")
            return ImageEncoder(body, settings, name.as_published).eval()
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **_SAFELY)
        body = body.get_encoder() if body.config.is_encoder_decoder else body
        ready = body.config.model_type in _BERTS
        after = nn.Sequential(
            *(part for path in name.dense.split() for part in _dense(folder / path))
        )
        return TextEncoder(body, after, tokenizer, name, ready).eval()
    except (OSError, ValueError, KeyError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"Cannot load the encoder {name.name!r}: {reason}") from error


def _model(folder: Path) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with torch.random.fork_rng([]):  # unused heads are initialised at random
        options = {"use_safetensors": True, "dtype": torch.float32, **_SAFELY}
        # With kernels on, a GPU would fetch code from the Hub.
        return transformers.AutoModel.from_pretrained(folder, use_kernels=False, **options)


def _dense(folder: Path) -> Iterator[nn.Module]:
    stored = safetensors.torch.load_file(folder / "model.safetensors")
    outputs, inputs = stored["linear.weight"].shape
    layer = nn.utils.skip_init(nn.Linear, inputs, outputs, "linear.bias" in stored)
    layer.load_state_dict({name.removeprefix("linear."): t for name, t in stored.items()})
    yield layer
    yield _ACTIVATIONS[settings_in(folder / "config.json")["activation_function"].split(".")[-1]]()


@lru_cache(maxsize=2)
def load_char_ngrams(name: EncoderName) -> CharNgrams:
    return CharNgrams(load_encoder(name).tokenizer)


def reads_captions(name: EncoderName) -> bool:
    """Whether an encoder of images has a side for texts too, as CLIP has."""
    return "text_config" in settings_in(folder_of(name.name, name.revision) / "config.json")


@torch.no_grad()
def caption_vectors(name: EncoderName, captions: list[str]) -> Tensor:
    import transformers

    folder = folder_of(name.name, name.revision)
    model = _model(folder).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **_SAFELY)
    longest = model.config.text_config.max_position_embeddings
    options = {"padding": "max_length", "truncation": True, "max_length": longest}
    options["return_token_type_ids"] = False
    pooled = model.text_model(**tokenizer(captions, return_tensors="pt", **options)).pooler_output
    return F.normalize(getattr(model, "text_projection", nn.Identity())(pooled))

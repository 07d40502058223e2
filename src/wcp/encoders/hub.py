"""Which pretrained encoder is meant, where its files are, and how its makers say to use it."""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wcp.common import InputError

_FILES = ["*.json", "*.txt", "*.model", "model*.safetensors"]
_LAYERS = "*_Dense/model.safetensors"
# Another program may have cached the weights without what turns texts or images into inputs.
_READERS = ("tokenizer.json", "vocab.txt", "preprocessor_config.json")
_POOLINGS = {"cls": "cls_token", "max": "max_tokens", "lasttoken": "lasttoken"}
_POOLINGS |= {"weightedmean": "weightedmean_tokens", "mean": "mean_tokens"}
_E5 = re.compile(r"(^|[/-])e5-(small|base|large)(-v2)?$")  # only their cards name their prompt


@dataclass(frozen=True)
class EncoderName:
    """All that decides a vector. The defaults are how runs of format 1 used any encoder."""

    name: str
    revision: str  # the Hub's commit, or a digest of a folder's files
    kind: str  # "text" or "image"
    as_published: bool = False
    pooling: str = "mean"
    prompt: str = ""
    pools_prompt: bool = True
    window: int = 256  # tokens
    dense: str = ""  # the folders of any layers after the pooling, with spaces between

    @classmethod
    def resolve(cls, name: str) -> "EncoderName":
        folder = folder_of(name, None)
        kind = "image" if (folder / "preprocessor_config.json").exists() else "text"
        local = Path(name).is_dir()
        if kind == "text" and not local and not (folder / "modules.json").exists():
            with suppress(InputError):  # offline; the run records how it pooled in any case
                folder = _downloaded(name, folder.name)
        usage = _text_usage(folder, name) if kind == "text" else {}
        name, revision = (str(folder), digest_of(folder)) if local else (name, folder.name)
        return cls(name, revision, kind, as_published=True, **usage)


def settings_in(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _text_usage(folder: Path, name: str) -> dict[str, Any]:
    modules = [(m["type"].split(".")[-1], m["path"]) for m in settings_in(folder / "modules.json")]
    pooling = settings_in(folder / dict(modules).get("Pooling", "1_Pooling") / "config.json")
    ticked = (mode for mode, key in _POOLINGS.items() if pooling.get(f"pooling_mode_{key}"))
    mode = pooling.get("pooling_mode", next(ticked, "mean"))
    general = settings_in(folder / "config_sentence_transformers.json")
    prompts = {key.lower(): text for key, text in general.get("prompts", {}).items()}
    prompt = prompts.get("classification") or prompts.get(general.get("default_prompt_name"))
    return {
        "pooling": mode if str(mode) in _POOLINGS else "mean",
        "prompt": prompt or "query: " * bool(_E5.search(name)),
        "pools_prompt": pooling.get("include_prompt", True),
        "window": settings_in(folder / "sentence_bert_config.json").get("max_seq_length") or 512,
        "dense": " ".join(path for kind, path in modules if kind == "Dense"),
    }


def folder_of(name: str, revision: str | None) -> Path:
    if Path(name).is_dir():
        return Path(name).resolve()
    from huggingface_hub import try_to_load_from_cache

    # The cache comes first, so that a known encoder needs no network.
    with suppress(ValueError):  # no name of the Hub's, which the download will say
        weights = try_to_load_from_cache(name, "model.safetensors", revision=revision)
        if isinstance(weights, str) and any(Path(weights).with_name(n).exists() for n in _READERS):
            return Path(weights).parent
    return _downloaded(name, revision)


def _downloaded(name: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=[*_FILES, _LAYERS]))
    except Exception as error:  # the Hub's client has no common base for its failures
        reason = str(error).strip().split("\n")[0]
        raise InputError(f"Cannot find or download the encoder {name!r}: {reason}") from error


def digest_of(folder: Path) -> str:
    total = hashlib.sha256()
    for path in sorted({path for pattern in _FILES for path in folder.glob(pattern)}):
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()[:40]

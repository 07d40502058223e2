"""Which pretrained encoder is meant, where its files are, and how its makers say to use it."""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from wcp.common import InputError

# The digest of a local encoder covers these files.
_MAIN_FILES = ["*.json", "*.txt", "*.model", "model*.safetensors"]
_DOWNLOADED_FILES = [*_MAIN_FILES, "*_Dense/model.safetensors"]
# An encoder needs one of these to turn texts or images into inputs.
_PREPROCESSING_FILES = ("tokenizer.json", "vocab.txt", "preprocessor_config.json")
# Older files of sentence-transformers name their pooling by setting one of these flags.
_POOLING_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "lasttoken": "pooling_mode_lasttoken",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "mean": "pooling_mode_mean_tokens",
}
# The E5 models name their prompt only in their model cards.
_E5_NAME = re.compile(r"(^|[/-])e5-(small|base|large)(-v2)?$")
_E5_PROMPT = "query: "
_DEFAULT_WINDOW = 512


@dataclass(frozen=True)
class EncoderName:
    """Everything that decides an encoder's vectors.

    Its `repr` is part of the keys of cached embeddings. The defaults are how runs of format 1 used
    any encoder.

    Parameters
    ----------
    name : str
        A model of the Hugging Face Hub, or a folder.
    revision : str
        The Hub's commit, or a digest of the folder's files.
    kind : str
        What it encodes: "text" or "image".
    as_published : bool, default=False
        Whether inputs are cut and outputs pooled as its own files say.
    pooling : str, default="mean"
        How the tokens' states become one vector.
    prompt : str, default=""
        The words that go before each text.
    pools_prompt : bool, default=True
        Whether the prompt's tokens count in the pooling.
    window : int, default=256
        The most tokens that it reads at once.
    dense : str, default=""
        The folders of any layers after the pooling, with spaces between them.
    """

    name: str
    revision: str
    kind: str
    as_published: bool = False
    pooling: str = "mean"
    prompt: str = ""
    pools_prompt: bool = True
    window: int = 256
    dense: str = ""

    @classmethod
    def resolve(cls, name: str) -> Self:
        """Find the encoder that the user calls `name`, and read from its files how to use it."""
        folder = folder_of(name, revision=None)
        is_local = Path(name).is_dir()
        stored_name = str(folder) if is_local else name
        revision = digest_of(folder) if is_local else folder.name
        if (folder / "preprocessor_config.json").exists():
            return cls(stored_name, revision, kind="image", as_published=True)
        if not is_local and not (folder / "modules.json").exists():
            # Another program may have cached it without the files of sentence-transformers.
            # Offline we do without them, since the run records how it pooled in any case.
            with suppress(InputError):
                folder = _download(name, revision)
        plain = cls(stored_name, revision, kind="text", as_published=True)
        return plain._with_text_settings(folder, name)

    @property
    def folder(self) -> Path:
        """The folder of its files, which are downloaded if need be."""
        return folder_of(self.name, self.revision)

    def _with_text_settings(self, folder: Path, name: str) -> Self:
        """Fill in what the files of sentence-transformers in `folder` say."""
        pooling_folders = _module_folders(folder, "Pooling") or ["1_Pooling"]
        pooling = read_settings(folder / pooling_folders[-1] / "config.json")
        window = read_settings(folder / "sentence_bert_config.json").get("max_seq_length")
        return replace(
            self,
            pooling=_pooling_mode(pooling),
            prompt=_prompt(folder, name),
            pools_prompt=pooling.get("include_prompt", True),
            window=window or _DEFAULT_WINDOW,
            dense=" ".join(_module_folders(folder, "Dense")),
        )


def read_settings(path: Path) -> Any:
    """Read a JSON file, or give no settings if it does not exist."""
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _module_folders(folder: Path, class_name: str) -> list[str]:
    modules = read_settings(folder / "modules.json")
    return [module["path"] for module in modules if module["type"].split(".")[-1] == class_name]


def _pooling_mode(settings: dict[str, Any]) -> str:
    flagged = (mode for mode, flag in _POOLING_FLAGS.items() if settings.get(flag))
    mode = settings.get("pooling_mode", next(flagged, "mean"))
    return mode if str(mode) in _POOLING_FLAGS else "mean"


def _prompt(folder: Path, name: str) -> str:
    settings = read_settings(folder / "config_sentence_transformers.json")
    prompts = {task.lower(): text for task, text in settings.get("prompts", {}).items()}
    prompt = prompts.get("classification") or prompts.get(settings.get("default_prompt_name"))
    if prompt:
        return prompt
    return _E5_PROMPT if _E5_NAME.search(name) else ""


def folder_of(name: str, revision: str | None) -> Path:
    """Find an encoder's files. The cache comes first, so a known encoder needs no network."""
    if Path(name).is_dir():
        return Path(name).resolve()
    return _complete_snapshot(name, revision) or _download(name, revision)


def _complete_snapshot(name: str, revision: str | None) -> Path | None:
    """Find the encoder in the Hub's cache, unless some of its files are missing there."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    try:
        snapshot = snapshot_download(
            name, revision=revision, allow_patterns=_DOWNLOADED_FILES, local_files_only=True
        )
    except LocalEntryNotFoundError:  # This includes a download that was cut short.
        return None
    except ValueError:  # It is no name of the Hub's, as the download will say.
        return None
    # The client checks a snapshot against a listing, which other programs may not have stored.
    folder = Path(snapshot)
    has_weights = (folder / "model.safetensors").exists()
    has_preprocessing = any((folder / file).exists() for file in _PREPROCESSING_FILES)
    return folder if has_weights and has_preprocessing else None


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=_DOWNLOADED_FILES))
    except Exception as error:  # The Hub's client has no common base for its failures.
        reason = str(error).strip().split("\n")[0]
        raise InputError(f"Cannot find or download the encoder {name!r}: {reason}") from error


def digest_of(folder: Path) -> str:
    """Hash a local encoder's files into a revision as long as a commit's."""
    paths = {path for pattern in _MAIN_FILES for path in folder.glob(pattern)}
    digest = hashlib.sha256()
    for path in sorted(paths):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]

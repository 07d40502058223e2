"""Pretrained encoders from the Hugging Face Hub or a folder. None of their own code is run."""

import copy
import hashlib
import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wcp.common import InputError

MOST_TOKENS = 256
_BERTS = ("bert", "distilbert", "roberta", "xlm-roberta")
_FILES = ["*.json", "*.txt", "*.model", "model*.safetensors"]
# Another program may have cached the weights without what turns texts or images into inputs.
_READERS = ("tokenizer.json", "vocab.txt", "preprocessor_config.json")


@dataclass(frozen=True)
class EncoderName:
    name: str
    revision: str  # the Hub's commit, or a digest of a folder's files
    kind: str  # "text" or "image"

    @classmethod
    def resolve(cls, name: str) -> "EncoderName":
        folder = _folder(name, None)
        kind = "image" if (folder / "preprocessor_config.json").exists() else "text"
        if Path(name).is_dir():
            return cls(str(folder), _digest(folder), kind)
        return cls(name, folder.name, kind)


def _folder(name: str, revision: str | None) -> Path:
    if Path(name).is_dir():
        return Path(name).resolve()
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        # The cache comes first, so that a known encoder needs no network.
        weights = try_to_load_from_cache(name, "model.safetensors", revision=revision)
        if isinstance(weights, str) and any(Path(weights).with_name(n).exists() for n in _READERS):
            return Path(weights).parent
        return Path(snapshot_download(name, revision=revision, allow_patterns=_FILES))
    except Exception as error:  # the Hub's client has no common base for its failures
        reason = str(error).strip().split("\n")[0]
        raise InputError(f"Cannot find or download the encoder {name!r}: {reason}") from error


def _digest(folder: Path) -> str:
    total = hashlib.sha256()
    for path in sorted({path for pattern in _FILES for path in folder.glob(pattern)}):
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()[:40]


class TextEncoder(nn.Module):
    """Token ids to the mean of their final states."""

    def __init__(self, body: nn.Module, tokenizer: Any, takes_ready_mask: bool) -> None:
        super().__init__()
        self.body, self.tokenizer, self.takes_ready_mask = body, tokenizer, takes_ready_mask
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        tokenizer.padding_side = "right"
        self.padding: int = tokenizer.pad_token_id
        self.longest: int = min(MOST_TOKENS, tokenizer.model_max_length)

    def forward(self, tokens: Tensor) -> Tensor:
        real = tokens != self.padding
        # Given a plain mask, transformers waits for the device to say whether there is padding.
        ready = self.training and self.takes_ready_mask
        mask = (real[:, None, None].float() - 1) * 1e4 if ready else real.long()
        states = self.body(input_ids=tokens, attention_mask=mask).last_hidden_state
        return F.normalize((states.float() * real[..., None]).sum(1))

    def tokenize(self, texts: list[str]) -> Tensor:
        # No token is this long; without the cut a whole book would be tokenised for its first page.
        heads = [text[: 20 * self.longest] for text in texts]
        rows = self.tokenizer(heads, truncation=True, max_length=self.longest)["input_ids"]
        tensors = [torch.tensor(row or [self.padding], dtype=torch.int32) for row in rows]
        return nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=self.padding)

    def portable_tokenizer(self) -> str:
        """A file for the `tokenizers` library that cuts and pads as `tokenize` does."""
        backend = copy.deepcopy(self.tokenizer.backend_tokenizer)
        backend.enable_truncation(self.longest)
        backend.enable_padding(pad_id=self.padding, pad_token=self.tokenizer.pad_token)
        return backend.to_str()

    def lengths(self, tokens: Tensor) -> Tensor:
        places = torch.arange(1, tokens.shape[1] + 1, device=tokens.device)
        return ((tokens != self.padding) * places).amax(1).clamp_min(1)

    def view(self, tokens: Tensor, kind: str) -> Tensor:
        return tokens[:, : int(self.lengths(tokens).max())].long()


class ImageEncoder(nn.Module):
    """Pixels between 0 and 1 to the class token, or to the mean of the last feature map."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, body: nn.Module, preprocessing: dict[str, Any]) -> None:
        super().__init__()
        self.body = body
        size = preprocessing.get("crop_size") or preprocessing.get("size") or 224
        side = size if isinstance(size, int) else size.get("height") or size["shortest_edge"]
        self.shape = (side, side, 3)
        for name, key in (("mean", "image_mean"), ("deviation", "image_std")):
            self.register_buffer(name, torch.tensor(preprocessing.get(key, 0.5)).view(-1, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        states = self.body(pixel_values=(pixels - self.mean) / self.deviation).last_hidden_state
        return F.normalize((states[:, 0] if states.ndim == 3 else states.mean((2, 3))).float())


@lru_cache(maxsize=2)
def load_encoder(name: EncoderName) -> TextEncoder | ImageEncoder:
    """The encoder at exactly that revision. It is shared: copy it before training it."""
    import transformers

    folder = _folder(name.name, name.revision)
    if Path(name.name).is_dir() and _digest(folder) != name.revision:
        raise InputError(f"The encoder in {folder} has changed since this run was trained.")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    safely: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
    try:
        with torch.random.fork_rng([]):  # unused heads are initialised at random
            options = {"use_safetensors": True, "dtype": torch.float32, **safely}
            # With kernels on, a GPU would fetch code from the Hub.
            body = transformers.AutoModel.from_pretrained(folder, use_kernels=False, **options)
        if name.kind == "image":
            preprocessing = json.loads((folder / "preprocessor_config.json").read_bytes())
            return ImageEncoder(getattr(body, "vision_model", body), preprocessing).eval()
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **safely)
        body = body.get_encoder() if body.config.is_encoder_decoder else body
        ready = body.config.model_type in _BERTS and not transformers.__version__.startswith("4.")
        return TextEncoder(body, tokenizer, ready).eval()
    except (OSError, ValueError, KeyError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"Cannot load the encoder {name.name!r}: {reason}") from error

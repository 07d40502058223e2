"""Texts to unit vectors. A text that is longer than the encoder's window is read in several."""

import copy
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wcp.common import limits
from wcp.encoders.base import Encoder, load_model, load_tokenizer
from wcp.encoders.hub import EncoderName, read_settings

# Attention is quadratic in the number of tokens.
_LONGEST_WINDOW = 512
# No token has this many letters.
_LETTERS_PER_TOKEN = 20
# This stands for infinity, in a size that half precision can hold.
_HUGE = 1e4
# These models take an attention mask that is ready to be added to their scores.
_ADDITIVE_MASK_MODEL_TYPES = ("bert", "distilbert", "roberta", "xlm-roberta")
_ACTIVATIONS = {layer.__name__: layer for layer in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU)}


class TextEncoder(Encoder):
    """An encoder of texts. It takes tokens that are padded on the right.

    Parameters
    ----------
    body : torch.nn.Module
        The model from `transformers`.
    after : torch.nn.Module
        The layers that follow the pooling.
    tokenizer : object
        The tokenizer from `transformers`.
    name : EncoderName
        Its pooling, prompt and window.

    Attributes
    ----------
    window : int
        The most tokens that the body reads at once.
    max_tokens : int
        The most tokens of a text that are read, over all windows.
    """

    kind = "text"
    prompt: Tensor

    def __init__(self, body: Any, after: nn.Module, tokenizer: Any, name: EncoderName) -> None:
        super().__init__()
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        tokenizer.padding_side = "right"
        self.body = body
        self.after = after
        self.tokenizer = tokenizer
        self.name = name
        self.takes_additive_mask = body.config.model_type in _ADDITIVE_MASK_MODEL_TYPES
        self.pad_id: int = tokenizer.pad_token_id
        self.window: int = min(name.window, tokenizer.model_max_length, _LONGEST_WINDOW)
        self.max_tokens = limits.TOKENS if name.as_published else self.window
        # These count the special tokens that open and close every window.
        is_special = tokenizer("a", return_special_tokens_mask=True)["special_tokens_mask"]
        self.opening: int = is_special.index(0)
        self.closing: int = is_special[::-1].index(0)
        prompt = tokenizer(name.prompt.strip(), add_special_tokens=False)["input_ids"]
        self.register_buffer("prompt", torch.tensor(prompt).long(), persistent=False)

    @classmethod
    def load(cls, folder: Path, name: EncoderName) -> Self:
        body = load_model(folder)
        tokenizer = load_tokenizer(folder)
        if body.config.is_encoder_decoder:
            body = body.get_encoder()
        after = nn.Sequential()
        for dense_folder in name.dense.split():
            after.extend(_load_dense(folder / dense_folder))
        return cls(body, after, tokenizer, name)

    def forward(self, tokens: Tensor) -> Tensor:
        """Map tokens of shape (texts, length) to unit vectors."""
        tokens = self._with_prompt(tokens)
        if not torch.compiler.is_exporting() and tokens.shape[1] <= self.window:
            return self._encode(tokens)
        windows = self._split_into_windows(tokens)
        vectors = self._encode(windows.flatten(0, 1)).unflatten(0, (tokens.shape[0], -1))
        # Each window counts the same, or a short last one would be drowned.
        has_text = windows[..., self._text_start, None] != self.pad_id
        return F.normalize((vectors * has_text).sum(dim=1))

    @property
    def _text_start(self) -> int:
        """The position of the first token after the opening ones and the prompt."""
        return self.opening + len(self.prompt)

    def _with_prompt(self, tokens: Tensor) -> Tensor:
        if not len(self.prompt):
            return tokens
        prompts = self.prompt.expand(tokens.shape[0], -1)
        return torch.cat([tokens[:, : self.opening], prompts, tokens[:, self.opening :]], dim=1)

    def _split_into_windows(self, tokens: Tensor) -> Tensor:
        """Give (texts, windows, length), each window opened and closed as a whole text would be."""
        overhead = self._text_start + self.closing
        stride = self.window - overhead
        width = torch.sym_min(tokens.shape[1], self.window)
        count = (torch.sym_max(tokens.shape[1] - overhead, 1) + stride - 1) // stride
        starts = stride * torch.arange(count, device=tokens.device)[:, None]
        positions = torch.arange(width, device=tokens.device)
        ends = self.lengths(tokens)[:, None, None]

        # A window takes its first tokens from the text's start, and its last from the text's end.
        opens = positions < self._text_start
        closes = (positions >= self.window - self.closing) & (starts + self.window < ends)
        offsets = torch.where(closes, ends - self.window, starts)
        sources = torch.where(opens, 0, offsets) + positions

        is_needed = (starts == 0) | (starts + overhead < ends)
        is_real = (sources < ends) & is_needed
        windows = tokens.gather(1, (sources * is_real).flatten(1)).view_as(sources)
        return windows.where(is_real, self.pad_id)

    def _encode(self, tokens: Tensor) -> Tensor:
        is_real = tokens != self.pad_id
        if self.training and self.takes_additive_mask:
            # Given a plain mask, transformers waits for the device to say whether there is padding.
            mask = (is_real[:, None, None].float() - 1) * _HUGE
        else:
            mask = is_real.long()
        states = self.body(input_ids=tokens, attention_mask=mask).last_hidden_state.float()
        return F.normalize(self.after(self._pool(states, is_real)))

    def _pool(self, states: Tensor, is_real: Tensor) -> Tensor:
        pooling = self.name.pooling
        if pooling == "cls":
            return states[:, 0]
        # These count from 1, and padding has 0.
        positions = is_real.long().cumsum(dim=1) * is_real
        is_pooled = is_real
        if not self.name.pools_prompt and len(self.prompt):
            is_pooled = positions > self._text_start
        if pooling == "max":
            return states.where(is_pooled[..., None], -_HUGE).amax(dim=1)
        if pooling == "weightedmean":
            weights = is_pooled * positions
        elif pooling == "lasttoken":
            weights = positions == positions.amax(dim=1, keepdim=True)
        else:
            weights = is_pooled
        total = (states * weights[..., None]).sum(dim=1)
        return total / weights.sum(dim=1, keepdim=True).clamp_min(1)

    def tokenize(self, texts: list[str], max_tokens: int | None = None) -> Tensor:
        """Give the padded tokens of `texts`, of shape (texts, length)."""
        return self.pad(self.token_lists(texts, max_tokens))

    def token_lists(self, texts: list[str], max_tokens: int | None = None) -> list[list[int]]:
        """Give the tokens of each text, with no padding."""
        max_tokens = max_tokens or self.max_tokens
        # Without the cut, a whole book would be tokenised for the sake of its start.
        starts = [text[: _LETTERS_PER_TOKEN * max_tokens] for text in texts]
        encoded = self.tokenizer(
            starts,
            truncation=True,
            max_length=max_tokens,
            return_attention_mask=False,
            return_token_type_ids=False,
        )
        return encoded["input_ids"]

    def pad(self, token_lists: list[list[int]], min_width: int = 1) -> Tensor:
        """Stack lists of tokens, padding each on the right."""
        width = max(min_width, *map(len, token_lists))
        rows = [tokens + [self.pad_id] * (width - len(tokens)) for tokens in token_lists]
        return torch.tensor(rows, dtype=torch.int32)

    def portable_tokenizer(self, max_tokens: int) -> str:
        """Give a file for the `tokenizers` library that cuts and pads as `tokenize` does."""
        backend = copy.deepcopy(self.tokenizer.backend_tokenizer)
        backend.enable_truncation(max_tokens)
        backend.enable_padding(pad_id=self.pad_id, pad_token=self.tokenizer.pad_token)
        return backend.to_str()

    def lengths(self, tokens: Tensor) -> Tensor:
        """Count each text's tokens, up to the last that is not padding."""
        positions = torch.arange(1, tokens.shape[1] + 1, device=tokens.device)
        return ((tokens != self.pad_id) * positions).amax(dim=1).clamp_min(1)

    def view(self, tokens: Tensor, kind: str) -> Tensor:
        """Cut off the padding that a whole batch shares. No kind of view augments a text."""
        longest = int(self.lengths(tokens).max())
        return tokens[:, :longest].long()


def _load_dense(folder: Path) -> list[nn.Module]:
    """Load a dense layer of sentence-transformers, and its activation."""
    stored = safetensors.torch.load_file(folder / "model.safetensors")
    outputs, inputs = stored["linear.weight"].shape
    layer = nn.utils.skip_init(nn.Linear, inputs, outputs, bias="linear.bias" in stored)
    layer.load_state_dict({name.removeprefix("linear."): value for name, value in stored.items()})
    activation = read_settings(folder / "config.json")["activation_function"].split(".")[-1]
    return [layer, _ACTIVATIONS[activation]()]

"""Texts to unit vectors. One that is longer than the encoder's window is read in several."""

import copy
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wcp.common import limits
from wcp.encoders.hub import EncoderName

_LONGEST_WINDOW = 512  # attention is quadratic


class TextEncoder(nn.Module):
    prompt: Tensor

    def __init__(
        self, body: nn.Module, after: nn.Module, tokenizer: Any, name: EncoderName, masks: bool
    ) -> None:
        """`after` follows the pooling. `masks` is whether the `body` takes a ready-made one."""
        super().__init__()
        self.body, self.after, self.tokenizer = body, after, tokenizer
        self.name, self.takes_ready_mask = name, masks
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        tokenizer.padding_side = "right"
        self.padding: int = tokenizer.pad_token_id
        self.window: int = min(name.window, tokenizer.model_max_length, _LONGEST_WINDOW)
        self.longest = limits.TOKENS if name.as_published else self.window
        # The tokens that open and close every window.
        special = tokenizer("a", return_special_tokens_mask=True)["special_tokens_mask"]
        self.opening, self.closing = special.index(0), special[::-1].index(0)
        prompt = tokenizer(name.prompt.strip(), add_special_tokens=False)["input_ids"]
        self.register_buffer("prompt", torch.tensor(prompt).long(), persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        if len(self.prompt):
            prompts = self.prompt.expand(tokens.shape[0], -1)
            tokens = torch.cat([tokens[:, : self.opening], prompts, tokens[:, self.opening :]], 1)
        if not torch.compiler.is_exporting() and tokens.shape[1] <= self.window:
            return self._vectors(tokens)
        windows = self._windows(tokens)
        vectors = self._vectors(windows.flatten(0, 1)).unflatten(0, (tokens.shape[0], -1))
        # Each window has the same say, or a short last one would be drowned.
        used = windows[..., self.opening + len(self.prompt), None] != self.padding
        return F.normalize((vectors * used).sum(1))

    def _windows(self, tokens: Tensor) -> Tensor:
        """[text, window, place], each opened and closed as a text of its own would be."""
        head, tail = self.opening + len(self.prompt), self.closing
        stride, width = self.window - head - tail, torch.sym_min(tokens.shape[1], self.window)
        count = (torch.sym_max(tokens.shape[1] - head - tail, 1) + stride - 1) // stride
        starts = stride * torch.arange(count, device=tokens.device)[:, None]
        places, ends = (
            torch.arange(width, device=tokens.device),
            self.lengths(tokens)[:, None, None],
        )
        closes = (places >= self.window - tail) & (starts + self.window < ends)
        taken = torch.where(places < head, 0, torch.where(closes, ends - self.window, starts))
        taken = taken + places
        real = (taken < ends) & ((starts == 0) | (starts + head + tail < ends))
        found = tokens.gather(1, (taken * real).flatten(1)).view_as(taken)
        return found.where(real, self.padding)

    def _vectors(self, tokens: Tensor) -> Tensor:
        real = tokens != self.padding
        # Given a plain mask, transformers waits for the device to say whether there is padding.
        mask = real.long()
        if self.training and self.takes_ready_mask:
            mask = (real[:, None, None].float() - 1) * 1e4
        states = self.body(input_ids=tokens, attention_mask=mask).last_hidden_state.float()
        return F.normalize(self.after(self._pooled(states, real)))

    def _pooled(self, states: Tensor, real: Tensor) -> Tensor:
        if self.name.pooling == "cls":
            return states[:, 0]
        places = real.long().cumsum(1) * real
        if not self.name.pools_prompt and len(self.prompt):
            real = places > self.opening + len(self.prompt)
        if self.name.pooling == "max":
            return states.where(real[..., None], -1e4).amax(1)
        weights = real * places if self.name.pooling == "weightedmean" else real
        if self.name.pooling == "lasttoken":
            weights = places == places.amax(1, keepdim=True)
        return (states * weights[..., None]).sum(1) / weights.sum(1, keepdim=True).clamp_min(1)

    def tokenize(self, texts: list[str], longest: int | None = None) -> Tensor:
        return self.padded(self.token_lists(texts, longest))

    def token_lists(self, texts: list[str], longest: int | None = None) -> list[list[int]]:
        longest = longest or self.longest
        # No token is this long; without the cut a whole book would be tokenised for its start.
        heads = [text[: 20 * longest] for text in texts]
        options = {"return_attention_mask": False, "return_token_type_ids": False}
        return self.tokenizer(heads, truncation=True, max_length=longest, **options)["input_ids"]

    def padded(self, rows: list[list[int]], width: int = 1) -> Tensor:
        width = max(width, *map(len, rows))
        return torch.tensor(
            [r + [self.padding] * (width - len(r)) for r in rows], dtype=torch.int32
        )

    def portable_tokenizer(self, longest: int) -> str:
        """A file for the `tokenizers` library that cuts and pads as `tokenize` does."""
        backend = copy.deepcopy(self.tokenizer.backend_tokenizer)
        backend.enable_truncation(longest)
        backend.enable_padding(pad_id=self.padding, pad_token=self.tokenizer.pad_token)
        return backend.to_str()

    def lengths(self, tokens: Tensor) -> Tensor:
        places = torch.arange(1, tokens.shape[1] + 1, device=tokens.device)
        return ((tokens != self.padding) * places).amax(1).clamp_min(1)

    def view(self, tokens: Tensor, kind: str) -> Tensor:
        return tokens[:, : int(self.lengths(tokens).max())].long()

"""Hashed character n-grams, for the codes, names and jargon that an encoder blurs.

The letters are read back from the tokens, so an exported model needs no other input for them.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

# The n-grams are hashed into this many features.
NGRAM_FEATURES = 1024
_SHORTEST_NGRAM = 2
_LONGEST_NGRAM = 5
# Any further letters of a token are dropped.
_LETTERS_IN_TOKEN = 16
# Each feature has one bucket that adds to it and one that subtracts from it.
_BUCKETS = 2 * NGRAM_FEATURES
# These make a rolling hash that stays within 64 bits. Stored runs depend on their values.
_MODULUS = 2**31 - 1
_HASH_MULTIPLIER = 1_000_003
_LETTER_MULTIPLIER = 7919
_BUCKET_DIVISOR = 7
_START_OF_TEXT = "\x02"
# SentencePiece and byte-level BPE write a space as one of these.
_SPACE_MARKS = "▁Ġ"


class CharNgrams(nn.Module):
    """The character n-grams of tokenised texts, as unit vectors of `NGRAM_FEATURES`."""

    def __init__(self, tokenizer: Any) -> None:
        super().__init__()
        spellings = np.array(_token_spellings(tokenizer), dtype=f"U{_LETTERS_IN_TOKEN}")
        code_points = spellings.view(np.int32).reshape(len(spellings), -1)
        self.letters = nn.Buffer(torch.from_numpy(code_points), persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        """Map tokens of shape (texts, length) to features of shape (texts, NGRAM_FEATURES)."""
        letters = self._letters_of(tokens)
        counts = torch.zeros(tokens.shape[0], _BUCKETS, device=tokens.device)
        hashes = letters
        for length in range(_SHORTEST_NGRAM, _LONGEST_NGRAM + 1):
            last = letters[:, length - 1 :]
            hashes = (hashes[:, :-1] + last * _LETTER_MULTIPLIER) * _HASH_MULTIPLIER % _MODULUS
            buckets = hashes // _BUCKET_DIVISOR % _BUCKETS
            counts = counts.scatter_add(1, buckets, (last > 0).float())
        # With signs, n-grams that share a feature cancel as often as they add up.
        plus, minus = counts.clamp_max(1).chunk(2, dim=1)
        return F.normalize(plus - minus)

    def _letters_of(self, tokens: Tensor) -> Tensor:
        """Give each text's code points with no gaps between its tokens, and zeros after them."""
        with_gaps = self.letters[tokens].flatten(1).long()
        with_gaps = F.pad(with_gaps, (1, 0), value=ord(_START_OF_TEXT))
        is_letter = with_gaps > 0
        # All gaps are sent to position 0, which is then cut off.
        positions = is_letter.long().cumsum(dim=1) * is_letter
        zeros = torch.zeros_like(F.pad(with_gaps, (0, 1)))
        letters = zeros.scatter(1, positions, with_gaps)[:, 1:]
        if torch.compiler.is_exporting():
            return letters
        return letters[:, : int(positions.max()) + _LONGEST_NGRAM]


def _token_spellings(tokenizer: Any) -> list[str]:
    """Spell each token in lower case, by its id, with a space in front if it starts a word."""
    vocabulary = tokenizer.get_vocab()
    marks_spaces = any(token[0] in _SPACE_MARKS for token in vocabulary if token)
    to_spaces = str.maketrans(dict.fromkeys(_SPACE_MARKS, " "))
    special_ids = set(tokenizer.all_special_ids)
    spellings = [""] * (max(vocabulary.values()) + 1)
    for token, token_id in vocabulary.items():
        if token_id in special_ids:
            continue
        # WordPiece marks no spaces, but starts the rest of a word with "##".
        spelling = token.translate(to_spaces) if marks_spaces else f" {token}"
        spellings[token_id] = spelling.removeprefix(" ##").lower()
    return spellings

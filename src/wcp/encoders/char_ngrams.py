"""Which runs of letters a text has, for codes, names and jargon that an encoder blurs.

The letters are read back from the tokens, so an exported model needs no other input for them.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

NGRAM_FEATURES = 1024  # features, into which the runs are hashed
_LONGEST_RUN, _LETTERS_IN_TOKEN, _PRIME, _MIXER = 5, 16, 2**31 - 1, 1_000_003
_START, _SPACE = "\x02", " "


class CharNgrams(nn.Module):
    def __init__(self, tokenizer: Any) -> None:
        super().__init__()
        vocabulary = tokenizer.get_vocab()
        spaced = any(token[0] in "▁Ġ" for token in vocabulary if token)
        pieces, special = [""] * (max(vocabulary.values()) + 1), set(tokenizer.all_special_ids)
        for token, code in vocabulary.items():
            piece = token.replace("▁", _SPACE).replace("Ġ", _SPACE) if spaced else _SPACE + token
            pieces[code] = "" if code in special else piece.removeprefix(" ##").lower()
        letters = np.array(pieces, f"U{_LETTERS_IN_TOKEN}").view(np.int32).reshape(len(pieces), -1)
        self.letters = nn.Buffer(torch.from_numpy(letters), persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        """Unit vectors."""
        letters = F.pad(self.letters[tokens].flatten(1).long(), (1, 0), value=ord(_START))
        # The gaps are closed, and all fall into a first place that is then cut off.
        places = (letters > 0).long().cumsum(1) * (letters > 0)
        text = torch.zeros_like(F.pad(letters, (0, 1))).scatter(1, places, letters)[:, 1:]
        if not torch.compiler.is_exporting():
            text = text[:, : int(places.max()) + _LONGEST_RUN]
        counts = torch.zeros(tokens.shape[0], 2 * NGRAM_FEATURES, device=tokens.device)
        hashes = text
        for length in range(2, _LONGEST_RUN + 1):
            last = text[:, length - 1 :]
            hashes = (hashes[:, :-1] + last * 7919) * _MIXER % _PRIME
            counts = counts.scatter_add(1, hashes // 7 % (2 * NGRAM_FEATURES), (last > 0).float())
        # With signs, runs that share a feature cancel as often as they add up.
        plus, minus = counts.clamp_max(1).chunk(2, 1)
        return F.normalize(plus - minus)

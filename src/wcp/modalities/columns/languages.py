"""Whether texts are in English, which the quickest encoder needs."""

import re
from collections.abc import Iterable

# Above this share of foreign texts, the slower encoder is used, which is a little worse at English.
_FOREIGN_TEXT_SHARE = 0.1
# A foreign text has at least this share of unknown words, and at most one function word in ten.
_UNKNOWN_WORD_SHARE = 0.3
_WORDS_PER_FUNCTION_WORD = 10
# Other languages in Latin letters lack these words, or seldom use them.
_FUNCTION_WORD = re.compile(
    "the|and|of|to|is|are|its?|this|that|my|your?|i|we|they|what|how|why|when|where|who|which|for|"
    "with|from|not|can|have|has|be|by|at|but|about|there|would|should|does|did"
)
_LETTERS_READ = 2000
# Neither a text nor a part of a compound says anything with fewer letters than this.
_FEWEST_LETTERS = 4
_LONGEST_FIRST_PART = 11


def are_english(texts: Iterable[str], vocabulary: set[str]) -> bool:
    """Tell whether nearly all `texts` are in English, going by an English `vocabulary`.

    Codes with digits, and texts of one short word, count as neither English nor foreign.
    """
    are_foreign = []
    for text in texts:
        pieces = re.findall(r"\w+", text[:_LETTERS_READ].lower())
        words = [piece for piece in pieces if piece.isalpha()]
        if sum(map(len, words)) >= _FEWEST_LETTERS:
            are_foreign.append(_is_foreign(words, vocabulary))
    return sum(are_foreign) <= _FOREIGN_TEXT_SHARE * len(are_foreign)


def _is_foreign(words: list[str], vocabulary: set[str]) -> bool:
    unknown_words = [word for word in words if not _is_known(word, vocabulary)]
    function_words = [word for word in words if _FUNCTION_WORD.fullmatch(word)]
    has_many_unknown = len(unknown_words) >= _UNKNOWN_WORD_SHARE * len(words)
    has_little_grammar = len(function_words) <= len(words) // _WORDS_PER_FUNCTION_WORD
    return has_many_unknown and has_little_grammar


def _is_known(word: str, vocabulary: set[str]) -> bool:
    """Tell whether `word` is in the vocabulary, or is a compound of two words that are."""
    if not word.isascii():
        return False
    if word in vocabulary:
        return True
    last_cut = min(_LONGEST_FIRST_PART, len(word) - _FEWEST_LETTERS)
    cuts = range(_FEWEST_LETTERS, last_cut + 1)
    return any(word[:cut] in vocabulary and word[cut:] in vocabulary for cut in cuts)

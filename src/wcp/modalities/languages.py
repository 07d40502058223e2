"""Whether texts are in English, which the quickest encoder needs."""

import re
from collections.abc import Iterable

# Of the texts that must be foreign for the slower encoder, which is a little worse at English.
_FOREIGN_SHARE = 0.1
_UNKNOWN_WORDS = 0.3
# Words of grammar that other languages in Latin letters lack, or seldom use.
_ENGLISH = re.compile(
    "the|and|of|to|is|are|its?|this|that|my|your?|i|we|they|what|how|why|when|where|who|which|for|"
    "with|from|not|can|have|has|be|by|at|but|about|there|would|should|does|did"
)


def are_english(texts: Iterable[str], vocabulary: set[str]) -> bool:
    """A text is foreign if an English `vocabulary` lacks many of its words, and it has little
    English grammar. Codes with digits, and texts of one short word, count as neither."""
    verdicts = []
    for text in texts:
        words = [word for word in re.findall(r"\w+", text[:2000].lower()) if word.isalpha()]
        if sum(map(len, words)) >= 4:
            unknown = sum(not _is_known(word, vocabulary) for word in words)
            little = sum(bool(_ENGLISH.fullmatch(word)) for word in words)
            verdicts.append(unknown >= _UNKNOWN_WORDS * len(words) and little <= len(words) // 10)
    return sum(verdicts) <= _FOREIGN_SHARE * len(verdicts)


def _is_known(word: str, vocabulary: set[str]) -> bool:
    halves = ({word[:cut], word[cut:]} for cut in range(4, min(12, len(word) - 3)))
    return word.isascii() and (word in vocabulary or any(two <= vocabulary for two in halves))

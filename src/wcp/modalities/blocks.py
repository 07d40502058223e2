"""The named blocks of a table's matrix of features."""

from typing import NamedTuple

from torch import Tensor


class FeatureBlocks(NamedTuple):
    """Which features are of which sort. The blocks follow each other in this order.

    Parameters
    ----------
    plain : slice
        The scaled numbers, the flags for missing ones, and the flags for categories.
    embeddings : slice
        The vectors of the pretrained encoders.
    char_ngrams : slice
        The hashed character n-grams of all text columns together.
    """

    plain: slice
    embeddings: slice
    char_ngrams: slice

    @property
    def dense(self) -> slice:
        """The plain features and the embeddings."""
        return slice(self.plain.start, self.embeddings.stop)


def width_of(block: slice) -> int:
    """Count the features in a block."""
    return block.stop - block.start


class NameFeatures(NamedTuple):
    """The outputs' names as `vectors`, comparable with one `block` of the rows' features."""

    vectors: Tensor
    block: slice


class NameEmbeddings(NamedTuple):
    """The outputs' names, encoded as the rows are: by meaning, and for texts by their letters."""

    meaning: NameFeatures
    char_ngrams: NameFeatures | None = None

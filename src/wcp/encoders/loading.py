"""Loading a pretrained encoder by its name, from the Hugging Face Hub or a folder."""

from functools import lru_cache
from pathlib import Path

from wcp.common import InputError
from wcp.encoders.base import Encoder
from wcp.encoders.char_ngrams import CharNgrams
from wcp.encoders.hub import EncoderName, digest_of
from wcp.encoders.image import ImageEncoder
from wcp.encoders.text import TextEncoder

# The `kind` of an `EncoderName` is one of these keys.
ENCODER_TYPES: dict[str, type[Encoder]] = {
    TextEncoder.kind: TextEncoder,
    ImageEncoder.kind: ImageEncoder,
}


@lru_cache(maxsize=2)
def load_encoder(name: EncoderName) -> Encoder:
    """Load the encoder at exactly that revision. It is shared, so copy it before changing it."""
    folder = name.folder
    if Path(name.name).is_dir() and digest_of(folder) != name.revision:
        raise InputError(f"The encoder in {folder} has changed since this run was trained.")
    try:
        return ENCODER_TYPES[name.kind].load(folder, name).eval()
    except (OSError, ValueError, KeyError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"Cannot load the encoder {name.name!r}: {reason}") from error


@lru_cache(maxsize=2)
def load_char_ngrams(name: EncoderName) -> CharNgrams:
    """Build the module that reads character n-grams from this encoder's tokens."""
    return CharNgrams(load_encoder(name).tokenizer)

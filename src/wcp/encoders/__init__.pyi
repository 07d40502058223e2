from .base import Encoder as Encoder
from .captions import caption_vectors as caption_vectors, reads_captions as reads_captions
from .char_ngrams import NGRAM_FEATURES as NGRAM_FEATURES
from .hub import EncoderName as EncoderName
from .image import ImageEncoder as ImageEncoder
from .inference import inference_encoder as inference_encoder
from .loading import load_char_ngrams as load_char_ngrams, load_encoder as load_encoder
from .text import TextEncoder as TextEncoder

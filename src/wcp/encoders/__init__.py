"""Pretrained encoders of texts and images."""

from wcp.encoders.char_ngrams import NGRAM_FEATURES
from wcp.encoders.hub import EncoderName
from wcp.encoders.image import ImageEncoder
from wcp.encoders.inference import inference_encoder
from wcp.encoders.loading import caption_vectors, load_char_ngrams, load_encoder, reads_captions
from wcp.encoders.text import TextEncoder

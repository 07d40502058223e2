"""Torch modules: the networks, the pretrained encoders, and what wraps them."""

from wcp.networks.architectures import OwnModel, build_network
from wcp.networks.committee import Committee, Vote
from wcp.networks.encoders import caption_vectors, load_encoder, load_spelling, reads_captions
from wcp.networks.fitted import Fitted, Network, copy_on
from wcp.networks.hub import EncoderName
from wcp.networks.image_encoder import ImageEncoder
from wcp.networks.neighbours import nearest_neighbours, random_walk
from wcp.networks.projection import Projection
from wcp.networks.spelling import SPELLING
from wcp.networks.text_encoder import TextEncoder
from wcp.networks.tuning import tuned_encoder

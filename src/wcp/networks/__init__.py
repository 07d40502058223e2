"""Torch modules: the networks, the pretrained encoders, and what wraps them."""

from wcp.networks.architectures import OwnModel, build_network
from wcp.networks.committee import Committee, Vote
from wcp.networks.encoders import MOST_TOKENS, EncoderName, ImageEncoder, TextEncoder, load_encoder
from wcp.networks.fitted import Fitted, Network, as_scores, copy_on
from wcp.networks.neighbours import nearest_neighbours, random_walk
from wcp.networks.projection import Projection

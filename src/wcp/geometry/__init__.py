"""Which rows are near which."""

from wcp.geometry.neighbours import nearest_neighbours, random_walk
from wcp.geometry.projection import Projection

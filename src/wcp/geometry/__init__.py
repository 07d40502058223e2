"""Nearest neighbours, their graph, and the projection in which distances are measured."""

from wcp.geometry.neighbours import nearest_neighbours, random_walk
from wcp.geometry.projection import Projection

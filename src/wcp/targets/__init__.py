"""Kinds of answer, one file each."""

from wcp.targets.base import DRAWS, UNLABELED, Mix, Survey, Target
from wcp.targets.classes import Classes, draw_labels
from wcp.targets.number import Number
from wcp.targets.tags import Tags

TARGETS: dict[str, type[Target]] = {kind.kind: kind for kind in (Classes, Number, Tags)}

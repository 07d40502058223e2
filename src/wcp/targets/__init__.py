"""Kinds of answer, one file each."""

from wcp.targets.base import DRAWS, UNLABELED, Mix, Survey, Target
from wcp.targets.classes import Classes, draw_labels

TARGETS: dict[str, type[Target]] = {target.kind: target for target in (Classes,)}

"""Kinds of answer, one file each."""

from wcp.targets.base import Target
from wcp.targets.classes import Classes

TARGETS: dict[str, type[Target]] = {target.kind: target for target in (Classes,)}

"""The kinds of target: classes, a number and tags. Each is one class, behind `Target`."""

from wcp.targets.base import UNLABELED, Acceptance, Metrics, Target
from wcp.targets.classes import Classes
from wcp.targets.ensemble_defaults import EnsembleDefaults, LearnerName
from wcp.targets.number import Number
from wcp.targets.sampling import draw_labels
from wcp.targets.tags import Tags

# A stored run names its target by one of these keys.
TARGETS: dict[str, type[Target]] = {target.kind: target for target in (Classes, Number, Tags)}

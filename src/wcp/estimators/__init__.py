"""The scikit-learn estimators, one for each kind of target."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wcp.estimators.base import Estimator, PathLike
from wcp.estimators.classifier import WCPClassifier
from wcp.estimators.regressor import WCPRegressor
from wcp.estimators.tagger import WCPTagger
from wcp.learners import Learner
from wcp.nn import OwnModel
from wcp.run.store import read_run

ESTIMATORS: dict[str, Any] = {"classes": WCPClassifier, "number": WCPRegressor, "tags": WCPTagger}
# The parameters that a loaded run takes over. Others may name code, and are only a record.
_RESTORED = "steps time encoder finetune flip ignore unlabeled safeguard classes random_state"


def load(folder: PathLike, model: OwnModel | None = None, learners: Sequence[Learner] = ()) -> Any:
    """The estimator saved in `folder`. It needs your own `model` or `learners` again."""
    run, stored = read_run(Path(folder), model, learners)
    parameters = {name: stored[name] for name in _RESTORED.split() if name in stored}
    estimator = ESTIMATORS[run.target.kind](model=model, learners=learners, **parameters)
    estimator.run_ = run
    return estimator

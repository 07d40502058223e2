"""The scikit-learn estimators, one for each kind of target."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wcp.estimators.base import Estimator, PathLike
from wcp.estimators.classifier import WCPClassifier
from wcp.estimators.regressor import WCPRegressor
from wcp.estimators.tagger import WCPTagger
from wcp.nn import OwnModel
from wcp.run.store import read_run

# The keys are those of `TARGETS`.
ESTIMATORS: dict[str, Any] = {
    estimator.target_class.kind: estimator for estimator in (WCPClassifier, WCPRegressor, WCPTagger)
}

# A loaded estimator takes these parameters over. The others may name code, and are only a record.
_RESTORED_PARAMETERS = (
    "steps",
    "time",
    "encoder",
    "finetune",
    "flip",
    "ignore",
    "unlabeled",
    "safeguard",
    "classes",
    "random_state",
)


def load(folder: PathLike, model: OwnModel | None = None, learners: Sequence[Any] = ()) -> Any:
    """Load the estimator that `save` or `wcp train` wrote.

    A run holds tensors and JSON, and never code or a pickle. So whatever code of your own it was
    trained with must be passed again.

    Parameters
    ----------
    folder : str or path-like
        The run's folder.
    model : torch.nn.Module, callable or str, default=None
        Your own network, if the run was trained with one. It gets the stored weights.
    learners : list of estimators or of wcp.learners.Learner, default=()
        The `learners` that the run was trained with. A scikit-learn estimator must have the same
        parameters, and a clone of it is refitted from the rows that the run stores.

    Returns
    -------
    WCPClassifier, WCPRegressor or WCPTagger
        The fitted estimator. Its `method`, `search`, `mask` and `settings`, which may name code,
        and the parameters that describe a machine are at their defaults.

    Raises
    ------
    InputError
        If the folder holds no finished run, if the run is damaged or of a newer format, or if it
        needs a `model` or `learners` that were not passed.

    Examples
    --------
    >>> import wcp
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_iris(return_X_y=True)
    >>> model = wcp.WCPClassifier(learners=[GaussianNB()], steps=10, random_state=0)
    >>> model.fit(X[::5], y[::5], X_unlabeled=X).save("run")
    >>> wcp.load("run", learners=[GaussianNB()]).predict(X[:3])
    array([0, 0, 0])
    """
    run, stored = read_run(Path(folder), model, learners)
    parameters = {name: stored[name] for name in _RESTORED_PARAMETERS if name in stored}
    estimator = ESTIMATORS[run.target.kind](model=model, learners=learners, **parameters)
    estimator.run_ = run
    return estimator

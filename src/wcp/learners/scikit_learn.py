"""A scikit-learn estimator as a learner.

A run holds no pickle. So it stores the estimator's training rows and its seed, and loading fits the
estimator again, which the user passes once more.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wcp.common import InputError, log
from wcp.ensemble import Fit, Learner, Pool
from wcp.nn import Fitted, OwnModel
from wcp.targets import Target

# Trees and neighbours give probabilities of exactly 0, whose score would be infinite.
_LEAST_PROBABILITY = 0.002
# These parameters do not change what is learnt, so they may differ when a run is loaded.
_INCIDENTAL_PARAMETERS = ("n_jobs", "verbose")
_MOST_DIFFERENCES_SHOWN = 3
# The scores of this many rows are stored, to tell whether loading has given the same model.
_CHECKED_ROWS = 50


class SklearnModel(Fitted):
    """A clone of an estimator, fitted to the rows in this module's buffers."""

    features: Tensor
    codes: Tensor
    weights: Tensor
    seed: Tensor
    check_scores: Tensor

    def __init__(self, estimator: Any, target: Target, **tensors: Tensor) -> None:
        super().__init__(**tensors)
        self.estimator = estimator
        self.target = target

    def forward(self, rows: Tensor) -> Tensor:
        # A NaN would spoil the whole blend, whereas a score of 0 favours nothing.
        return self._scores(_as_array(rows)).nan_to_num().to(rows)

    def fit_estimator(self) -> None:
        """Replace the estimator with a fitted clone, or raise `InputError` if it does not suit."""
        from sklearn.base import clone

        self.estimator = clone(self.estimator)
        _seed_where_unset(self.estimator, int(self.seed))
        features = _as_array(self.features)
        labels = self._training_labels()
        weighting = _weight_argument(self.estimator, self.weights)
        try:
            self.estimator.fit(features, labels, **weighting)
            scores = self._scores(features[:1])
        except (ValueError, TypeError) as error:
            raise self._unsuited(str(error).strip(), labels) from error
        if scores.shape != (1, len(self.target.names)):
            raise self._unsuited("It does not give one score for each output", labels)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        super()._load_from_state_dict(state, prefix, *rest)
        self.fit_estimator()
        if not torch.allclose(self.scores_to_check(), self.check_scores, rtol=1e-3, atol=1e-3):
            log.warning(
                f"{_class_name(self.estimator)} has learnt something else than when the run was "
                "trained, so the predictions and their stated error may differ. Its code, its "
                "randomness or scikit-learn has changed. Train the run again."
            )

    def scores_to_check(self) -> Tensor:
        """Score the points halfway between training rows, which a model cannot know by heart."""
        rows = self.features[:_CHECKED_ROWS].double()
        return self((rows + rows.roll(1, dims=0)) / 2)

    def _training_labels(self) -> np.ndarray:
        """Give the codes for a classifier, and the scores to aim at for a regressor."""
        from sklearn.base import is_classifier

        if is_classifier(self.estimator):
            vectors = self.target.label_vectors(self.codes)
            if not ((vectors == 0) | (vectors == 1)).all():
                raise InputError(
                    f"{_class_name(self.estimator)} is a classifier, and these labels are "
                    "continuous. Pass a regressor in learners=."
                )
            labels = self.codes.long()
        else:
            labels = self.target.regression_targets(self.codes).double()
        # Scikit-learn takes a single output as a vector.
        return labels.squeeze(dim=-1).numpy()

    def _scores(self, features: np.ndarray) -> Tensor:
        from sklearn.base import is_classifier

        if not is_classifier(self.estimator):
            return torch.tensor(self.estimator.predict(features)).reshape(len(features), -1)
        if hasattr(self.estimator, "predict_proba"):
            probabilities = torch.tensor(self._probabilities(features))
            return self.target.constant_scores(probabilities.clamp_min(_LEAST_PROBABILITY))
        if not hasattr(self.estimator, "decision_function"):
            raise ValueError("It has neither predict_proba nor decision_function")
        margins = torch.tensor(self.estimator.decision_function(features))
        margins = margins.reshape(len(features), -1)
        if margins.shape[1] < len(self.target.names):  # Two classes come as one log-odds.
            return torch.cat([-margins, margins], dim=1) / 2
        return margins

    def _probabilities(self, features: np.ndarray) -> np.ndarray:
        """Give one column for each output, whichever of its layouts scikit-learn uses."""
        probabilities = self.estimator.predict_proba(features)
        # An output of zeros and ones may come as a classification of its own, and may have had
        # only one of the two values. Its mean is the probability of a one in either case.
        if isinstance(probabilities, list):
            outputs = zip(probabilities, self.estimator.classes_, strict=True)
            return np.column_stack([by_value @ values for by_value, values in outputs])
        if len(self.target.names) == 1:
            return probabilities @ self.estimator.classes_[:, None]
        return probabilities

    def _unsuited(self, reason: str, labels: np.ndarray) -> InputError:
        message = f"{_class_name(self.estimator)} cannot learn from these labels. "
        message += f"{reason.rstrip('.')}."
        if labels.ndim > 1:
            message += (
                f" Each row has {labels.shape[1]:,} outputs. If the estimator takes only one, wrap "
                "it in OneVsRestClassifier or MultiOutputRegressor."
            )
        return InputError(message)


@dataclass(eq=False)
class SklearnLearner(Learner):
    """Fit a clone of `estimator` for each fold. The estimator itself is never changed."""

    estimator: Any
    name: str

    def fit(self, pool: Pool, visible: Tensor) -> SklearnModel:
        rows, codes, weights = pool.examples(visible)
        model = SklearnModel(
            self.estimator,
            pool.target,
            features=rows,
            codes=codes,
            weights=weights,
            seed=torch.randint(2**31 - 1, ()),
        )
        model.fit_estimator()
        model.check_scores = model.scores_to_check()
        return model

    def fit_folds(self, pool: Pool) -> Fit:
        design = {"parameters": _parameters_of(self.estimator)}
        return replace(super().fit_folds(pool), design=design)

    def blank(  # type: ignore[override]
        self, design: Mapping[str, Any], target: Target, own: OwnModel | None
    ) -> SklearnModel:
        """Make the model that loading will fit, if the parameters are those that were stored."""
        stored = design["parameters"]
        given = _parameters_of(self.estimator)
        # A parameter that only one side has came or went with a release of scikit-learn.
        differences = [
            f"{name} was {value!r}, not {given[name]!r}"
            for name, value in stored.items()
            if name in given and given[name] != value
        ]
        if differences:
            shown = "; ".join(differences[:_MOST_DIFFERENCES_SHOWN])
            raise InputError(
                f"The run's learner {self.name!r} had other parameters: {shown}. "
                "Pass the same learners as in training, in the same order."
            )
        return SklearnModel(self.estimator, target)


def as_learners(given: Iterable[Any]) -> list[Learner]:
    """Turn the user's `learners=` into learners with distinct names.

    A `Learner` stays as it is. An estimator is named after its class, or after that of a pipeline's
    last step, and a repeated name gets a number: "SVC", "SVC_2".
    """
    if hasattr(given, "fit") or isinstance(given, str) or not isinstance(given, Iterable):
        raise InputError("learners must be a list, such as [LogisticRegression()].")
    given = list(given)
    names = [learner.name for learner in given if isinstance(learner, Learner)]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"There already is a learner called {name!r}.")

    learners: list[Learner] = []
    for learner in given:
        if not isinstance(learner, Learner):
            _require_predictor(learner)
            names.append(_unused_name(_class_name(learner), names))
            learner = SklearnLearner(estimator=learner, name=names[-1])
        learners.append(learner)
    return learners


def _require_predictor(estimator: Any) -> None:
    from sklearn.base import is_classifier, is_regressor

    if isinstance(estimator, type):
        raise InputError(f"learners takes instances. Write {estimator.__name__}().")
    is_estimator = hasattr(estimator, "__sklearn_tags__")
    if not (is_estimator and (is_classifier(estimator) or is_regressor(estimator))):
        raise InputError(
            f"{estimator!r:.100} cannot be a learner. Pass a scikit-learn classifier or regressor, "
            "or a wcp.learners.Learner."
        )


def _unused_name(stem: str, taken: Sequence[str]) -> str:
    name = stem
    number = 1
    while name in taken:
        number += 1
        name = f"{stem}_{number}"
    return name


def _last_step(estimator: Any) -> tuple[str, Any]:
    """Give the estimator at the end of any pipelines, after the prefix of its parameters."""
    from sklearn.pipeline import Pipeline

    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


def _class_name(estimator: Any) -> str:
    _, last_step = _last_step(estimator)
    return type(last_step).__name__


def _weight_argument(estimator: Any, weights: Tensor) -> dict[str, np.ndarray]:
    """Give `fit` its sample weights, unless they are all alike or it takes none."""
    from sklearn.utils.validation import has_fit_parameter

    prefix, last_step = _last_step(estimator)
    if (weights == 1).all() or not has_fit_parameter(last_step, "sample_weight"):
        return {}
    return {f"{prefix}sample_weight": weights.double().numpy()}


def _seed_where_unset(estimator: Any, seed: int) -> None:
    for name, value in estimator.get_params().items():
        if name.split("__")[-1] == "random_state" and value is None:
            estimator.set_params(**{name: seed})


def _as_array(rows: Tensor) -> np.ndarray:
    """Flatten each row, in the one type that serves both fitting and predicting."""
    return rows.detach().cpu().flatten(1).double().numpy()


def _parameters_of(estimator: Any) -> dict[str, Any]:
    return {
        name: _described(value)
        for name, value in estimator.get_params().items()
        if name.split("__")[-1] not in _INCIDENTAL_PARAMETERS
    }


def _described(value: Any) -> Any:
    """Describe a parameter as JSON that is the same in every process."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, Mapping):
        return {str(key): _described(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_described(item) for item in value]
    if hasattr(value, "__name__"):  # It is a function or a class.
        return value.__name__
    if hasattr(value, "get_params"):  # Its own parameters are listed beside it.
        return type(value).__name__
    return re.sub(r" at 0x\w+", "", repr(value))

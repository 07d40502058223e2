"""The base of the estimators: their parameters, and whatever suits every kind of target."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator
from sklearn.utils import Tags as EstimatorTags, check_random_state
from sklearn.utils.validation import check_is_fitted

from wcp.active.selection import suggestions
from wcp.common import InputError, limits, log, progress_bar
from wcp.common.options import AUDITED, CHECKPOINT_EVERY, SUGGESTIONS, seconds_in
from wcp.common.plugins import look_up
from wcp.data.examples import Examples, as_examples, concat_rows, take
from wcp.data.parsing.labels import as_labels, as_weights, is_unlabeled
from wcp.ensemble import HashOrder
from wcp.learners import as_learners
from wcp.learners.config import FitConfig
from wcp.methods import METHODS
from wcp.modalities import Request, fit_modality
from wcp.nn import OwnModel
from wcp.run.encoded_data import Labels
from wcp.run.evaluation import evaluate
from wcp.run.export import export_onnx
from wcp.run.fit import CheckpointOptions, fit_run
from wcp.run.store import write_run
from wcp.storage.run_files import is_finished
from wcp.targets import Metrics, Target
from wcp.training import ranks
from wcp.training.runtime import Runtime
from wcp.uncertainty import Evidence

PathLike = str | os.PathLike[str]

# These describe the machine or the process and not the model, so a run does not store them.
_LOCAL_PARAMETERS = ("device", "compile", "checkpoints", "checkpoint_every", "verbose")


class ScoringInputs(NamedTuple):
    """What `score` compares. A row without a label has a weight of 0."""

    predictions: np.ndarray
    codes: np.ndarray
    weights: np.ndarray


@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(BaseEstimator):
    """The base of the estimators. `WCPClassifier` documents the parameters.

    A subclass needs only to name its `target_class`. For `wcp.load` to find them, the target goes
    in `wcp.targets.TARGETS` and the estimator in `wcp.estimators.ESTIMATORS`, under the target's
    `kind`. All that a fit leaves is in `run_`, and the other fitted attributes only look into it.

    Attributes
    ----------
    target_class : type of Target
        The kind of target that it learns.
    multi_output : bool
        Whether a row's label may be a list, and `y` a matrix.
    """

    target_class: ClassVar[type[Target]]
    multi_output: ClassVar[bool] = False

    method: str | None = None
    search: Any = None
    mask: Any = None
    settings: Mapping[str, Any] | None = None
    steps: int | None = None
    time: float | str | None = None
    model: OwnModel | None = None
    learners: Sequence[Any] = ()
    encoder: str | None = None
    finetune: bool = False
    flip: bool = False
    ignore: Collection[str] | str = ()
    safeguard: bool = True
    device: str | None = None
    compile: bool | None = None
    checkpoints: PathLike | None = None
    checkpoint_every: float = CHECKPOINT_EVERY
    verbose: bool = False
    random_state: Any = None
    unlabeled: Any = None

    @property
    def evidence_(self) -> Evidence:
        """The model's own estimate of its error."""
        return self.run_.evidence

    @property
    def held_out_(self) -> pd.DataFrame:
        """The out-of-fold predictions for the labeled rows, indexed by their positions in `X`."""
        columns = getattr(self, "classes_", self.run_.target.names)
        held_out = self.run_.held_out
        if held_out is None:
            return pd.DataFrame(columns=columns)
        predictions = self.run_.target.exported(held_out.predictions).numpy()
        return pd.DataFrame(predictions, index=held_out.rows.numpy(), columns=columns).sort_index()

    @property
    def history_(self) -> list[dict[str, float]]:
        """The network's loss and learning rate in the course of its training."""
        return self.run_.history

    @property
    def n_iter_(self) -> int:
        """The steps that the network was trained for."""
        return int(self.history_[-1]["step"])

    @property
    def n_unlabeled_(self) -> int:
        """How many rows were taken as unlabeled."""
        return self.run_.unlabeled_rows

    @property
    def n_features_in_(self) -> int:
        """The number of columns in `X`."""
        return len(self.run_.modality.names) or self.run_.modality.shape[0]

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns in `X`, if they had any."""
        if not self.run_.modality.named:
            raise AttributeError("The columns of X had no names.")
        return np.array(self.run_.modality.names, dtype=object)

    def fit(self, X: Any, y: Any, X_unlabeled: Any = None, sample_weight: Any = None) -> Self:
        """Learn from labeled and unlabeled rows.

        Parameters
        ----------
        X : DataFrame, array-like or list, of length n_samples
            A table, whose columns may hold numbers, categories, dates, texts and images; an array
            of features or of images; or a list of texts, images or paths to images.
        y : array-like of length n_samples
            The labels, most of which may be missing.
        X_unlabeled : same kind as X, default=None
            More rows, which have no labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each label matters. A weight of 0 leaves its row unlabeled.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import wcp
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> model = wcp.WCPClassifier(steps=10, random_state=0)
        >>> model.fit(X[::10], y[::10], X_unlabeled=X[1::2]).n_unlabeled_
        75
        """
        config = self._fit_config()
        examples = as_examples(X)
        labels = self._training_labels(y, sample_weight, rows=len(examples))
        if X_unlabeled is not None:
            examples = concat_rows(examples, as_examples(X_unlabeled))
            labels = labels.padded_to(len(examples))
        checkpoints = None
        if self.checkpoints is not None:
            checkpoints = CheckpointOptions(
                folder=Path(self.checkpoints),
                every=self.checkpoint_every,
                parameters=self._stored_parameters(),
            )
        with progress_bar(self.verbose):
            self.run_ = fit_run(self._request(examples), labels, config, checkpoints)
        return self

    def predict(self, X: Any) -> Any:
        """Predict a label for each row.

        Parameters
        ----------
        X : DataFrame, array-like or list, of length n_samples
            Rows like those in `fit`. A table's columns are matched by name.

        Returns
        -------
        ndarray of shape (n_samples,)
            Classes in the labels' own spelling and type, or numbers in their own unit. A row whose
            image cannot be read gets None for a class, and NaN for a number.

        Examples
        --------
        >>> import wcp
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> model = wcp.WCPClassifier(steps=10, random_state=0).fit(X[::5], y[::5], X)
        >>> model.predict(X[[0, 60, 120]])
        array([0, 1, 2])
        """
        predictions = self._predictions(X)
        return self.run_.target.decide(predictions)

    def evaluate(self, X: Any, y: Any) -> Metrics:
        """Score the model on labeled rows, as `wcp evaluate --json` does.

        Parameters
        ----------
        X : DataFrame, array-like or list, of length n_samples
            The test rows.
        y : array-like of length n_samples
            Their labels. Rows without one are skipped.

        Returns
        -------
        dict
            The "error", in the unit of ``evidence_.error``; the "rows" that were scored; the
            held-out error and the share of each of the "learners"; the "columns" that matter; and
            the usual metrics of this kind of target, such as those by class under "classes".

        Examples
        --------
        >>> import wcp
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> model = wcp.WCPClassifier(steps=10, random_state=0).fit(X[::5], y[::5], X)
        >>> metrics = model.evaluate(X[1::5], y[1::5])
        >>> metrics["rows"], metrics["error"] < 0.2
        (30, True)
        """
        examples = as_examples(X)
        labels = self._as_labels(y, rows=len(examples))
        check_is_fitted(self)
        with progress_bar(self.verbose):
            return evaluate(self.run_, examples, labels, self.unlabeled, self._torch_device())

    def novelty(self, X: Any) -> np.ndarray:
        """Say how unlike every labeled class each row is.

        Parameters
        ----------
        X : DataFrame, array-like or list, of length n_samples
            Rows like those in `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            Scores between 0 and 1. From 0.5 up, `wcp predict` marks a row as novel.

        Examples
        --------
        >>> import wcp
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> model = wcp.WCPClassifier(steps=10, random_state=0).fit(X[::5], y[::5], X)
        >>> model.novelty([[5.0, 3.4, 1.5, 0.2], [9.0, 9.0, 0.1, 9.0]]) >= 0.5
        array([False,  True])
        """
        check_is_fitted(self)
        if self.run_.novelty is None:
            raise InputError("A run of release 0.1.0 cannot tell what is novel. Train it again.")
        with progress_bar(self.verbose):
            return self.run_.assess_examples(as_examples(X), self._torch_device()).novelty

    def audit(self, X: Any, y: Any = None, count: int = AUDITED) -> np.ndarray:
        """Draw unlabeled rows at random, to be labeled for `certify`.

        The same data gives the same draw, so once those rows have labels the next call goes on.

        Parameters
        ----------
        X : DataFrame, array-like or list, of length n_samples
            The rows to draw from.
        y : array-like of length n_samples, default=None
            The labels so far. By default no row has one.
        count : int, default=60
            How many rows to draw.

        Returns
        -------
        ndarray of shape (count,)
            Their positions in `X`. There are fewer if the unlabeled rows run out.

        Examples
        --------
        >>> import wcp
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> model = wcp.WCPClassifier(steps=10, random_state=0).fit(X[::5], y[::5], X)
        >>> model.audit(X, count=20).shape
        (20,)
        """
        check_is_fitted(self)
        examples = as_examples(X)
        hash_order = HashOrder(self.run_.modality.fingerprints(examples))
        _require_valid_count(count)
        return hash_order.draw(self._unlabeled_mask(y, rows=len(examples)))[:count]

    def suggest(self, X: Any, y: Any = None, count: int = SUGGESTIONS) -> np.ndarray:
        """Pick the unlabeled rows that are most worth labeling.

        Every fourth is drawn at random, which keeps the next fit's evidence true. Before `fit`, it
        picks a first batch that covers the data.

        Parameters
        ----------
        X : DataFrame, array-like or list, of length n_samples
            The rows to pick from.
        y : array-like of length n_samples, default=None
            The labels so far. By default no row has one.
        count : int, default=20
            How many rows to pick.

        Returns
        -------
        ndarray of shape (count,)
            Their positions in `X`, the best first. There are fewer if the unlabeled rows run out.

        Examples
        --------
        >>> import wcp
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> rows = wcp.WCPClassifier(random_state=0).suggest(X, count=10)
        >>> sorted(set(y[rows].tolist()))
        [0, 1, 2]
        """
        examples = as_examples(X)
        _require_valid_count(count)
        unlabeled = self._unlabeled_mask(y, rows=len(examples))
        runtime = Runtime.pick(self.device)
        run = getattr(self, "run_", None)
        with progress_bar(self.verbose), runtime.seeded(self._seed()):
            if run is None:
                # There is nothing to fine-tune on yet, so such an encoder is used as it is.
                request = replace(self._request(examples), finetune=False, frozen=self.finetune)
                modality = fit_modality(request)
            else:
                modality = run.modality
            return suggestions(examples, unlabeled, count, modality, runtime.device, run)

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        """Write the model as safetensors and JSON, for `wcp.load` and the `wcp` command.

        Parameters
        ----------
        folder : str or path-like
            The run's folder, which is made if it is missing.
        overwrite : bool, default=False
            Whether to replace a run that is there already.

        Raises
        ------
        FileExistsError
            If the folder holds a run, and `overwrite` is False.

        Examples
        --------
        >>> import wcp
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> model = wcp.WCPClassifier(steps=10, random_state=0).fit(X[::5], y[::5], X)
        >>> model.save("run")
        >>> wcp.load("run").classes_
        array([0, 1, 2])
        """
        check_is_fitted(self)
        if is_finished(Path(folder)) and not overwrite:
            raise FileExistsError(f"{folder} already holds a run. Pass overwrite=True.")
        write_run(Path(folder), self.run_, self._stored_parameters())

    def report(self, path: PathLike, X: Any, y: Any, test: tuple | None = None) -> Metrics | None:
        """Write an HTML page about the fit.

        Parameters
        ----------
        path : str or path-like
            The file to write. An earlier page is replaced.
        X : DataFrame, array-like or list, of length n_samples
            The rows that the model was fitted on.
        y : array-like of length n_samples
            The labels that it was fitted on.
        test : tuple of (X, y), default=None
            Test data to score. By default the page scores the held-out labels.

        Returns
        -------
        dict or None
            The metrics that the page shows, like those of `evaluate`. It is None if there is no
            test data and no label could be held out.

        Examples
        --------
        >>> import wcp
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> model = wcp.WCPClassifier(steps=10, random_state=0).fit(X[::5], y[::5])
        >>> model.report("report.html", X[::5], y[::5], test=(X[1::5], y[1::5]))["rows"]
        30
        """
        from wcp.report.fit_report import write_report

        check_is_fitted(self)
        examples = as_examples(X)
        runtime = Runtime.pick(self.device)
        codes = self._codes(y, rows=len(examples))
        test_metrics = None if test is None else self.evaluate(*test)
        return write_report(Path(path), self.run_, examples, codes, test_metrics, runtime)

    def export(self, path: PathLike) -> None:
        """Write the model as ONNX, which needs the `onnx` extra.

        Scaling, the encoder and the whole blend are inside, but parsing is not. A scikit-learn
        estimator among the `learners` cannot be exported.

        Parameters
        ----------
        path : str or path-like
            The file to write. Beside it, the same name with ".json" added describes the inputs.

        Examples
        --------
        >>> import wcp
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> model = wcp.WCPClassifier(steps=10, random_state=0).fit(X[::5], y[::5], X)
        >>> model.export("model.onnx")  # doctest: +SKIP
        """
        check_is_fitted(self)
        export_onnx(self.run_, Path(path))

    def __sklearn_tags__(self) -> EstimatorTags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        tags.target_tags.multi_output = self.multi_output
        return tags

    # The parameters, as the layers below take them

    def _fit_config(self) -> FitConfig:
        if self.steps is not None and (self.time is not None or not self.steps >= 1):
            raise InputError("Give either a number of steps, one or more, or a time.")
        if self.model is not None and self.finetune:
            raise InputError("Give either your own model or an encoder to fine-tune.")
        if self.method is not None:
            look_up("method", self.method, METHODS)  # A wrong name fails before any work is done.
        settings = {"search": self.search, "mask": self.mask, **(self.settings or {})}
        config = FitConfig(
            runtime=Runtime.pick(self.device, self.compile),
            seed=self._seed(),
            method=self.method,
            steps=self.steps,
            settings={name: value for name, value in settings.items() if value is not None},
            safeguard=self.safeguard,
            flip=self.flip,
            model=self.model,
            learners=as_learners(self.learners),
        )
        if self.time is None:
            return config
        seconds = seconds_in(self.time)
        return replace(config, seconds=seconds, deadline=monotonic() + seconds)

    def _seed(self) -> int:
        state = self.random_state
        if state is None and self.checkpoints:
            state = 0  # A fit can only be resumed under the seed that it was started with.
        return ranks.agreed(int(check_random_state(state).randint(2**31 - 1)))

    def _torch_device(self) -> torch.device:
        return Runtime.pick(self.device).device

    def _request(self, examples: Examples) -> Request:
        return Request(
            examples=examples,
            ignore=[self.ignore] if isinstance(self.ignore, str) else self.ignore,
            encoder=self.encoder,
            finetune=self.finetune,
            own_model=self.model is not None,
        )

    def _listing(self) -> Mapping[Any, str]:
        """Give the names that the user listed beforehand, each with its description."""
        return {}

    def _stored_parameters(self) -> dict[str, Any]:
        """Give the parameters as a run or a checkpoint records them, with code by its name."""
        parameters = self.get_params(deep=False)
        for name in _LOCAL_PARAMETERS:
            parameters.pop(name, None)
        parameters["learners"] = [learner.name for learner in as_learners(self.learners)]
        if not isinstance(self.model, str | None):
            parameters["model"] = getattr(self.model, "__name__", type(self.model).__name__)
        if isinstance(self.random_state, np.random.RandomState):
            parameters["random_state"] = None
        return parameters

    # Labels

    def _as_labels(self, y: Any, rows: int) -> np.ndarray:
        return as_labels(y, rows, several=self.multi_output)

    def _training_labels(self, y: Any, sample_weight: Any, rows: int) -> Labels:
        """Fit a target to the labels that have any weight, and encode them."""
        labels = self._as_labels(y, rows)
        weights = as_weights(sample_weight, rows)
        target = self.target_class.fit(
            labels[weights > 0],
            mark=self.unlabeled,
            column=getattr(y, "name", None),
            listing=self._listing(),
        )
        codes = target.encode(labels, self.unlabeled)
        codes[weights == 0] = target.blank
        return Labels(target, torch.tensor(codes), torch.tensor(weights))

    def _codes(self, y: Any, rows: int) -> np.ndarray:
        return self.run_.target.encode(self._as_labels(y, rows), self.unlabeled)

    def _unlabeled_mask(self, y: Any, rows: int) -> np.ndarray:
        """Tell which rows have no label, and raise `InputError` if there are none."""
        if y is None:
            unlabeled = np.ones(rows, dtype=bool)
        else:
            unlabeled = is_unlabeled(self._as_labels(y, rows), self.unlabeled)
        if not unlabeled.any():
            raise InputError("Every row has a label already.")
        return unlabeled

    # What the subclasses build their own methods from

    def _predictions(self, X: Any) -> np.ndarray:
        """Give the target's predictions, of shape (rows, outputs)."""
        check_is_fitted(self)
        with progress_bar(self.verbose):
            return self.run_.predictions(as_examples(X), self._torch_device())

    def _scoring_inputs(self, X: Any, y: Any, sample_weight: Any) -> ScoringInputs:
        predictions = self._predictions(X)
        codes = self._codes(y, rows=len(predictions))
        weights = 1.0 if sample_weight is None else sample_weight
        weights = np.where(self.run_.target.is_labeled(codes), weights, 0)
        return ScoringInputs(predictions, codes, weights)

    def _certified_threshold(self, X: Any, y: Any, precision: float) -> float:
        check_is_fitted(self)
        examples = as_examples(X)
        codes = self._codes(y, rows=len(examples))
        labeled = np.flatnonzero(self.run_.target.is_labeled(codes))
        audited = as_examples(take(examples, labeled))  # This refuses an audit of no rows.
        with progress_bar(self.verbose):
            device = self._torch_device()
            certificate = self.run_.certificate(audited, codes[labeled], precision, device)
        if certificate.threshold == np.inf:
            log.warning(certificate.shortfall(precision))
        return certificate.threshold


def _require_valid_count(count: int) -> None:
    if not 1 <= count <= limits.SUGGESTIONS:
        raise InputError(f"The count must be between 1 and {limits.SUGGESTIONS:,}.")

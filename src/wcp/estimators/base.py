"""What the estimators share: their parameters, the fit, and all that does not decide."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from time import monotonic
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from wcp.active.selection import suggestions
from wcp.common import InputError, limits, log, progress_bar
from wcp.common.options import AUDITED, CHECKPOINT_EVERY, SUGGESTIONS, seconds_in
from wcp.common.plugins import look_up
from wcp.data.examples import Examples, as_examples, stacked, take
from wcp.data.parsing.cells import format_cell
from wcp.data.parsing.labels import as_labels, as_weights, is_unlabeled
from wcp.ensemble import HashOrder
from wcp.learners import Learner
from wcp.learners.config import FitConfig
from wcp.methods import METHODS
from wcp.modalities import Request, fit_modality
from wcp.nn import OwnModel
from wcp.run.encoded_data import Labels
from wcp.run.evaluation import evaluate
from wcp.run.export import export_onnx
from wcp.run.fit import CheckpointOptions, fit_run
from wcp.run.model import Run
from wcp.run.store import write_run
from wcp.storage.run_files import is_finished
from wcp.targets import Metrics, Target
from wcp.targets.listing import as_listing
from wcp.training import ranks
from wcp.training.runtime import Runtime

PathLike = str | os.PathLike[str]
# Parameters that describe this machine or this process, not the model.
_LOCAL = ("device", "compile", "checkpoints", "checkpoint_every", "verbose")
PARAMETERS = """
        method: A name from `wcp.methods.METHODS`, or "module:Class". By default "wcp", or
            "wcp_match" for classes of images that are learnt from scratch.
        search: How WCP or VAT finds its additive perturbations; see `WCPLoss`.
        mask: How WCP finds the connections to drop; naming one turns DropConnect on.
        settings: Other arguments of the method, such as `{"epsilon": wcp.Relative(0.1)}`.
        steps: Training steps. By default they grow with the number of rows.
        time: A budget for the whole fit in place of `steps`: seconds, or a text such as "5m".
        model: Your own network: a module, which is copied, or a function of one input's shape
            and the number of outputs that makes one.
        learners: More labels-only learners to blend; see `wcp.learners.Learner`.
        encoder: A Hub name or folder for texts or photos, or "none" to learn images from scratch.
        finetune: Whether to train the encoder itself, and keep that if held-out labels say so.
        flip: Whether a mirrored image keeps its label.
        ignore: Columns to leave out.
        safeguard: Whether to blend with labels-only models, as held-out labels support.
        device: "cpu", "cuda" or "mps". By default, the fastest there is.
        compile: Whether to compile the training step. By default, only where that pays.
        checkpoints: A folder in which to keep the fit's state, and from which to resume it.
        checkpoint_every: Seconds between checkpoints.
        verbose: Whether to show a progress bar.
        random_state: The seed.

    Attributes:
        n_unlabeled_: How many rows were taken as unlabeled.
        n_iter_: The steps that were trained.
        evidence_: Its `error` on the pool with an `interval`, and more; see `evidence_.verdict()`.
        held_out_: For the labels that were held out, by row, the answers that they got.
        history_: The training loss over time."""


@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(BaseEstimator):
    _several: ClassVar[bool] = False  # whether a row may have several labels

    method: str | None = None
    search: Any = None
    mask: Any = None
    settings: Mapping[str, Any] | None = None
    steps: int | None = None
    time: float | str | None = None
    model: OwnModel | None = None
    learners: Sequence[Learner] = ()
    encoder: str | None = None
    finetune: bool = False
    flip: bool = False
    ignore: Collection[str] | str = ()
    unlabeled: Any = None
    safeguard: bool = True
    device: str | None = None
    compile: bool | None = None
    checkpoints: PathLike | None = None
    checkpoint_every: float = CHECKPOINT_EVERY
    verbose: bool = False
    random_state: Any = None

    # All that a fit leaves is in `run_`, and these only look into it.
    n_unlabeled_ = property(attrgetter("run_.unlabeled_rows"))
    n_iter_ = property(lambda self: int(self.history_[-1]["step"]))
    evidence_ = property(attrgetter("run_.evidence"))
    history_ = property(attrgetter("run_.history"))

    @property
    def held_out_(self) -> pd.DataFrame:
        names = getattr(self, "classes_", self.run_.target.names)
        if (held_out := self.run_.held_out) is None:
            return pd.DataFrame(columns=names)
        predictions = self.run_.target.exported(held_out.predictions)
        return pd.DataFrame(predictions.numpy(), held_out.rows.numpy(), names).sort_index()

    @property
    def n_features_in_(self) -> int:
        return len(self.run_.modality.names) or self.run_.modality.shape[0]

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self.run_.modality.named:
            raise AttributeError("The columns of X had no names.")
        return np.array(self.run_.modality.names, dtype=object)

    def fit(self, X: Any, y: Any, X_unlabeled: Any = None, sample_weight: Any = None) -> Self:
        """Learn from `X`, whose labels `y` may be mostly missing, and from `X_unlabeled`.

        `sample_weight` says how much each label of `y` matters; 0 leaves its row unlabeled.
        """
        config, examples = self._job(), as_examples(X)
        labels = self._labels(y, sample_weight, len(examples))
        if X_unlabeled is not None:
            examples = stacked(examples, as_examples(X_unlabeled))
            labels = labels.padded_to(len(examples))
        checkpoints = None
        if self.checkpoints is not None:
            checkpoints = CheckpointOptions(
                folder=Path(self.checkpoints),
                every=self.checkpoint_every,
                parameters=self._portable_params(),
            )
        with progress_bar(self.verbose):
            self.run_ = fit_run(self._request(examples), labels, config, checkpoints)
        return self

    def evaluate(self, X: Any, y: Any) -> Metrics:
        """Results overall, per class, per learner and per column, as `wcp evaluate --json` has."""
        return self._applying(evaluate, X, self._given(y, len(as_examples(X))), self.unlabeled)

    def novelty(self, X: Any) -> np.ndarray:
        """From 0 to 1, how unlike every labeled class each row is. From 0.5 up it is marked."""
        check_is_fitted(self)
        if self.run_.novelty is None:
            raise InputError("A run of release 0.1.0 cannot tell what is novel. Train it again.")
        return self._applying(Run.assessed, X).novelty

    def audit(self, X: Any, y: Any = None, count: int = AUDITED) -> np.ndarray:
        """The places of `count` unlabeled rows drawn at random, to label for `certify`.

        The same data gives the same draw, so once those have labels the next call goes on.
        """
        check_is_fitted(self)
        examples = as_examples(X)
        hash_order = HashOrder(self.run_.modality.fingerprints(examples))
        return hash_order.draw(self._blank(y, len(examples), count))[:count]

    def suggest(self, X: Any, y: Any = None, count: int = SUGGESTIONS) -> np.ndarray:
        """The places of the `count` unlabeled rows most worth labeling, best first.

        Every fourth is drawn at random, which keeps the next fit's evidence true. Before `fit`, it
        picks a first batch that covers the data.
        """
        examples = as_examples(X)
        blank = self._blank(y, len(examples), count)
        runtime, run = Runtime.pick(self.device), getattr(self, "run_", None)
        with progress_bar(self.verbose), runtime.seeded(self._seed()):
            frozen = replace(self._request(examples), finetune=False, frozen=self.finetune)
            modality = run.modality if run else fit_modality(frozen)
            return suggestions(examples, blank, count, modality, runtime.device, run)

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        """Write the model as safetensors and JSON, for `wcp.load` and the command."""
        check_is_fitted(self)
        if is_finished(Path(folder)) and not overwrite:
            raise FileExistsError(f"{folder} already holds a run. Pass overwrite=True.")
        write_run(Path(folder), self.run_, self._portable_params())

    def report(self, path: PathLike, X: Any, y: Any, test: tuple | None = None) -> Metrics | None:
        """Write a page about the fit on `X` and `y`, and return its scores, on `test` if given."""
        from wcp.report.fit_report import write_report

        check_is_fitted(self)
        examples, runtime = as_examples(X), Runtime.pick(self.device)
        codes = self._codes(y, len(examples))
        tested = None if test is None else self.evaluate(*test)
        return write_report(Path(path), self.run_, examples, codes, tested, runtime)

    def export(self, path: PathLike) -> None:
        """Write the model as ONNX, with a description of its inputs beside it."""
        check_is_fitted(self)
        export_onnx(self.run_, Path(path))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _job(self) -> FitConfig:
        if self.steps is not None and (self.time is not None or not self.steps >= 1):
            raise InputError("Give either a number of steps, one or more, or a time.")
        if self.model is not None and self.finetune:
            raise InputError("Give either your own model or an encoder to fine-tune.")
        if self.method is not None:
            look_up("method", self.method, METHODS)
        chosen = {"search": self.search, "mask": self.mask, **(self.settings or {})}
        config = FitConfig(
            Runtime.pick(self.device, self.compile), self._seed(), self.method, self.steps
        )
        config.settings = {name: value for name, value in chosen.items() if value is not None}
        if self.time is not None:
            config.seconds = seconds_in(self.time)
            config.deadline = monotonic() + config.seconds
        config.flip = self.flip
        return replace(config, safeguard=self.safeguard, model=self.model, learners=self.learners)

    def _seed(self) -> int:
        # A fit can only be resumed under the seed that it was started with.
        state = 0 if self.random_state is None and self.checkpoints else self.random_state
        return ranks.agreed(int(check_random_state(state).randint(2**31 - 1)))

    def _request(self, examples: Examples) -> Request:
        ignore = [self.ignore] if isinstance(self.ignore, str) else self.ignore
        return Request(examples, ignore, self.encoder, self.finetune, self.model is not None)

    def _target(self, labels: np.ndarray, column: object) -> Target:
        raise NotImplementedError

    def _given(self, y: Any, rows: int) -> np.ndarray:
        return as_labels(y, rows, self._several)

    def _labels(self, y: Any, sample_weight: Any, rows: int) -> Labels:
        given, weights = self._given(y, rows), as_weights(sample_weight, rows)
        target = self._target(given[weights > 0], getattr(y, "name", None))
        codes = target.encode(given, self.unlabeled)
        codes[weights == 0] = target.blank
        return Labels(target, torch.tensor(codes), torch.tensor(weights))

    def _scored(self, X: Any, y: Any, sample_weight: Any) -> tuple[np.ndarray, ...]:
        """The answers, the coded labels, and weights that are 0 where there is no label."""
        predictions = self._applying(Run.predictions, X)
        codes = self._codes(y, len(predictions))
        weights = 1.0 if sample_weight is None else sample_weight
        return predictions, codes, np.where(self.run_.target.is_labeled(codes), weights, 0)

    def _certified(self, X: Any, y: Any, precision: float) -> float:
        check_is_fitted(self)
        examples = as_examples(X)
        codes = self._codes(y, len(examples))
        rows = np.flatnonzero(self.run_.target.is_labeled(codes))
        found = self._applying(Run.certificate, take(examples, rows), codes[rows], precision)
        if found.threshold == np.inf:
            log.warning(found.shortfall(precision))
        return found.threshold

    def _blank(self, y: Any, rows: int, wanted: int) -> np.ndarray:
        if not 1 <= wanted <= limits.SUGGESTIONS:
            raise InputError(f"The count must be between 1 and {limits.SUGGESTIONS:,}.")
        blank = (
            np.ones(rows, bool) if y is None else is_unlabeled(self._given(y, rows), self.unlabeled)
        )
        if not blank.any():
            raise InputError("Every row has a label already.")
        return blank

    def _codes(self, y: Any, rows: int) -> np.ndarray:
        return self.run_.target.encode(self._given(y, rows), self.unlabeled)

    def _applying[Found](self, work: Callable[..., Found], X: Any, *arguments: Any) -> Found:
        """What `work` makes of the run, the examples in `X`, any `arguments` and the device."""
        check_is_fitted(self)
        with progress_bar(self.verbose):
            return work(self.run_, as_examples(X), *arguments, Runtime.pick(self.device).device)

    def _portable_params(self) -> dict[str, Any]:
        params = {k: value for k, value in self.get_params(False).items() if k not in _LOCAL}
        if (listed := params.get("classes")) is not None:
            params["classes"] = {
                format_cell(name): text for name, text in as_listing(listed).items()
            }
        params["learners"] = [learner.name for learner in self.learners]
        if not isinstance(self.model, str | None):
            params["model"] = getattr(self.model, "__name__", type(self.model).__name__)
        if isinstance(self.random_state, np.random.RandomState):
            params["random_state"] = None
        return params

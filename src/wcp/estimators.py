"""The scikit-learn estimator."""

import hashlib
import os
import time
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from wcp.common.errors import InputError
from wcp.common.options import CHECKPOINT_EVERY, SUGGESTIONS, seconds_in
from wcp.common.plugins import look_up
from wcp.common.progress import log, progress_bar
from wcp.fitting.blend import Outcome
from wcp.io.examples import Examples, as_examples, stacked
from wcp.io.labels import UNLABELED, as_labels, codes_of, encode_labels, is_unlabeled
from wcp.io.run_files import is_finished
from wcp.learners.committee import fit_committee
from wcp.learners.job import Job
from wcp.learners.network import fit_single
from wcp.methods import METHODS
from wcp.modalities.base import Preparation
from wcp.modalities.features import Featurizer
from wcp.networks.architectures import OwnModel
from wcp.run import store, suggestions
from wcp.training import ranks
from wcp.training.batches import apply
from wcp.training.checkpoints import Checkpoints
from wcp.training.runtime import Runtime

PathLike = str | os.PathLike[str]
# Parameters that describe this machine or this process, not the model.
_LOCAL = ("device", "compile", "checkpoints", "checkpoint_every", "verbose")


class WCPClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that learns from unlabeled rows too: tables, arrays, texts or images.

    In `y`, None, NaN, "" and `unlabeled` mark the rows that have no label.

    Args:
        method: A name from `wcp.methods.METHODS`, or "module:Class". By default "wcp", or
            "wcp_match" for images learnt from scratch.
        search: How WCP or VAT finds its additive perturbations; see `WCPLoss`.
        mask: How WCP finds the connections to drop; naming one turns DropConnect on.
        settings: Other arguments of the method, such as `{"epsilon": wcp.Relative(0.1)}`.
        steps: Training steps. By default they grow with the number of rows.
        time: A budget for the whole fit in place of `steps`: seconds, or a text such as "5m".
        model: Your own network: a module, which is copied, or a function of one input's shape
            and the number of classes that makes one.
        encoder: A Hub name or folder for texts or photos, or "none" to learn images from scratch.
        finetune: Whether to train the encoder itself.
        flip: Whether a mirrored image keeps its class.
        ignore: Columns to leave out.
        unlabeled: The mark of an unlabeled row. Pass None if −1 is a class.
        safeguard: Whether to blend with a labels-only model, as held-out labels support.
        device: "cpu", "cuda" or "mps". By default, the fastest there is.
        compile: Whether to compile the training step. By default, only where that pays.
        checkpoints: A folder in which to keep the fit's state, and from which to resume it.
        checkpoint_every: Seconds between checkpoints.
        verbose: Whether to show a progress bar.
        random_state: The seed.

    Attributes:
        classes_: The classes, in the labels' own spelling and type.
        n_unlabeled_: How many rows were taken as unlabeled.
        n_iter_: The steps that were trained.
        evidence_: Whether the unlabeled data helped; see `evidence_.verdict()`.
        held_out_: For the labels that were held out, by row, the probabilities that they got.
        history_: The training loss over time.
    """

    def __init__(
        self,
        *,
        method: str | None = None,
        search: Any = None,
        mask: Any = None,
        settings: Mapping[str, Any] | None = None,
        steps: int | None = None,
        time: float | str | None = None,
        model: OwnModel | None = None,
        encoder: str | None = None,
        finetune: bool = False,
        flip: bool = False,
        ignore: Collection[str] | str = (),
        unlabeled: Any = UNLABELED,
        safeguard: bool = True,
        device: str | None = None,
        compile: bool | None = None,
        checkpoints: PathLike | None = None,
        checkpoint_every: float = CHECKPOINT_EVERY,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.method, self.search, self.mask, self.settings = method, search, mask, settings
        self.steps, self.time = steps, time
        self.model, self.encoder, self.finetune, self.flip = model, encoder, finetune, flip
        self.ignore, self.unlabeled, self.safeguard = ignore, unlabeled, safeguard
        self.device, self.compile = device, compile
        self.checkpoints, self.checkpoint_every = checkpoints, checkpoint_every
        self.verbose, self.random_state = verbose, random_state

    def fit(self, X: Any, y: Any, X_unlabeled: Any = None) -> "WCPClassifier":
        """Learn from `X`, whose labels `y` may be mostly missing, and from `X_unlabeled`."""
        job = self._job()
        examples = as_examples(X)
        classes, codes = encode_labels(as_labels(y, len(examples)), self.unlabeled)
        if X_unlabeled is not None:
            examples = stacked(examples, as_examples(X_unlabeled))
            codes = np.pad(codes, (0, len(examples) - len(codes)), constant_values=UNLABELED)

        with progress_bar(self.verbose), job.runtime.seeded(job.seed), torch.enable_grad():
            preparation = self._plan(examples)
            inputs, rows = preparation(examples, job.runtime.device)
            if len(rows) < len(codes):
                inputs, codes = inputs[rows], codes[rows]
            if len(lost := np.setdiff1d(np.arange(len(classes)), codes)):
                raise InputError(f"No image of the class {str(classes[lost[0]])!r} can be read.")
            outcome = self._learn(inputs, torch.from_numpy(codes), preparation, job)

        name = getattr(y, "name", None)
        target = None if name is None else str(name)
        unlabeled = int((codes == UNLABELED).sum())
        used = unlabeled > 0 and self.method not in ("supervised", "adversarial")
        evidence = replace(outcome.evidence, used_unlabeled=used)
        fitted = outcome.blend, outcome.design, evidence, outcome.history
        self._adopt(store.Run(classes, target, unlabeled, preparation, *fitted))
        held_out = rows[outcome.held_out_rows.numpy()]
        self.held_out_ = pd.DataFrame(outcome.held_out_probabilities.numpy(), held_out, classes)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities in the order of `classes_`; NaN for an unreadable image."""
        check_is_fitted(self)
        device = Runtime.pick(self.device).device
        with progress_bar(self.verbose):
            inputs, readable = self.preparation_(as_examples(X), device)
        probabilities = np.full((len(inputs), len(self.classes_)), np.nan, np.float32)
        found = apply(self.blend_.to(device), inputs, self.preparation_.view(), device)
        probabilities[readable] = found.numpy()[readable]
        return probabilities

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row; None for an unreadable image."""
        return self.decide(self.predict_proba(X))

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """What `predict` gives for these `probabilities`."""
        decisions = self.classes_[probabilities.argmax(1)]
        unknown = np.isnan(probabilities[:, 0])
        if unknown.any():
            decisions = decisions.astype(object)
            decisions[unknown] = None
        return decisions

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy on the rows that have a label."""
        probabilities = self.predict_proba(X)
        codes = codes_of(as_labels(y, len(probabilities)), self.classes_, self.unlabeled)
        right = (probabilities.argmax(1) == codes) & ~np.isnan(probabilities[:, 0])
        weights = (codes != UNLABELED) * (
            1.0 if sample_weight is None else np.asarray(sample_weight)
        )
        return float(np.average(right, weights=weights)) if weights.any() else np.nan

    def suggest(self, X: Any, y: Any = None, count: int = SUGGESTIONS) -> np.ndarray:
        """The places of the `count` unlabeled rows most worth labeling, best first.

        Before `fit`, it picks a first batch that covers the data.
        """
        examples = as_examples(X)
        labeled = np.zeros(len(examples), bool)
        if y is not None:
            labeled = ~is_unlabeled(as_labels(y, len(examples)), self.unlabeled)
        runtime, fitted = Runtime.pick(self.device), hasattr(self, "blend_")
        with progress_bar(self.verbose), runtime.seeded(self._seed()):
            preparation = self.preparation_ if fitted else self._plan(examples)
            inputs, rows = preparation(examples, runtime.device)
            model = self.blend_.to(runtime.device) if fitted else None
            pool = suggestions.Pool(inputs, preparation.view(), runtime.device, model)
            return pool.pick(rows[~labeled[rows]], rows[labeled[rows]], count)

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        """Write the model as safetensors and JSON, for `wcp.load` and the command."""
        check_is_fitted(self)
        if is_finished(Path(folder)) and not overwrite:
            raise FileExistsError(
                f"{folder} already holds a run. Pass overwrite=True to replace it."
            )
        store.write_run(Path(folder), self._run, self._portable_params())

    def report(
        self, path: PathLike, X: Any, y: Any, test: tuple[Any, Any] | None = None
    ) -> dict[str, Any] | None:
        """Write a page about the fit on `X` and `y`, and return its scores, on `test` if given."""
        from wcp.run.report import write_report

        check_is_fitted(self)
        return write_report(self, Path(path), X, y, test)

    def export(self, path: PathLike) -> None:
        """Write the model as ONNX, with a description of its inputs beside it."""
        from wcp.run.export import export_onnx

        check_is_fitted(self)
        export_onnx(self.blend_, self.preparation_, self.classes_, Path(path))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _job(self) -> Job:
        if self.steps is not None and (self.time is not None or not self.steps >= 1):
            raise InputError("Give either a number of steps, one or more, or a time.")
        if self.model is not None and self.finetune:
            raise InputError("Give either your own model or an encoder to fine-tune.")
        if self.method is not None:
            look_up("method", self.method, METHODS)
        chosen = {"search": self.search, "mask": self.mask, **(self.settings or {})}
        return Job(
            Runtime.pick(self.device, self.compile),
            self._seed(),
            self.method,
            {name: value for name, value in chosen.items() if value is not None},
            self.steps,
            None if self.time is None else time.monotonic() + seconds_in(self.time),
            self.flip,
            self.safeguard,
        )

    def _seed(self) -> int:
        # A fit can only be resumed under the seed that it was started with.
        state = 0 if self.random_state is None and self.checkpoints else self.random_state
        return ranks.agreed(int(check_random_state(state).randint(2**31 - 1)))

    def _plan(self, examples: Examples) -> Preparation:
        ignore = [self.ignore] if isinstance(self.ignore, str) else self.ignore
        return Preparation.plan(
            examples, ignore, self.encoder, self.finetune, self.model is not None
        )

    def _learn(self, inputs: Tensor, codes: Tensor, preparation: Preparation, job: Job) -> Outcome:
        classes, labels = int(codes.max()) + 1, int((codes != UNLABELED).sum())
        pool = len(codes) - labels
        log.info(f"{labels:,} labeled rows in {classes} classes, and {pool:,} unlabeled.")
        if self.checkpoints is not None:
            identity: dict[str, Any] = {"data": _digest(inputs), "labels": _digest(codes)}
            identity |= self._portable_params() | {"random_state": job.seed}
            job.checkpoints = Checkpoints(Path(self.checkpoints), identity, self.checkpoint_every)
        job.runtime.reseed(job.seed)  # whether an encoder had to run must not matter
        if preparation.kind == "features" and self.model is None:
            plain_width = Featurizer(preparation.columns).plain_width
            return fit_committee(inputs, codes, classes, job, plain_width)
        return fit_single(inputs, codes, classes, job, preparation, self.model)

    def _portable_params(self) -> dict[str, Any]:
        params = {
            name: value for name, value in self.get_params(False).items() if name not in _LOCAL
        }
        if not isinstance(self.model, str | None):
            params["model"] = getattr(self.model, "__name__", type(self.model).__name__)
        if isinstance(self.random_state, np.random.RandomState):
            params["random_state"] = None
        return params

    def _adopt(self, run: store.Run) -> None:
        self._run = run
        self.classes_, self.target_, self.n_unlabeled_ = run.classes, run.target, run.unlabeled_rows
        self.preparation_, self.blend_, self.design_ = run.preparation, run.blend, run.design
        self.evidence_, self.history_ = run.evidence, run.history
        self.n_iter_ = int(run.history[-1]["step"])
        self.n_features_in_ = len(run.preparation.names) or run.preparation.shape[0]
        if run.preparation.named:
            self.feature_names_in_ = np.array(run.preparation.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_


def load(folder: PathLike, model: OwnModel | None = None) -> WCPClassifier:
    """The classifier saved in `folder`. A run of your own network needs that `model` again."""
    run, parameters = store.read_run(Path(folder), model)
    classifier = WCPClassifier(model=model, **parameters)
    classifier._adopt(run)
    return classifier


def _digest(tensor: Tensor) -> str:
    return hashlib.sha256(tensor.contiguous().numpy().data).hexdigest()

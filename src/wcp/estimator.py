"""The scikit-learn estimator."""

import hashlib
import os
import time
from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, column_or_1d
from torch import Tensor

from wcp import store, suggestions
from wcp.data.labels import UNLABELED, codes_of, encode_labels, is_unlabeled
from wcp.data.preparation import Preparation, as_examples, stacked
from wcp.errors import InputError
from wcp.fitting.committee import fit_committee
from wcp.fitting.evidence import Evidence
from wcp.fitting.job import Job, seconds_in
from wcp.fitting.single import fit_single
from wcp.methods import METHODS
from wcp.models.architectures import OwnModel, empty_blend
from wcp.plugins import look_up
from wcp.progress import log, progress_bar
from wcp.training import ranks
from wcp.training.batches import apply
from wcp.training.checkpoints import SECONDS_BETWEEN, Checkpoints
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
        checkpoint_every: float = SECONDS_BETWEEN,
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
        labels = _as_labels(y, len(examples))
        classes, codes = encode_labels(labels, self.unlabeled)
        self._mention_marked(labels)
        if X_unlabeled is not None:
            examples = stacked(examples, as_examples(X_unlabeled))
            codes = np.pad(codes, (0, len(examples) - len(codes)), constant_values=UNLABELED)

        with progress_bar(self.verbose), job.runtime.seeded(job.seed), torch.enable_grad():
            preparation = self._plan(examples)
            inputs, unreadable = preparation(examples, job.runtime.device)
            rows = _readable_rows(len(codes), unreadable, examples, preparation)
            if unreadable:
                inputs, codes = inputs[rows], codes[rows]
            if len(lost := np.setdiff1d(np.arange(len(classes)), codes)):
                raise InputError(f"No image of the class {str(classes[lost[0]])!r} can be read.")
            unlabeled = int((codes == UNLABELED).sum())
            log.info(
                f"{len(codes) - unlabeled:,} labeled rows in {len(classes)} classes, and {unlabeled:,} unlabeled."
            )
            if self.checkpoints is not None:
                identity = {"data": _digest(inputs), "labels": _digest(torch.tensor(codes))}
                identity |= {**self._portable_params(), "random_state": job.seed}
                job.checkpoints = Checkpoints(
                    Path(self.checkpoints), identity, self.checkpoint_every
                )
            job.runtime.reseed(job.seed)  # whether an encoder had to run must not matter
            arguments = inputs, torch.from_numpy(codes), len(classes), job
            if preparation.kind == "features" and self.model is None:
                outcome, design = fit_committee(*arguments)
            else:
                outcome, design = fit_single(*arguments, preparation, self.model)

        name = getattr(y, "name", None)
        self._adopt(classes, preparation, design, outcome.evidence, outcome.history, unlabeled)
        self.target_, self.blend_ = None if name is None else str(name), outcome.blend
        held_out = rows[outcome.held_out_rows.numpy()]
        self.held_out_ = pd.DataFrame(outcome.held_out_probabilities.numpy(), held_out, classes)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities in the order of `classes_`; NaN for an unreadable image."""
        inputs, readable = self._prepare(X)
        probabilities = np.full((len(inputs), len(self.classes_)), np.nan, np.float32)
        device = Runtime.pick(self.device).device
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
        return np.where(unknown, None, decisions.astype(object)) if unknown.any() else decisions

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy on the rows that have a label."""
        probabilities = self.predict_proba(X)
        codes = codes_of(_as_labels(y, len(probabilities)), self.classes_, self.unlabeled)
        right = (probabilities.argmax(1) == codes) & ~np.isnan(probabilities[:, 0])
        weights = (codes != UNLABELED) * (
            1.0 if sample_weight is None else np.asarray(sample_weight)
        )
        return float(np.average(right, weights=weights)) if weights.any() else np.nan

    def suggest(self, X: Any, y: Any = None, count: int = 20) -> np.ndarray:
        """The places of the `count` unlabeled rows most worth labeling, best first.

        Before `fit`, it picks a first batch that covers the data.
        """
        examples = as_examples(X)
        labeled = np.zeros(len(examples), bool)
        if y is not None:
            labeled = ~is_unlabeled(_as_labels(y, len(examples)), self.unlabeled)
        runtime, fitted = Runtime.pick(self.device), hasattr(self, "blend_")
        with progress_bar(self.verbose), runtime.seeded(self._seed()):
            preparation = self.preparation_ if fitted else self._plan(examples)
            inputs, unreadable = preparation(examples, runtime.device)
            rows = _readable_rows(len(inputs), unreadable, examples, preparation)
            model = self.blend_.to(runtime.device) if fitted else None
            pool = suggestions.Pool(inputs, preparation.view(), runtime.device, model)
            return pool.pick(rows[~labeled[rows]], rows[labeled[rows]], count)

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        """Write the model as safetensors and JSON, for `wcp.load` and the command."""
        check_is_fitted(self)
        if (Path(folder) / store.DESCRIPTION).exists() and not overwrite:
            raise FileExistsError(
                f"{folder} already holds a run. Pass overwrite=True to replace it."
            )
        description = {
            "classes": [
                getattr(value, "item", lambda v=value: v)()
                for value in self.classes_.astype(object)
            ],
            "classes_dtype": self.classes_.dtype.str,
            "target": self.target_,
            "unlabeled_rows": self.n_unlabeled_,
            "parameters": self._portable_params(),
            "evidence": asdict(self.evidence_),
            "design": self.design_,
            "experts": list(self.blend_.experts),
            "preparation": self.preparation_.to_json(),
            "history": self.history_,
        }
        store.write_run(Path(folder), description, self.blend_.state_dict())

    def report(
        self, path: PathLike, X: Any, y: Any, test: tuple[Any, Any] | None = None
    ) -> dict[str, Any] | None:
        """Write a page about the fit on `X` and `y`, and return its scores, on `test` if given."""
        from wcp.report import write_report

        check_is_fitted(self)
        return write_report(self, Path(path), X, y, test)

    def export(self, path: PathLike) -> None:
        """Write the model as ONNX, with a description of its inputs beside it."""
        from wcp.export import export_onnx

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

    def _plan(self, examples: Any) -> Preparation:
        ignore = [self.ignore] if isinstance(self.ignore, str) else self.ignore
        return Preparation.plan(
            examples, ignore, self.encoder, self.finetune, self.model is not None
        )

    def _prepare(self, X: Any) -> tuple[Tensor, np.ndarray]:
        """The stored form of `X`, and the rows of it that could be read."""
        check_is_fitted(self)
        examples = as_examples(X)
        with progress_bar(self.verbose):
            inputs, unreadable = self.preparation_(examples, Runtime.pick(self.device).device)
        return inputs, _readable_rows(len(inputs), unreadable, examples, self.preparation_)

    def _mention_marked(self, labels: np.ndarray) -> None:
        blank = is_unlabeled(labels, None)
        marked = int(is_unlabeled(labels, self.unlabeled).sum() - blank.sum())
        # Beside blanks, or in a minority, −1 may well be a class that is about to be lost.
        if self.unlabeled == UNLABELED and marked and (blank.any() or 2 * marked < len(labels)):
            log.warning(
                f"Took {marked} rows marked -1 as unlabeled. If -1 is a class, pass unlabeled=None."
            )

    def _portable_params(self) -> dict[str, Any]:
        params = {
            name: value for name, value in self.get_params(deep=False).items() if name not in _LOCAL
        }
        own = (
            self.model
            if isinstance(self.model, str | None)
            else getattr(self.model, "__name__", type(self.model).__name__)
        )
        seed = self.random_state if isinstance(self.random_state, int) else None
        mark = getattr(self.unlabeled, "item", lambda: self.unlabeled)()
        return params | {"model": own, "random_state": seed, "unlabeled": mark}

    def _adopt(
        self,
        classes: np.ndarray,
        preparation: Preparation,
        design: dict[str, Any],
        evidence: Evidence,
        history: list[dict[str, float]],
        unlabeled: int,
    ) -> None:
        self.classes_, self.preparation_, self.design_ = classes, preparation, design
        self.evidence_, self.history_, self.n_unlabeled_ = evidence, history, unlabeled
        self.n_iter_ = int(history[-1]["step"])
        self.n_features_in_ = len(preparation.names) or preparation.shape[0]
        vars(self).pop("feature_names_in_", None)
        if preparation.named:
            self.feature_names_in_ = np.array(preparation.names, dtype=object)


def load(folder: PathLike, model: OwnModel | None = None) -> WCPClassifier:
    """The classifier saved in `folder`. A run of your own network needs that `model` again."""
    description, state = store.read_run(Path(folder))
    with store.reading(Path(folder)):
        # Stored names of code are only a record: a later `fit` must not import what a file says.
        plain = {
            n: v
            for n, v in description["parameters"].items()
            if n != "settings"
            and (
                n == "unlabeled"
                or not (
                    isinstance(v, str)
                    and n in ("method", "search", "mask")
                    and not v.isidentifier()
                )
            )
        }
        classifier = WCPClassifier(**plain | {"model": model})
        classifier._adopt(
            np.array(description["classes"], dtype=description["classes_dtype"]),
            Preparation.from_json(description["preparation"]),
            description["design"],
            Evidence(**description["evidence"]),
            description["history"],
            description["unlabeled_rows"],
        )
        classifier.target_ = description["target"]
        classifier.blend_ = empty_blend(description["design"], description["experts"], model).eval()
        classifier.blend_.load_state_dict(state)
    return classifier


def _as_labels(y: Any, rows: int) -> np.ndarray:
    if y is None:
        raise InputError("WCPClassifier requires y to be passed, but the target y is None.")
    if isinstance(y, pd.Series) and not isinstance(y.dtype, np.dtype):
        y = y.to_numpy(object, na_value=None)  # as floats, whole-number classes would change type
    elif isinstance(y, list | tuple):
        y = np.array(y, dtype=None if len({type(label) for label in y}) == 1 else object)
    labels = np.asarray(y)
    labels = labels if labels.ndim == 1 else column_or_1d(labels, warn=True)
    if len(labels) != rows:
        raise InputError(f"X has {rows} rows, but y has {len(labels)}.")
    return labels


def _readable_rows(
    count: int, unreadable: Mapping[int, str], examples: Any, preparation: Preparation
) -> np.ndarray:
    if unreadable:
        table = preparation.table(examples)
        cells = table[next(column.name for column in preparation.columns if column.kind == "image")]
        for row, reason in unreadable.items():
            name = cells[row] if isinstance(cells[row], str | os.PathLike) else f"in row {row + 1}"
            log.warning(f"Skipped the image {name}: {reason}.")
    return np.delete(np.arange(count), list(unreadable))


def _digest(tensor: Tensor) -> str:
    return hashlib.sha256(tensor.contiguous().numpy().data).hexdigest()

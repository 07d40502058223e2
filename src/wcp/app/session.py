"""The state of a labeling: what is asked next, and the two models behind the page."""

import threading
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch

from wcp.app.annotations import Annotations
from wcp.app.proxy import ProxyModel, ProxyPrediction
from wcp.app.refit import NO_AUDIT, Refit
from wcp.app.training_process import TrainingProcess
from wcp.common import InputError
from wcp.common.progress import watched
from wcp.data.examples import take
from wcp.data.parsing.labels import Origin
from wcp.ensemble import HashOrder
from wcp.ensemble.hash_order import CHOSEN_PER_DRAWN
from wcp.estimators import load
from wcp.modalities import Modality, Request, fit_modality
from wcp.run.encoder_selection import looks_like_photos
from wcp.uncertainty.novelty import NOVEL

# With more rows, the proxy model would keep the user waiting.
MAX_SAMPLE_SIZE = 6000

_DEFAULT_PRECISION = 0.95
# An audit starts with so many labels, and once it could get this share of the rows accepted.
_MIN_LABELS_FOR_AUDIT = 40
_MIN_SHARE_FOR_AUDIT = 0.3
_ASKED_ORIGINS = (Origin.SUGGESTED, Origin.DRAWN, Origin.AUDITED)


class Question(NamedTuple):
    """A row to label, and why it is asked."""

    row: int
    origin: Origin


class Progress(NamedTuple):
    """How far the reading of the data has come."""

    task: str
    done: int
    total: int


class ErrorPoint(NamedTuple):
    """The estimated error of a refit on so many labels, with its interval."""

    labels: int
    error: float
    low: float
    high: float


class Session:
    """What the server's threads and the `Workers` share.

    Parameters
    ----------
    annotations : Annotations
        The rows and their labels.
    request : Request
        How the proxy model is to encode the rows.
    training : TrainingProcess or None
        What makes the full fit. Without it there is only the proxy model.
    device : torch.device
        Where the encoder and the predictions run.

    Attributes
    ----------
    proxy_due, refit_due : threading.Event
        Each is set when there is something new to learn from.
    fitting : threading.Lock
        It is held while the run in the folder may be replaced.
    problem : str
        What has gone wrong in the background, for the page to show.
    expected_share : float
        The share of the unlabeled rows that the full fit expects an audit to accept.
    """

    def __init__(
        self,
        annotations: Annotations,
        request: Request,
        training: TrainingProcess | None,
        device: torch.device,
    ) -> None:
        self.annotations = annotations
        self.training = training
        self.precision: float = annotations.store.setting("precision", _DEFAULT_PRECISION)
        self.progress: Progress | None = Progress("reading the data", done=0, total=1)
        self.problem = ""
        self.proxy: ProxyModel | None = None
        self.proxy_prediction: ProxyPrediction | None = None
        self.refit: Refit | None = None
        self.certificate = NO_AUDIT
        self.expected_share = 0.0
        self.history: list[ErrorPoint] = []
        self.proxy_due = threading.Event()
        self.refit_due = threading.Event()
        self.fitting = threading.Lock()
        self._request = request
        self._device = device
        self._question: Question | None = None
        # This guards the annotations and the question.
        self._lock = threading.RLock()

    # Questions and answers

    def question(self) -> Question | None:
        """Give the row to label now. It stays until it has been answered or skipped."""
        with self._lock:
            if self._question is None or self._question.row in self.annotations.entries:
                self._question = self._next_question()
            return self._question

    def answer(self, rows: list[int], label: str | list[str] | None, asked: bool) -> int:
        """Label rows that were `asked` or else reviewed, and give a number for `undo`."""
        with self._lock:
            origins = {row: self._origin_of_answer(row, asked) for row in rows}
            batch = self.annotations.record(origins, label)
        self.wake_workers()
        return batch

    def rename(self, old: str, new: str) -> int:
        """Rename or merge a class, and give a number for `undo`."""
        with self._lock:
            batch = self.annotations.rename(old, new)
        self.wake_workers()
        return batch

    def undo(self, batch: int | None) -> None:
        """Take back a change. If it answered a question, ask that again."""
        with self._lock:
            before = self.annotations.entries
            rows = self.annotations.undo(batch)
            entry = before.get(rows[0]) if rows else None
            if entry is not None and entry.origin in _ASKED_ORIGINS:
                self._question = Question(rows[0], entry.origin)
        self.wake_workers()

    def wake_workers(self) -> None:
        """Tell both models that something has changed."""
        self.proxy_due.set()
        self.refit_due.set()

    def _origin_of_answer(self, row: int, asked: bool) -> Origin:
        question = self._question
        # A random row stays a random row, in whichever view it is answered.
        if question and question.row == row and (asked or question.origin != Origin.SUGGESTED):
            return question.origin
        earlier = self.annotations.entries.get(row)
        if earlier is None:
            return Origin.SUGGESTED if asked else Origin.REVIEWED
        return Origin.CORRECTED if earlier.origin == Origin.GIVEN else earlier.origin

    def _next_question(self) -> Question | None:
        """Take turns between the proxy model's picks, random rows and the audit."""
        if self.proxy_prediction is None:
            return None
        entries = self.annotations.entries
        answered = sum(entry.origin in _ASKED_ORIGINS for entry in entries.values())
        turn = answered % (CHOSEN_PER_DRAWN + 1)
        if turn == CHOSEN_PER_DRAWN:
            # Random rows keep the estimated error true.
            return self._first_open(self.order, Origin.DRAWN)
        if turn in self._audit_turns():
            # The audit draws from the other end, so that it shares no row with the training.
            return self._first_open(self.order[::-1], Origin.AUDITED)
        return self._first_open(chain(self.proxy_prediction.picks, self.order), Origin.SUGGESTED)

    def _first_open(self, rows: Iterable[int], origin: Origin) -> Question | None:
        for row in rows:
            if row not in self.annotations.entries:
                return Question(int(row), origin)
        return None

    def _audit_turns(self) -> tuple[int, ...]:
        """Give the audit a turn once it can get rows accepted, and two once labels gain little."""
        if self.refit is None or len(self.refit.labels) < _MIN_LABELS_FOR_AUDIT:
            return ()
        if not self.refit.evidence.labels_pay:
            return (0, 1)
        return (1,) if self.expected_share >= _MIN_SHARE_FOR_AUDIT else ()

    # The proxy model

    @cached_property
    def _modality(self) -> Modality:
        modality = fit_modality(self._request)
        if looks_like_photos(modality) and not self._request.encoder:
            return fit_modality(replace(self._request, frozen=True))
        return modality

    @cached_property
    def order(self) -> np.ndarray:
        """The distinct rows, in the random order by which a later fit knows the drawn ones."""
        hash_order = HashOrder(self._modality.fingerprints(self.annotations.X))
        return hash_order.draw_distinct(np.ones(len(self.annotations.X), dtype=bool))

    def resample(self, size: int) -> None:
        """Give the proxy model so many unanswered rows, and the labeled ones."""
        size = min(size, MAX_SAMPLE_SIZE, self._modality.max_unlabeled_rows or size)
        unanswered = self.order[~np.isin(self.order, list(self.annotations.entries))][:size]
        labeled = np.setdiff1d(list(self.annotations.training_labels()), unanswered).astype(int)
        rows = np.concatenate([unanswered, labeled[:MAX_SAMPLE_SIZE]])
        with watched(self._set_progress):
            self.proxy = ProxyModel(self.annotations.X, rows, self._modality, self._device)
        self.progress = None
        self.wake_workers()

    def _set_progress(self, task: str, done: int, total: int) -> None:
        self.progress = Progress(task, done, total)

    def update_proxy(self) -> None:
        """Let the proxy model learn the labels so far, and pick anew."""
        assert self.proxy is not None
        excluded = set(self.annotations.entries)
        if question := self._question:
            excluded.add(question.row)
        self.proxy_prediction = self.proxy.predict(
            labels=self.annotations.training_labels(),
            excluded=excluded,
            target_type=self.annotations.target_type,
            listed=self.annotations.listed,
        )

    # The full fit and its audit

    def fit(self) -> Refit:
        """Give a full fit on all the labels so far, training one if need be."""
        with self.fitting:
            labels = self.annotations.training_labels()
            if self.refit is None or self.refit.labels != labels:
                self.refit = self._train(labels)
                self.problem = ""
                self._extend_history(self.refit)
            return self.refit

    def _train(self, labels: dict[int, str]) -> Refit:
        if self.training is None or self.proxy is None:
            raise InputError("The data is still being read.")
        self.training.run()
        model = load(self.training.options.out)
        rows = self.proxy.rows
        predictions, novelty = model.run_.assess_examples(
            take(self.annotations.X, rows), self._device
        )
        return Refit(
            model=model, labels=labels, rows=rows, predictions=predictions, novel=novelty >= NOVEL
        )

    def _extend_history(self, refit: Refit) -> None:
        evidence = refit.evidence
        if evidence.error is None or evidence.interval is None:
            return
        low, high = evidence.interval
        if np.isfinite(high):
            self.history.append(ErrorPoint(len(refit.labels), evidence.error, low, high))

    def update_certificate(self) -> None:
        """Find what the audit allows, and what the full fit expects it to allow."""
        refit = self.refit
        if refit is not None:
            self.certificate = refit.certificate(self.annotations, self.precision, self._device)
            self.expected_share = refit.expected_share(self.precision, self.annotations)

    def set_precision(self, precision: float) -> None:
        """Choose the precision that accepted rows must have."""
        if not 0.5 <= precision < 1:
            raise InputError("The precision must be at least 50%, and under 100%.")
        self.precision = precision
        self.annotations.store.remember(precision=precision)
        self.update_certificate()

    @property
    def precision_text(self) -> str:
        """The chosen precision, such as "95%"."""
        return f"{100 * self.precision:g}%"

    @property
    def is_certified(self) -> bool:
        """Whether the audit supports the chosen precision."""
        return bool(self.certificate.threshold < np.inf)

    @property
    def needs_audit(self) -> bool:
        """Whether finishing now would accept no row, unless the user takes them unchecked."""
        return self.annotations.target_type.has_confidence and not self.is_certified

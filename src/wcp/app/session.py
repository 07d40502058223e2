"""What is asked next, and the two learners that work behind the page."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch

from wcp.app.annotations import Annotations
from wcp.app.proxy import ProxyModel, ProxyPrediction
from wcp.app.refits import Refit, Trainings
from wcp.common import InputError, log
from wcp.common.progress import watched
from wcp.data.parsing.labels import Origin
from wcp.ensemble import HashOrder
from wcp.ensemble.hash_order import CHOSEN_PER_DRAWN
from wcp.modalities import Modality, Request, fit_modality
from wcp.run.encoder_selection import looks_like_photos
from wcp.uncertainty.certificate import Certificate

_SAMPLES = (200, 1500, 6000)  # the first is soon encoded, and labeling can begin
_FIRST_FIT, _REFIT_GROWTH, _PAUSE = 6, 1.08, 15.0  # labels; their growth, or seconds without any
_AUDIT_FROM, _WORTH_AUDITING = 40, 0.3  # labels; the share of rows that it could get accepted
_ASKED = (Origin.SUGGESTED, Origin.DRAWN, Origin.AUDITED)


class Session:
    def __init__(
        self,
        annotations: Annotations,
        request: Request,
        trainings: Trainings | None,
        device: torch.device,
    ) -> None:
        self.annotations, self.trainings, self.device = annotations, trainings, device
        self.precision: float = annotations.store.setting("precision", 0.95)
        self.lock, self.fitting = threading.RLock(), threading.Lock()
        self.progress: tuple[str, int, int] | None = ("reading the data", 0, 1)
        self.problem = ""
        self.quick: ProxyModel | None = None
        self.opinion: ProxyPrediction | None = None
        self.fitted: Refit | None = None
        self.certificate, self.expected = Certificate(np.inf, 0, None), 0.0
        self.history: list[tuple[float, ...]] = []  # labels, error, low, high
        self._request = request
        self._current: tuple[int, Origin] | None = None
        self._changed, self._refit_due, self._ended = threading.Event(), threading.Event(), False

    def start(self) -> None:
        for work in (self._grow, self._learn_quickly, self._refit):
            threading.Thread(target=self._reporting, args=(work,), daemon=True).start()

    def stop(self) -> None:
        self._ended = True
        self.changed()
        if self.trainings:
            self.trainings.stop()

    def changed(self) -> None:
        self._changed.set()
        self._refit_due.set()

    def item(self) -> tuple[int, Origin] | None:
        """The row to label now, and why. It stays until it has been answered or skipped."""
        with self.lock:
            if self._current is None or self._current[0] in self.annotations.entries:
                self._current = self._choose()
            return self._current

    def answer(self, rows: list[int], label: str | list[str] | None, asked: bool) -> int:
        with self.lock:
            origins = {row: self._origin(row, asked) for row in rows}
            batch = self.annotations.record(origins, label)
        self.changed()
        return batch

    def undo(self, batch: int | None) -> None:
        with self.lock:
            before = self.annotations.entries
            rows = self.annotations.undo(batch)
            if rows and rows[0] in before and before[rows[0]].origin in _ASKED:
                self._current = rows[0], before[rows[0]].origin
        self.changed()

    def _origin(self, row: int, asked: bool) -> Origin:
        earlier = self.annotations.entries.get(row)
        if (
            self._current
            and self._current[0] == row
            and (asked or self._current[1] != Origin.SUGGESTED)
        ):
            return self._current[1]
        if earlier is None:
            return Origin.SUGGESTED if asked else Origin.REVIEWED
        return Origin.CORRECTED if earlier.origin == Origin.GIVEN else earlier.origin

    def _choose(self) -> tuple[int, Origin] | None:
        """Random rows keep the estimate true. Those from the order's end are the audit's."""
        if self.opinion is None:
            return None
        entries = self.annotations.entries
        turn = sum(entry.origin in _ASKED for entry in entries.values())
        origin, rows = Origin.SUGGESTED, chain(self.opinion.picks, self._order)
        if turn % (CHOSEN_PER_DRAWN + 1) == CHOSEN_PER_DRAWN:
            origin, rows = Origin.DRAWN, chain(self._order)
        elif turn % (CHOSEN_PER_DRAWN + 1) in self._audit_turns():
            origin, rows = Origin.AUDITED, chain(self._order[::-1])
        return next(((int(row), origin) for row in rows if row not in entries), None)

    def _audit_turns(self) -> tuple[int, ...]:
        """Once it can get rows accepted; and more of them once further labels gain little."""
        if not self.fitted or len(self.fitted.labels) < _AUDIT_FROM:
            return ()
        if self.fitted.model.evidence_.labels_pay:
            return (1,) * (self.expected >= _WORTH_AUDITING)
        return 0, 1

    def _reporting(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:  # nothing else would tell the page
            self.problem, self.progress = f"The model has stopped: {error}", None
            log.error(self.problem)

    @cached_property
    def _modality(self) -> Modality:
        modality = fit_modality(self._request)
        if looks_like_photos(modality) and not self._request.encoder:
            return fit_modality(replace(self._request, frozen=True))
        return modality

    @cached_property
    def _order(self) -> np.ndarray:
        hash_order = HashOrder(self._modality.fingerprints(self.annotations.X))
        return hash_order.draw_distinct(np.ones(len(self.annotations.X), bool))

    def sample(self, size: int) -> None:
        """Give the quick learner so many open rows, and the labeled ones."""
        size = min(size, _SAMPLES[-1], self._modality.most_unlabeled or size)
        blank = self._order[~np.isin(self._order, list(self.annotations.entries))][:size]
        labeled = np.setdiff1d(list(self.annotations.labels()), blank).astype(int)[: _SAMPLES[-1]]
        with watched(lambda *progress: setattr(self, "progress", progress)):
            self.quick = ProxyModel(
                self.annotations.X, np.r_[blank, labeled], self._modality, self.device
            )
        self.progress = None
        self.changed()

    def _grow(self) -> None:
        for size in _SAMPLES:
            if not self._ended and (self.quick is None or len(self.quick.rows) < len(self._order)):
                self.sample(size)

    def _learn_quickly(self) -> None:
        while self._changed.wait() and not self._ended:
            self._changed.clear()
            if self.quick is not None:
                self.think()
                spent = self.opinion and not self.opinion.picks and self.progress is None
                if (
                    spent
                    and not np.isin(
                        self._order, [*self.annotations.entries, *self.quick.rows]
                    ).all()
                ):
                    self.sample(_SAMPLES[-1])

    def think(self) -> None:
        assert self.quick is not None
        annotations, asked = self.annotations, [self._current[0]] if self._current else []
        self.opinion = self.quick.opinion(
            annotations.labels(),
            {*annotations.entries, *asked},
            annotations.task,
            annotations.listed,
        )

    def _refit(self) -> None:
        tried: dict[int, str] | None = None
        while self.trainings and not self._ended:
            paused = not self._refit_due.wait(_PAUSE)
            self._refit_due.clear()
            labels = self.annotations.labels()
            enough = len(labels) >= _FIRST_FIT or self.annotations.listed
            grown = tried is None or len(labels) >= max(len(tried) + 3, _REFIT_GROWTH * len(tried))
            if (
                enough
                and labels != tried
                and (grown or paused)
                and self.opinion
                and self.opinion.target
            ):
                tried = labels
                try:
                    self.fit()
                except InputError as error:
                    self.problem = f"Training failed: {error}"
            self.judge()

    def fit(self) -> Refit:
        """On all the labels so far."""
        with self.fitting:
            labels = self.annotations.labels()
            if self.fitted is None or self.fitted.labels != labels:
                if self.trainings is None or self.quick is None:
                    raise InputError("The data is still being read.")
                model = self.trainings.train()
                self.fitted = Refit.of(
                    model, labels, self.annotations, self.quick.rows, self.device
                )
                self.problem, evidence = "", model.evidence_
                if evidence.error is not None and np.isfinite(evidence.interval[1]):
                    self.history.append((len(labels), evidence.error, *evidence.interval))
            return self.fitted

    def judge(self) -> None:
        """What the audit allows, and what the model expects it to."""
        if (fitted := self.fitted) is None:
            return
        self.certificate, self.expected = (
            fitted.certificate(self.annotations, self.precision, self.device),
            1.0,
        )
        if self.annotations.task != "number":
            threshold = fitted.expected_threshold(self.precision, self.annotations)
            known = fitted.model.evidence_.error is not None
            self.expected = fitted.share_from(threshold, self.annotations) * known

    def aim_at(self, precision: Any) -> None:
        if not isinstance(precision, float) or not 0.5 <= precision < 1:
            raise InputError("The precision must be at least 50%, and under 100%.")
        self.precision = precision
        self.annotations.store.remember(precision=precision)
        self.judge()

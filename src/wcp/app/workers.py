"""The threads that keep a session's two models up to date."""

import threading
from collections.abc import Callable

import numpy as np

from wcp.app.session import MAX_SAMPLE_SIZE, Session
from wcp.common import InputError, TrainingError, log

# The first sample is soon encoded, so that labeling can begin.
_SAMPLE_SIZES = (200, 1500, MAX_SAMPLE_SIZE)
_LABELS_FOR_FIRST_FIT = 6
# A refit waits until the labels have grown by this number and this factor, or the user pauses.
_NEW_LABELS_FOR_REFIT = 3
_GROWTH_FOR_REFIT = 1.08
_PAUSE_SECONDS = 15.0


class Workers:
    """Three threads: one encodes the sample, one updates the proxy model, and one refits."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._is_stopped = False

    def start(self) -> None:
        """Start the threads."""
        for work in (self._grow_sample, self._keep_proxy_current, self._keep_refitting):
            threading.Thread(target=self._report_failure, args=(work,), daemon=True).start()

    def stop(self) -> None:
        """Let the threads end, and stop any training."""
        self._is_stopped = True
        self._session.wake_workers()
        if self._session.training is not None:
            self._session.training.stop()

    def _report_failure(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:  # Nothing else would tell the page.
            self._session.problem = f"The model has stopped: {error}"
            self._session.progress = None
            log.error(self._session.problem)

    def _grow_sample(self) -> None:
        session = self._session
        for size in _SAMPLE_SIZES:
            has_every_row = session.proxy and len(session.proxy.rows) >= len(session.order)
            if self._is_stopped or has_every_row:
                return
            session.resample(size)

    def _keep_proxy_current(self) -> None:
        session = self._session
        while session.proxy_due.wait() and not self._is_stopped:
            session.proxy_due.clear()
            if session.proxy is not None:
                session.update_proxy()
                if self._needs_new_sample():
                    session.resample(MAX_SAMPLE_SIZE)

    def _needs_new_sample(self) -> bool:
        """Tell whether the whole sample has been answered, while other rows have not."""
        session = self._session
        if session.proxy is None or session.proxy_prediction is None:
            return False
        if session.proxy_prediction.picks or session.progress is not None:
            return False
        return not np.isin(session.order, [*session.annotations.entries, *session.proxy.rows]).all()

    def _keep_refitting(self) -> None:
        session = self._session
        last_tried: dict[int, str] | None = None
        while session.training is not None and not self._is_stopped:
            has_paused = not session.refit_due.wait(_PAUSE_SECONDS)
            session.refit_due.clear()
            labels = session.annotations.training_labels()
            is_due = labels != last_tried and (has_paused or _have_grown(labels, last_tried))
            if is_due and self._can_fit(labels):
                last_tried = labels
                try:
                    session.fit()
                except (InputError, TrainingError) as error:
                    session.problem = f"Training failed: {error}"
            session.update_certificate()

    def _can_fit(self, labels: dict[int, str]) -> bool:
        """Tell whether there are enough labels or names, and the proxy model could learn them."""
        prediction = self._session.proxy_prediction
        if prediction is None or prediction.target is None:
            return False
        return len(labels) >= _LABELS_FOR_FIRST_FIT or bool(self._session.annotations.listed)


def _have_grown(labels: dict[int, str], before: dict[int, str] | None) -> bool:
    if before is None:
        return True
    return len(labels) >= max(len(before) + _NEW_LABELS_FOR_REFIT, _GROWTH_FOR_REFIT * len(before))

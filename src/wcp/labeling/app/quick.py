"""A learner that takes a fraction of a second, on a sample of the rows: what to ask next."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch

from wcp.common import InputError
from wcp.io.examples import Examples, take
from wcp.learners import names
from wcp.learners.graph import spread_labels
from wcp.learners.kernel import Kernel
from wcp.modalities import Modality
from wcp.networks import Projection, random_walk
from wcp.run.suggestions import FOCUS, greedy_cover
from wcp.targets import Classes, Number, Tags, Target

_CANDIDATES, _PICKS = 2500, 8
_EXPLORING = 0.02  # the need of a row that the model is sure of; a new class hides among those


class Opinion(NamedTuple):
    picks: list[int]  # rows, the most useful first
    target: Target | None  # None while the labels are too few
    answers: np.ndarray  # for each of the `rows`
    rows: np.ndarray


class Quick:
    def __init__(
        self, X: Examples, rows: np.ndarray, modality: Modality, device: torch.device
    ) -> None:
        """The `rows` come in random order."""
        self._inputs, readable = modality.encode(take(X, rows), device)
        if len(readable) < 2:
            raise InputError("There must be at least two rows that can be read.")
        self.rows, self._modality, self._device = rows[readable], modality, device
        self._features = modality.points(self._inputs)
        self._projection = Projection.fit(self._features)
        self.points = self._projection(self._features)
        self._graph = random_walk(self.points)

    def opinion(
        self, labels: Mapping[int, str], closed: set[int], task: str, listed: Mapping[str, str]
    ) -> Opinion:
        """No `closed` row is picked."""
        given = np.array([labels.get(row) for row in self.rows.tolist()], object)
        known = torch.tensor([label is not None for label in given])
        try:
            target, scores = self._scores(given, known, task, dict(listed))
            answers = target.answers(scores).numpy()
        except InputError:  # one class so far, or none
            target, answers = None, np.zeros((len(given), 1), np.float32)
        places = np.flatnonzero(~np.isin(self.rows, list(closed)))[:_CANDIDATES]
        need, points = torch.ones(len(places)), self.points[places]
        if target is not None and (confidence := _sureness(target, answers[places])) is not None:
            need = _EXPLORING + ((1 + (-confidence).argsort().argsort()) / len(places)) ** FOCUS
        if not len(places):
            return Opinion([], target, answers, self.rows)
        distances = torch.cdist(points, points).square_()
        gaps = (
            torch.cdist(points, self.points[known]).amin(1).square()
            if known.any()
            else distances.amax(1)
        )
        picks = greedy_cover(
            distances.neg_().add_(gaps).clamp_min_(0), need, min(_PICKS, len(places))
        )
        return Opinion(self.rows[places[picks]].tolist(), target, answers, self.rows)

    def _scores(
        self, given: np.ndarray, known: torch.Tensor, task: str, listed: dict[str, str]
    ) -> tuple[Target, torch.Tensor]:
        target: Target
        if task == "classes":
            target = Classes.fit(given, None, None, listed)
        else:
            target = (
                Tags.fit(given, None, None, listed) if task == "tags" else Number.fit(given, None)
            )
        codes, words = torch.tensor(target.encode(given, None)), target.descriptions
        named = self._modality.naming(words, self._device) if words and task == "classes" else None
        if named is not None and names.names_fit(named, self._inputs, codes):
            chances = names.guess(*names.directions(named, self._inputs), self._graph, codes)
            return target, chances.clamp_min(1e-4).log()
        if not known.any():
            raise InputError("No row has a label.")
        wanted = target.vectors(codes[known])
        kernel = Kernel.fit(self._projection, self._features[known], target.wanted(codes[known]))
        scores = kernel(self._features)
        if task == "classes":
            sources = torch.zeros(len(given), wanted.shape[1]).index_put((known,), wanted)
            seen = wanted.sum(0) > 0
            spread = spread_labels(*self._graph, sources[:, seen], [known.nonzero()[:, 0]])[0]
            scores[:, seen] += spread
            scores[:, ~seen] = scores.min()
        return target, scores / (1 + (task == "classes"))


def _sureness(target: Target, answers: np.ndarray) -> torch.Tensor | None:
    if isinstance(target, Classes):
        first, second = torch.tensor(answers).topk(2).values.T
        return first / second.clamp_min(1e-12)
    confidence = target.confidence(answers)
    return None if confidence is None else torch.tensor(confidence)

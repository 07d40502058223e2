"""A learner that takes a fraction of a second, on a sample of the rows: what to ask next."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch

from wcp.active.selection import greedy_cover
from wcp.common import InputError
from wcp.data.examples import Examples, take
from wcp.geometry import Projection, random_walk
from wcp.learners import names
from wcp.learners.graph import spread_labels
from wcp.learners.kernel_ridge import KernelRidge
from wcp.modalities import Modality
from wcp.targets import Classes, Number, Tags, Target

_CANDIDATES, _PICKS = 2500, 8
_EXPLORING = 0.02  # the need of a row that the model is sure of; a new class hides among those


class ProxyPrediction(NamedTuple):
    picks: list[int]  # rows, the most useful first
    target: Target | None  # None while the labels are too few
    predictions: np.ndarray  # for each of the `rows`
    rows: np.ndarray


class ProxyModel:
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
    ) -> ProxyPrediction:
        """No `closed` row is picked."""
        given = np.array([labels.get(row) for row in self.rows.tolist()], object)
        known = torch.tensor([label is not None for label in given])
        try:
            target, scores = self._scores(given, known, task, dict(listed))
            predictions = target.predictions(scores).numpy()
        except InputError:  # one class so far, or none
            target, predictions = None, np.zeros((len(given), 1), np.float32)
        places = np.flatnonzero(~np.isin(self.rows, list(closed)))[:_CANDIDATES]
        need, points = torch.ones(len(places)), self.points[places]
        if target is not None and target.query_focus:
            confidence = torch.tensor(target.certainty(predictions[places]))
            need = (
                _EXPLORING
                + ((1 + (-confidence).argsort().argsort()) / len(places)) ** target.query_focus
            )
        if not len(places):
            return ProxyPrediction([], target, predictions, self.rows)
        distances = torch.cdist(points, points).square_()
        gaps = (
            torch.cdist(points, self.points[known]).amin(1).square()
            if known.any()
            else distances.amax(1)
        )
        picks = greedy_cover(
            distances.neg_().add_(gaps).clamp_min_(0), need, min(_PICKS, len(places))
        )
        return ProxyPrediction(self.rows[places[picks]].tolist(), target, predictions, self.rows)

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
        wanted = target.label_vectors(codes[known])
        kernel = KernelRidge.fit(
            self._projection, self._features[known], target.regression_targets(codes[known])
        )
        scores = kernel(self._features)
        if task == "classes":
            sources = torch.zeros(len(given), wanted.shape[1]).index_put((known,), wanted)
            seen = wanted.sum(0) > 0
            spread = spread_labels(*self._graph, sources[:, seen], [known.nonzero()[:, 0]])[0]
            scores[:, seen] += spread
            scores[:, ~seen] = scores.min()
        return target, scores / (1 + (task == "classes"))

"""A proxy for the full fit that takes a fraction of a second, and picks what to ask next.

It is the mean of a few of the ordinary learners, on a sample of the rows.
"""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from wcp.active.coverage import pick_covering, uncertainty_weights
from wcp.common import InputError
from wcp.data.examples import Examples, take
from wcp.ensemble import Learner, Pool, make_pool
from wcp.ensemble.learner import cross_fit
from wcp.geometry import Projection, random_walk
from wcp.learners.graph import GraphLearner
from wcp.learners.kernel_ridge import KernelRidgeLearner
from wcp.learners.names import NamesLearner, names_fit
from wcp.learners.space import Space
from wcp.modalities import Modality, NameEmbeddings
from wcp.targets import UNLABELED, LearnerName, Target
from wcp.training.batches import as_stored

# The distances among so many rows take a few hundredths of a second.
_MAX_CANDIDATES = 2500
# These last while the user answers faster than the model learns.
_PICKS = 8
# A row that the model is sure of keeps this weight, since a new class hides among those.
_EXPLORATION_WEIGHT = 0.02


class ProxyPrediction(NamedTuple):
    """What the proxy model makes of the labels so far.

    Attributes
    ----------
    picks : list of int
        The rows to ask about, the most useful first.
    target : Target or None
        It is None while the labels are too few to learn from.
    predictions : ndarray of shape (sample, outputs)
        One for each of the `rows`. They mean nothing without a target.
    rows : ndarray of shape (sample,)
        The sample.
    """

    picks: list[int]
    target: Target | None
    predictions: np.ndarray
    rows: np.ndarray


class ProxyModel:
    """A sample of the rows, encoded once so that each new label is soon learnt.

    Parameters
    ----------
    X : DataFrame
        All the rows.
    rows : ndarray of int
        The sample, in random order.
    modality : Modality
        What encodes the rows.
    device : torch.device
        Where the encoder works.

    Attributes
    ----------
    rows : ndarray of shape (sample,)
        Those of the sample that can be read.
    points : Tensor of shape (sample, dimensions)
        Their coordinates, in which near means alike.
    """

    def __init__(
        self, X: Examples, rows: np.ndarray, modality: Modality, device: torch.device
    ) -> None:
        self._modality = modality
        self._device = device
        self._inputs, readable = modality.encode(take(X, rows), device)
        if len(readable) < 2:
            raise InputError("There must be at least two rows that can be read.")
        self.rows = rows[readable]
        features = modality.points(self._inputs)
        self.points = Projection.fit(features)(features)
        # The learners get these points for inputs, so that no answer waits for a projection.
        width = self.points.shape[1]
        identity = Projection(centre=torch.zeros(width), matrix=torch.eye(width))
        self._space = _FixedSpace(identity, self.points)

    def predict(
        self,
        labels: Mapping[int, str],
        excluded: Collection[int],
        target_type: type[Target],
        listed: Mapping[str, str],
    ) -> ProxyPrediction:
        """Learn the `labels`, predict the sample, and pick rows that are not `excluded`."""
        sample_labels = np.array([labels.get(row) for row in self.rows.tolist()], dtype=object)
        try:
            target = target_type.fit(sample_labels, mark=None, listing=dict(listed))
            codes = torch.tensor(target.encode(sample_labels, mark=None))
            target, scores = self._fit(target, codes)
            predictions = target.predictions(scores).numpy()
        except InputError:  # There is one class so far, or none.
            target = None
            predictions = np.zeros((len(self.rows), 1), dtype=np.float32)

        candidates = np.flatnonzero(~np.isin(self.rows, list(excluded)))[:_MAX_CANDIDATES]
        weights = torch.ones(len(candidates))
        if target is not None and target.query_focus:
            uncertainty = -torch.tensor(target.certainty(predictions[candidates]))
            weights = _EXPLORATION_WEIGHT + uncertainty_weights(uncertainty, target.query_focus)
        picks = pick_covering(
            candidates=self.points[candidates],
            labeled=self.points[np.isin(self.rows, list(labels))],
            weights=weights,
            count=min(_PICKS, len(candidates)),
        )
        return ProxyPrediction(
            picks=self.rows[candidates[picks]].tolist(),
            target=target,
            predictions=predictions,
            rows=self.rows,
        )

    def _fit(self, target: Target, codes: Tensor) -> tuple[Target, Tensor]:
        """Give scores for the sample, and the target as far as it could be learnt."""
        nodes = len(self.rows)
        names = self._fitting_names(target, codes)
        if names is not None:
            pool = _pool_without_validation(self._inputs, codes, target)
            return target, _mean_scores([NamesLearner(names, self._space, nodes)], pool)

        if (target.strata(codes) == UNLABELED).all():
            raise InputError("No row has a label.")
        target, codes = target.restricted_to(codes)
        target.require_learnable()
        learners: list[Learner] = [KernelRidgeLearner(self._space.projection)]
        if LearnerName.GRAPH in target.ensemble.learners:
            learners.append(GraphLearner(self._space, nodes))
        return target, _mean_scores(learners, _pool_without_validation(self.points, codes, target))

    def _fitting_names(self, target: Target, codes: Tensor) -> NameEmbeddings | None:
        """Embed the names of the classes, if they say something that the labels do not deny."""
        descriptions = target.descriptions
        if LearnerName.NAMES not in target.ensemble.learners or not descriptions:
            return None
        names = self._modality.name_embeddings(descriptions, self._device)
        return names if names is not None and names_fit(names, self._inputs, codes) else None


def _pool_without_validation(inputs: Tensor, codes: Tensor, target: Target) -> Pool:
    """Make a pool with one fold that holds nothing out, and whose sample is every row."""
    # No fold hides the whole of a class, so rows that are all in one group are never hidden.
    one_group = torch.zeros(len(codes), dtype=torch.long)
    pool = make_pool(inputs=inputs, view=as_stored, labels=codes, target=target, groups=one_group)
    # Chosen labels do not show how common each class is.
    even_shares = torch.full((len(target.names),), 1 / len(target.names))
    return replace(
        pool, folds=pool.folds[:1], sample=torch.arange(len(codes)), label_shares=even_shares
    )


def _mean_scores(learners: list[Learner], pool: Pool) -> Tensor:
    scores = [cross_fit(learner, pool)[1].final for learner in learners]
    return torch.stack(scores).mean(dim=0)


class _FixedSpace(Space):
    """A space whose neighbours are found once, though every pool orders the rows anew."""

    @cached_property
    def _graph(self) -> tuple[Tensor, Tensor]:
        return random_walk(self.points)

    def walk(self, nodes: Tensor, fold: int = 0) -> tuple[Tensor, Tensor]:
        """Renumber the graph of all the rows, which `nodes` lists in another order."""
        transitions, degrees = self._graph
        return _reordered(transitions, nodes.numpy()), degrees[nodes]


def _reordered(matrix: Tensor, order: np.ndarray) -> Tensor:
    """Take the rows and the columns of a sparse matrix in this `order`, which torch cannot do."""
    arrays = (matrix.values().numpy(), matrix.col_indices().numpy(), matrix.crow_indices().numpy())
    reordered = csr_array(arrays, shape=matrix.shape)[order][:, order].sorted_indices()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
        return torch.sparse_csr_tensor(
            crow_indices=torch.from_numpy(reordered.indptr),
            col_indices=torch.from_numpy(reordered.indices),
            values=torch.from_numpy(reordered.data),
            size=matrix.shape,
        )

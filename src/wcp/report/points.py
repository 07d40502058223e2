"""Arranging points for a reader: on a map, or in clusters."""

import numpy as np

_MIN_CLUSTER_SIZE = 5
_MIN_POINTS_FOR_TSNE = 10


def flat_map(points: np.ndarray) -> np.ndarray:
    """Place the points in the unit square, so that neighbours stay neighbours."""
    from sklearn.manifold import TSNE
    from sklearn.preprocessing import minmax_scale

    is_flat = points.shape[1] <= 2
    if len(points) < _MIN_POINTS_FOR_TSNE or is_flat or not np.ptp(points, axis=0).any():
        # The padding gives a second axis to points that have only one.
        positions = np.pad(points, ((0, 0), (0, 1)))[:, :2]
    else:
        tsne = TSNE(perplexity=min(30, len(points) // 4), max_iter=350, angle=0.8, random_state=0)
        positions = tsne.fit_transform(points)
    return minmax_scale(positions)


def clusters(points: np.ndarray) -> list[np.ndarray]:
    """List the indices in each cluster, the largest first. Each starts with its most typical."""
    from sklearn.cluster import HDBSCAN

    if len(points) < _MIN_CLUSTER_SIZE:
        return []
    cluster_ids = HDBSCAN(
        min_cluster_size=max(_MIN_CLUSTER_SIZE, len(points) // 10),
        min_samples=_MIN_CLUSTER_SIZE - 1,
        copy=True,
    ).fit_predict(points)
    groups = [np.flatnonzero(cluster_ids == number) for number in range(cluster_ids.max() + 1)]
    if not groups:
        # HDBSCAN finds no cluster where all the points are one.
        groups = [np.arange(len(points))]
    groups = [group[_from_centre_outwards(points[group])] for group in groups]
    return sorted(groups, key=len, reverse=True)


def _from_centre_outwards(points: np.ndarray) -> np.ndarray:
    offsets = points - points.mean(axis=0)
    return np.square(offsets).sum(axis=1).argsort()

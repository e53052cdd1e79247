"""What the spanning trees of the clusters say about how the classes overlap."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.decomposition import PCA

from loras_keras.structural.bounds import crossings, lower_bound


class Overlap(NamedTuple):
    sizes: np.ndarray  # the points in each cluster
    class_sizes: np.ndarray
    edges: np.ndarray  # rows of a cluster, two classes, and the number of edges between them
    places: np.ndarray  # each cluster's mean, on the two main axes of those means

    @property
    def bayes_errors(self) -> np.ndarray:
        """An empty cluster gets the mean of the others."""
        counts = np.bincount(self.edges[:, 0], self.edges[:, 3], len(self.sizes))
        errors = lower_bound(counts / np.maximum(self.sizes, 1), len(self.class_sizes))
        return np.where(self.sizes > 0, errors, np.average(errors, weights=self.sizes))


def measure(
    points: np.ndarray,
    labels: np.ndarray,
    clusters: np.ndarray,
    shape: tuple[int, int],
    advance: Callable[[int], Any],
) -> tuple[Overlap, int]:
    """Takes the numbers of clusters and classes as `shape`. Also counts the duplicate points."""
    sizes = np.bincount(clusters, minlength=shape[0])
    members = np.split(np.argsort(clusters, kind="stable"), np.cumsum(sizes)[:-1])
    edges, means, duplicates = [], [], 0
    for cluster in np.flatnonzero(sizes):
        cluster_points = points[members[cluster]]
        pairs, repeats = crossings(cluster_points, labels[members[cluster]])
        pairs, counts = np.unique(pairs, axis=0, return_counts=True)
        edges.append(np.column_stack([np.full(len(pairs), cluster), pairs, counts]))
        means.append(cluster_points.mean(axis=0, dtype=np.float64))
        duplicates += repeats
        advance(len(cluster_points))
    places = np.zeros((shape[0], 2))
    places[sizes > 0] = _on_a_plane(np.array(means))
    class_sizes = np.bincount(labels, minlength=shape[1])
    return Overlap(sizes, class_sizes, np.concatenate(edges), places), duplicates


def _on_a_plane(means: np.ndarray) -> np.ndarray:
    if min(means.shape) > 2:
        return PCA(2, random_state=0).fit_transform(means)
    return np.pad(means[:, :2], [(0, 0), (0, max(0, 2 - means.shape[1]))])

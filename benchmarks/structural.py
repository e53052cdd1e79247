"""The spanning tree beside SciPy's, `fit` at two sizes, and the bias of the Bayes error's bounds.

Usage: structural.py [tree] [fit] [bias]. Without arguments it runs all three. Use idle cores.
"""

import functools
import os
import sys
import time
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
from measure import once, print_header, print_row
from scipy import stats
from scipy.sparse import csgraph
from sklearn.cluster import MiniBatchKMeans
from sklearn.metrics import euclidean_distances

from loras_keras.structural import StructuralSmoother, bayes_error_bounds
from loras_keras.structural.tree import minimum_spanning_tree


def with_scipy(x: np.ndarray) -> Any:
    return csgraph.minimum_spanning_tree(np.triu(euclidean_distances(x), 1), overwrite=True)


def tree() -> None:
    print_header("points", "ours", "SciPy on the distance matrix")
    for count in (5000, 10_000):
        x = np.random.default_rng(0).normal(size=(count, 128))
        ours = once(functools.partial(minimum_spanning_tree, x))
        peer = once(functools.partial(with_scipy, x))
        print_row(f"{count:,} × 128", ours, peer)


class TimedKMeans(MiniBatchKMeans):
    seconds = 0.0

    def fit(self, points: Any) -> None:
        self._timed(super().fit, points)

    def predict(self, points: Any) -> Any:
        return self._timed(super().predict, points)

    def _timed(self, function: Any, points: Any) -> Any:
        began, result = time.perf_counter(), function(points)
        TimedKMeans.seconds += time.perf_counter() - began
        return result


def blobs(rows: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    generator = np.random.default_rng(0)
    centres = generator.standard_normal((count, 256), np.float32)
    x = generator.standard_normal((rows, 256), np.float32)
    x += centres[generator.integers(count, size=rows)]
    return x, x[:, :10].argmax(1)


def fit() -> None:
    def row(rows: int, clusters: int, title: str, **options: Any) -> None:
        x, y = blobs(rows, clusters)
        smoother = StructuralSmoother(clusters, seed=0, verbose=False, **options)
        TimedKMeans.seconds = 0
        cost = once(lambda: smoother.fit(x, y))
        beyond = f"{cost.seconds - TimedKMeans.seconds:.1f} s" if TimedKMeans.seconds else ""
        print_row(f"{rows:,} × 256", clusters, title, cost, beyond)

    print_header("features", "clusters", "settings", "`fit`", "beyond the clustering")
    row(50_000, 64, "the defaults")
    for rows, clusters in (50_000, 64), (500_000, 640):
        own = TimedKMeans(clusters, batch_size=4096, random_state=0)
        row(rows, clusters, "no embedder, mini-batch k-means", embedder=None, clusterer=own)


def bias() -> None:
    """Two unit Gaussians whose means are 2 apart, with 2,000 points, over 5 draws."""
    print_header("dimensions", "lower bound", "true error", "upper bound")
    for width in (2, 16, 128):
        y, bounds = np.arange(2000) % 2, []
        for seed in range(5):
            x = np.random.default_rng(seed).normal(size=(2000, width))
            x[:, 0] += 2 * y
            bounds.append(bayes_error_bounds(x, y))
        lower, upper = np.mean(bounds, axis=0)
        print_row(width, f"{lower:.1%}", f"{stats.norm.cdf(-1):.1%}", f"{upper:.1%}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tree, fit, bias)}
    if set(sys.argv[1:]) - set(parts):
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        parts[name]()

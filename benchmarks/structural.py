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
from measure import once, print_table, run_parts
from scipy import stats
from scipy.sparse import csgraph
from sklearn.cluster import MiniBatchKMeans
from sklearn.metrics import euclidean_distances

from loras_keras.structural import StructuralSmoother, bayes_error_bounds
from loras_keras.structural.spanning_tree import minimum_spanning_tree

TREE_POINTS = [5000, 10_000]
FIT_SIZES = [(50_000, 64), (500_000, 640)]  # rows and clusters
BIAS_POINTS, BIAS_DRAWS = 2000, 5


def with_scipy(x: np.ndarray) -> Any:
    return csgraph.minimum_spanning_tree(np.triu(euclidean_distances(x), 1), overwrite=True)


def tree() -> None:
    rows = []
    for count in TREE_POINTS:
        x = np.random.default_rng(0).normal(size=(count, 128))
        ours = once(functools.partial(minimum_spanning_tree, x))
        peer = once(functools.partial(with_scipy, x))
        rows.append([f"{count:,} × 128", ours, peer])
    print_table(["points", "ours", "SciPy on the distance matrix"], rows)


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
    def row(rows: int, clusters: int, title: str, **options: Any) -> list[object]:
        x, y = blobs(rows, clusters)
        smoother = StructuralSmoother(clusters, seed=0, verbose=False, **options)
        TimedKMeans.seconds = 0
        cost = once(lambda: smoother.fit(x, y))
        beyond = f"{cost.seconds - TimedKMeans.seconds:.1f} s" if TimedKMeans.seconds else ""
        return [f"{rows:,} × 256", clusters, title, cost, beyond]

    table = [row(*FIT_SIZES[0], "the defaults")]
    for rows, clusters in FIT_SIZES:
        options = {
            "embedder": None,
            "clusterer": TimedKMeans(clusters, batch_size=4096, random_state=0),
        }
        table.append(row(rows, clusters, "no embedder, mini-batch k-means", **options))
    print_table(["features", "clusters", "settings", "`fit`", "beyond the clustering"], table)


def bias() -> None:
    """The classes are two unit Gaussians whose means are 2 apart."""
    rows = []
    for width in (2, 16, 128):
        y, bounds = np.arange(BIAS_POINTS) % 2, []
        for seed in range(BIAS_DRAWS):
            x = np.random.default_rng(seed).normal(size=(BIAS_POINTS, width))
            x[:, 0] += 2 * y
            bounds.append(bayes_error_bounds(x, y))
        lower, upper = np.mean(bounds, axis=0)
        rows.append([width, f"{lower:.1%}", f"{stats.norm.cdf(-1):.1%}", f"{upper:.1%}"])
    print_table(["dimensions", "lower bound", "true error", "upper bound"], rows)


def main(*parts: str) -> None:
    run_parts(parts, __doc__, tree, fit, bias)


if __name__ == "__main__":
    main(*sys.argv[1:])

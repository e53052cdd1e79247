"""Fits the function that gives each point its cluster."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import Pipeline

from loras_keras.ops.arguments import has_methods, invalid

NAMES = ("kmeans", "gaussian_mixture")
_FITTED_POINTS, _POINTS_A_CLUSTER, _WIDEST_FULL_COVARIANCE = 100_000, 100, 32


class Centres(NamedTuple):
    centres: np.ndarray

    def apply(self, points: np.ndarray) -> np.ndarray:
        origin = self.centres.mean(axis=0, dtype=np.float64)  # far from 0, distances lose digits
        return pairwise_distances_argmin(points - origin, self.centres - origin)


class Mixture(NamedTuple):
    weights: np.ndarray
    means: np.ndarray
    precisions_cholesky: np.ndarray

    def apply(self, points: np.ndarray) -> np.ndarray:
        kind = "full" if self.precisions_cholesky.ndim == 3 else "diag"
        mixture = GaussianMixture(len(self.weights), covariance_type=kind)
        mixture.weights_, mixture.means_, mixture.precisions_cholesky_ = self
        return mixture.predict(points.astype(np.float64))


class Estimator(NamedTuple):
    fitted: Any
    dtype: np.dtype

    def apply(self, points: np.ndarray) -> np.ndarray:
        ids = np.asarray(self.fitted.predict(points.astype(self.dtype)))
        if ids.shape != points.shape[:1] or ids.dtype.kind not in "iub" or ids.min() < 0:
            raise ValueError(
                "Expected the clusterer's `predict` to give each point an integer from 0 up. "
                f"Received: {ids.dtype} of shape {ids.shape}, from {ids.min()} up"
            )
        return ids.astype(np.int64)


Clusterer = Centres | Mixture | Estimator


def clusters_for(rows: int) -> int:
    """The paper's 32 clusters, or as many as leave each about 50 points."""
    return max(1, min(32, rows // 50))


def check_clusterer(clusterer: Any) -> Any:
    if isinstance(clusterer, str):
        if (name := clusterer.strip().lower().replace("-", "").replace(" ", "_")) in NAMES:
            return name
    elif has_methods(clusterer, "fit", "predict"):
        return clusterer
    raise invalid("clusterer", f"one of {NAMES}, or an object with `fit` and `predict`", clusterer)


def fit_clusterer(
    clusterer: Any, points: np.ndarray, count: int, seed: int | None
) -> tuple[Clusterer, int, str]:
    """Takes the result of `check_clusterer`. Returns the function, its count and words for it."""
    last = clusterer[-1] if isinstance(clusterer, Pipeline) else clusterer
    preset_count = getattr(last, "n_clusters", getattr(last, "n_components", None))
    count = int(preset_count) if isinstance(preset_count, int | np.integer) else count
    if count > len(points) and (isinstance(clusterer, str) or preset_count):
        raise ValueError(
            f"Expected no more clusters than points. Received: {count} clusters and "
            f"{len(points)} points; lower `clusters`"
        )
    if not isinstance(clusterer, str):
        fitted = clone(clusterer, safe=False)
        fitted.fit(points)
        return Estimator(fitted, points.dtype), count, type(fitted).__name__
    if len(points) > (most := max(_FITTED_POINTS, _POINTS_A_CLUSTER * count)):
        points = points[np.random.default_rng(seed).choice(len(points), most, replace=False)]
    if clusterer == "kmeans":
        centres = KMeans(count, random_state=seed).fit(points).cluster_centers_
        return Centres(centres), count, "k-means"
    kind = "full" if points.shape[1] <= _WIDEST_FULL_COVARIANCE else "diag"
    points = points.astype(np.float64)
    floor = 1e-6 * (points.var(axis=0).mean() or 1)  # whatever the unit of the features
    gaussians = GaussianMixture(count, covariance_type=kind, reg_covar=floor, random_state=seed)
    gaussians.fit(points)
    mixture = Mixture(gaussians.weights_, gaussians.means_, gaussians.precisions_cholesky_)
    return mixture, count, "a Gaussian mixture"

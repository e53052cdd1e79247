"""The plot and the tables of a fitted smoother."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from loras_keras.calibration.plots import new_axes
from loras_keras.structural.overlap import Overlap

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NUMBERED = 64


def plot(overlap: Overlap, alphas: np.ndarray, axes: Sequence[Axes] | None) -> Any:
    from matplotlib.patheffects import withStroke  # slow to import

    if axes is None:
        axes = new_axes(10.5, 4.4, ncols=2, width_ratios=(3, 2))
    if np.size(np.array(axes, object)) != 2:
        raise ValueError(f"Expected a pair of axes. Received: {axes!r}")
    ids = np.argsort(-overlap.sizes)[: np.count_nonzero(overlap.sizes)]  # small dots on top
    errors, places = overlap.bayes_errors[ids], overlap.places[ids]
    areas = overlap.sizes[ids] / overlap.sizes.max() * min(600, 12_000 / len(ids))
    (left, right), (x, y) = axes, places.T
    top = errors.max() or 1
    dots = left.scatter(x, y, areas, errors, cmap="Greys", vmin=0, vmax=top, edgecolors="0.3")
    left.figure.colorbar(dots, ax=left, label="Bayes error")
    if len(ids) <= _MOST_NUMBERED:
        outline = [withStroke(linewidth=2, foreground="white")]
        for cluster, place in zip(ids, places, strict=True):
            left.annotate(
                str(cluster), place, ha="center", va="center", size=7, path_effects=outline
            )
    left.set(title="Cluster means; area shows size", xlabel="first axis", ylabel="second axis")
    left.margins(0.08)
    right.scatter(errors, alphas[ids], areas / 8, "none", edgecolors="black")
    right.axhline(np.average(alphas, weights=overlap.sizes), color="0.5", ls="--", label="mean α")
    right.set(title="Smoothing strength", xlabel="Bayes error", ylabel="α")
    right.legend(frameon=False)
    return axes


def tables(overlap: Overlap, alphas: np.ndarray, names: Sequence[Any], count: int) -> str:
    errors, edges = overlap.bayes_errors, overlap.edges

    def pair(classes: np.ndarray) -> str:
        return " / ".join(" ".join(str(names[class_id]).split()) for class_id in classes)

    clusters = [["cluster", "points", "Bayes error", "α", "classes that overlap most"]]
    for cluster in [c for c in np.argsort(-errors, kind="stable") if overlap.sizes[c]][:count]:
        inside = edges[edges[:, 0] == cluster]
        worst = pair(inside[inside[:, 3].argmax(), 1:3]) if len(inside) else ""
        size, error = f"{overlap.sizes[cluster]:,}", f"{errors[cluster]:.1%}"
        clusters.append([str(cluster), size, error, f"{alphas[cluster]:.3f}", worst])

    pairs = [["classes", "edges", "for each of their points", "most in cluster"]]
    distinct, inverse = np.unique(edges[:, 1:3], axis=0, return_inverse=True)
    totals = np.bincount(inverse.ravel(), edges[:, 3])
    for index in np.argsort(-totals, kind="stable")[:count]:
        between, classes = edges[inverse.ravel() == index], distinct[index]
        share = totals[index] / overlap.class_sizes[classes].sum()
        home = between[between[:, 3].argmax(), 0]
        pairs.append([pair(classes), f"{totals[index]:,.0f}", f"{share:.3f}", str(home)])
    return "\n\n".join(map(_aligned, (clusters, pairs)))


def _aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

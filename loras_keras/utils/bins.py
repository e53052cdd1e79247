"""The bins of confidences behind calibration errors. The light runtime scores with them too."""

from typing import NamedTuple

import numpy as np


class Bins(NamedTuple):
    """The bins that hold any prediction."""

    lows: np.ndarray
    highs: np.ndarray
    counts: np.ndarray
    confidences: np.ndarray
    accuracies: np.ndarray

    @property
    def gaps(self) -> np.ndarray:
        return abs(self.accuracies - self.confidences)

    @property
    def error(self) -> float:
        return float(np.average(self.gaps, weights=self.counts))


def assign_bins(
    confidences: np.ndarray, bins: int, by_mass: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the edges of the bins, and the index of each confidence's bin."""
    edges = np.arange(bins + 1) / bins
    edges = np.quantile(confidences, edges) if by_mass else edges
    return edges, np.searchsorted(edges[1:-1], confidences)


def binned(
    confidences: np.ndarray, correct: np.ndarray, bins: int = 15, by_mass: bool = False
) -> Bins:
    edges, index = assign_bins(confidences, bins, by_mass)
    used = np.flatnonzero(counts := np.bincount(index))
    means = (np.bincount(index, values)[used] / counts[used] for values in (confidences, correct))
    return Bins(edges[used], edges[used + 1], counts[used], *means)

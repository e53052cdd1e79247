"""Calibration errors, and the bins behind them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from loras_keras.calibration import checks
from loras_keras.ops.arguments import check_integer, invalid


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


def expected_calibration_error(
    confidences: ArrayLike, correct: ArrayLike, bins: int = 15, *, binning: str = "width"
) -> float:
    """Computes the expected calibration error, the mean gap between confidence and accuracy.

    `ECE = Σ (n_b / N) |accuracy_b − confidence_b|` over bins `b` (Guo et al., 2017). A bin
    includes its upper edge, and the first one includes 0.

    Args:
        confidences: The probability given to each prediction.
        correct: Whether each prediction was right.
        bins: The number of bins.
        binning: `"width"` for bins of equal width, or `"mass"` for bins with equally many
            predictions. Equal confidences always share a bin.

    Returns:
        The error, between 0 and 1.

    Example:

    >>> round(lk.calibration.expected_calibration_error([0.95, 1.0], [True, False]), 3)
    0.475
    """
    return fill_bins(*checks.outcomes(confidences, correct), bins, binning).error


def maximum_calibration_error(
    confidences: ArrayLike, correct: ArrayLike, bins: int = 15, *, binning: str = "width"
) -> float:
    """Computes the largest `|accuracy_b − confidence_b|` of any bin that is not empty.

    One prediction alone in a bin can decide it, so prefer `binning="mass"` on few rows.

    Args:
        confidences, correct, bins, binning: As in `expected_calibration_error`.

    Returns:
        The largest gap, between 0 and 1.

    Example:

    >>> round(lk.calibration.maximum_calibration_error([0.3, 0.9], [False, True]), 3)
    0.3
    """
    return float(fill_bins(*checks.outcomes(confidences, correct), bins, binning).gaps.max())


def classwise_calibration_error(
    probabilities: ArrayLike,
    labels: ArrayLike,
    bins: int = 15,
    *,
    binning: str = "width",
    ignore_class: int | None = None,
) -> float:
    """Averages, over the classes k, the ECE of `p[k]` against `y = k` (Kull et al., 2019).

    Args:
        probabilities: An array with the classes on its last axis.
        labels: Integers or one-hot rows.
        bins, binning: As in `expected_calibration_error`.
        ignore_class: A label whose rows do not count.

    Returns:
        The mean error of the classes, between 0 and 1.

    Example:

    >>> round(lk.calibration.classwise_calibration_error([[0.7, 0.2, 0.1]], [0]), 3)
    0.2
    """
    rows, ids = checks.scored_rows(probabilities, labels, False, ignore_class)
    errors = [fill_bins(column, ids == k, bins, binning).error for k, column in enumerate(rows.T)]
    return float(np.mean(errors))


def assign_bins(
    confidences: np.ndarray, bins: int, binning: str = "width"
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the edges of the bins, and the index of each confidence's bin."""
    edges = np.arange(check_integer("bins", bins, minimum=1) + 1) / bins
    if binning == "mass":
        edges = np.quantile(confidences, edges)
    elif binning != "width":
        raise invalid("binning", "'width' or 'mass'", binning)
    return edges, np.searchsorted(edges[1:-1], confidences)


def fill_bins(confidences: np.ndarray, correct: np.ndarray, bins: int, binning: str) -> Bins:
    edges, index = assign_bins(confidences, bins, binning)
    used = np.flatnonzero(counts := np.bincount(index))
    means = (np.bincount(index, values)[used] / counts[used] for values in (confidences, correct))
    return Bins(edges[used], edges[used + 1], counts[used], *means)

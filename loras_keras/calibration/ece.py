"""The expected calibration error, and the bins behind it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from loras_keras.ops.arguments import check_integer


class Bins(NamedTuple):
    """The bins that hold any prediction."""

    centres: np.ndarray
    counts: np.ndarray
    confidences: np.ndarray
    accuracies: np.ndarray


def expected_calibration_error(confidences: ArrayLike, correct: ArrayLike, bins: int = 15) -> float:
    """Returns the mean gap between confidence and accuracy, as a fraction.

    `ECE = Σ (n_b / N) |accuracy_b − confidence_b|` over bins `b` of equal width (Guo et al.,
    2017). A bin includes its upper edge, and the first one includes 0.

    Args:
        confidences: The probability given to each prediction.
        correct: Whether each prediction was right.
        bins: The number of bins.

    Example:

    >>> round(lk.calibration.expected_calibration_error([0.95, 1.0], [True, False]), 3)
    0.475
    """
    filled = fill_bins(confidences, correct, bins)
    return float(np.average(abs(filled.accuracies - filled.confidences), weights=filled.counts))


def fill_bins(confidences: ArrayLike, correct: ArrayLike, bins: int) -> Bins:
    check_integer("bins", bins, minimum=1)
    chances, outcomes = np.asarray(confidences, np.float64), np.asarray(correct, np.float64)
    if chances.shape != outcomes.shape:
        raise ValueError(
            "Expected one confidence for each outcome. Received: "
            f"confidences.shape={chances.shape}, correct.shape={outcomes.shape}"
        )
    chances, outcomes = chances.ravel(), outcomes.ravel()
    if not chances.size:
        raise ValueError("Expected at least one prediction. Received: empty input")
    if np.isnan(chances).any():
        raise ValueError("Expected confidences in [0, 1]. Received: NaN")
    if chances.min() < 0 or chances.max() > 1:
        raise ValueError(
            "Expected confidences in [0, 1], not logits or percentages. "
            f"Received: values from {chances.min():g} to {chances.max():g}"
        )
    if (others := outcomes[(outcomes != 0) & (outcomes != 1)]).size:
        raise ValueError(f"Expected `correct` to hold true or false. Received: {others[0]:g}")

    index = np.searchsorted(np.arange(1, bins) / bins, chances)
    used, index, counts = np.unique(index, return_inverse=True, return_counts=True)
    means = (np.bincount(index, values) / counts for values in (chances, outcomes))
    return Bins((used + 0.5) / bins, counts, *means)

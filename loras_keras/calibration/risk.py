"""Selective prediction: the error rate when only the most confident rows are answered."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from loras_keras.calibration import checks


class Curve(NamedTuple):
    coverage: np.ndarray
    risk: np.ndarray
    thresholds: np.ndarray


def risk_coverage_curve(confidences: ArrayLike, correct: ArrayLike) -> Curve:
    """Computes the error rate when only the rows above a confidence threshold are answered.

    For each distinct confidence, `coverage` is the share of the rows that reach it, and `risk` is
    the share of mistakes among those (El-Yaniv and Wiener, 2010).

    Args:
        confidences: The probability given to each prediction.
        correct: Whether each prediction was right.

    Returns:
        A named tuple of the arrays `coverage`, `risk` and `thresholds`, from the highest
        threshold down.

    Example:

    >>> coverage, risk, _ = lk.calibration.risk_coverage_curve([0.9, 0.6], [True, False])
    >>> coverage.tolist(), risk.tolist()
    ([0.5, 1.0], [0.0, 0.5])
    """
    chances, right = checks.outcomes(confidences, correct)
    negated, index = np.unique(-chances, return_inverse=True)
    answered, mistakes = np.bincount(index).cumsum(), np.bincount(index, 1 - right).cumsum()
    return Curve(answered / len(chances), mistakes / answered, -negated)


def area_under_risk_coverage(confidences: ArrayLike, correct: ArrayLike) -> float:
    """Computes the area under the risk-coverage curve (AURC).

    It is the mean, over the rows, of the risk when that row's confidence is the threshold.

    Args:
        confidences: The probability given to each prediction.
        correct: Whether each prediction was right.

    Returns:
        The area, between 0 and 1. Lower is better.

    Example:

    >>> lk.calibration.area_under_risk_coverage([0.9, 0.6], [True, False])
    0.25
    """
    curve = risk_coverage_curve(confidences, correct)
    return float(curve.risk @ np.diff(curve.coverage, prepend=0))

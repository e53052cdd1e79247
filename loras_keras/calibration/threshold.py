"""Answering only above a confidence: the risk at each threshold, and a threshold that is safe."""

import math
import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binom

from loras_keras.classifier.labels import outcomes
from loras_keras.ops.arguments import check_open_fraction

_GROWTH = 4  # from the rows of one start to those of the next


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
    chances, right = outcomes(confidences, correct)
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


def precision_threshold(
    confidences: ArrayLike, correct: ArrayLike, precision: float = 0.95, level: float = 0.9
) -> float:
    """Finds a low confidence threshold at which new rows still have the wanted precision.

    The lowest threshold that reaches the precision on these rows would miss it on new rows about
    half of the time. This one misses it with a chance of at most 1 − `level`. It lowers the
    threshold while an exact binomial test passes, from a few starts that share that chance
    (Angelopoulos et al., 2021, "Learn then Test").

    Args:
        confidences: Any model's confidence in each prediction, in [0, 1]. They need not be
            calibrated. For a binary model's precision on class 1, pass its probabilities.
        correct: Whether each prediction was right; or for that binary model, the labels.
        precision: The share of the accepted rows that must be right.
        level: How sure you want to be of that.

    Returns:
        The threshold: accept the rows with `confidence >= threshold`. It is `inf` if no threshold
        is safe, which it cannot be on few rows. A warning then says what the rows can show.

    Example:

    >>> confidences = np.linspace(1, 0, 1000)
    >>> correct = (confidences > 0.5) | (np.arange(1000) % 2 == 0)
    >>> round(lk.calibration.precision_threshold(confidences, correct), 2)
    0.46
    """
    precision, level = map(check_open_fraction, ("precision", "level"), (precision, level))
    if (threshold := lowest_safe(confidences, correct, precision, level)) == math.inf:
        warnings.warn(what_rows_show(confidences, correct, precision, level), stacklevel=2)
    return threshold


def what_rows_show(
    confidences: ArrayLike, correct: ArrayLike, precision: float, level: float
) -> str:
    """Explains why there is no threshold for that precision."""
    problem = (
        f"These {np.size(confidences):,} rows cannot show {100 * precision:g}% precision with "
        f"{100 * level:g}% certainty, which takes {rows_to_tell(precision, level)} accepted rows "
        "without a mistake, or more with some"
    )
    if not (found := highest_precision(confidences, correct, precision, level)):
        return f"{problem}. They show no precision at all; check their labels."
    return (
        f"{problem}. They can show {found[0]:.0%}, accepting "
        f"{np.mean(np.ravel(confidences) >= found[1]):.1%} of them."
    )


def highest_precision(
    confidences: ArrayLike, correct: ArrayLike, below: float, level: float
) -> tuple[float, float] | None:
    """Returns the highest precision that the rows can show, in whole percent, and its threshold."""
    curve, rows = risk_coverage_curve(confidences, correct), int(np.size(confidences))
    for percent in range(math.ceil(100 * below) - 1, 0, -1):
        if (threshold := _lowest_on(curve, rows, percent / 100, level)) < math.inf:
            return percent / 100, threshold
    return None


def rows_to_tell(share: float, level: float) -> int:
    """Returns how many rows, all right, put the lower bound of a share at `share`."""
    return math.ceil(math.log(1 - level) / math.log(share)) if share else 0


def lowest_safe(
    confidences: ArrayLike, correct: ArrayLike, precision: float, level: float
) -> float:
    curve = risk_coverage_curve(confidences, correct)
    return _lowest_on(curve, int(np.size(confidences)), precision, level)


def _lowest_on(curve: Curve, rows: int, precision: float, level: float) -> float:
    (coverage, risk, thresholds), allowed, chance = curve, 1 - precision, 1 - level
    answered = np.rint(coverage * rows)
    fewest = math.log(chance) / math.log(precision)  # so many rows, all right, pass alone
    count = 1 + max(0, math.floor(math.log(rows / fewest / 2, _GROWTH)))
    first = math.ceil(math.log(chance / count) / math.log(precision))
    passes = binom.cdf(np.rint(risk * answered), answered, allowed) <= chance / count
    lowest = math.inf
    for start in np.searchsorted(answered, first * _GROWTH ** np.arange(count)):
        if passed := int(np.logical_and.accumulate(passes[start:]).sum()):
            lowest = min(lowest, float(thresholds[start + passed - 1]))
    return lowest

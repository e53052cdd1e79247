"""The measures of calibration: its errors, the proper scoring rules, and intervals for any."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax

from loras_keras.classifier.labels import as_array, outcomes, scored_rows
from loras_keras.ops.arguments import check_integer, check_number, invalid
from loras_keras.utils.bins import Bins, binned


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
    return fill_bins(*outcomes(confidences, correct), bins, binning).error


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
    return float(fill_bins(*outcomes(confidences, correct), bins, binning).gaps.max())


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
        labels: Integers, one-hot rows, or strings that name the classes in sorted order.
        bins, binning: As in `expected_calibration_error`.
        ignore_class: A label whose rows do not count.

    Returns:
        The mean error of the classes, between 0 and 1.

    Example:

    >>> round(lk.calibration.classwise_calibration_error([[0.7, 0.2, 0.1]], [0]), 3)
    0.2
    """
    rows, ids = scored_rows(probabilities, labels, False, ignore_class)
    errors = [fill_bins(column, ids == k, bins, binning).error for k, column in enumerate(rows.T)]
    return float(np.mean(errors))


def negative_log_likelihood(
    probabilities: ArrayLike,
    labels: ArrayLike,
    *,
    from_logits: bool = False,
    ignore_class: int | None = None,
) -> float:
    """Computes the negative log-likelihood (NLL), the mean of `−log p[y]`.

    A probability of 0 counts as 1e-7, as it does in Keras.

    Args:
        probabilities: An array with the classes on its last axis.
        labels: Integers, one-hot rows, or strings that name the classes in sorted order.
        from_logits: Whether the array holds logits.
        ignore_class: A label whose rows do not count.

    Returns:
        The mean over the rows, in nats. Lower is better.

    Example:

    >>> round(lk.calibration.negative_log_likelihood([[0.5, 0.5], [0.75, 0.25]], [0, 1]), 3)
    1.04
    """
    rows, ids = scored_rows(probabilities, labels, from_logits, ignore_class)
    of_label = (log_softmax(rows, axis=1) if from_logits else rows)[np.arange(len(ids)), ids]
    log_likelihoods = of_label if from_logits else np.log(np.where(of_label, of_label, 1e-7))
    return -float(np.mean(log_likelihoods, dtype=float))


def brier_score(
    probabilities: ArrayLike, labels: ArrayLike, *, ignore_class: int | None = None
) -> float:
    """Computes the Brier score, the mean of `Σ (p[k] − y[k])²` (Brier, 1950).

    With two classes that is twice the binary score that scikit-learn gives by default.

    Args:
        probabilities: An array with the classes on its last axis.
        labels: Integers, one-hot rows, or strings that name the classes in sorted order.
        ignore_class: A label whose rows do not count.

    Returns:
        The mean over the rows, between 0 and 2. Lower is better.

    Example:

    >>> round(lk.calibration.brier_score([[0.7, 0.2, 0.1]], [0]), 3)
    0.14
    """
    rows, ids = scored_rows(probabilities, labels, False, ignore_class)
    squares = np.einsum("nk,nk->n", rows, rows, dtype=float)
    return float(np.mean(squares - 2 * rows[np.arange(len(ids)), ids] + 1))


def bootstrap_interval(
    measure: Callable[..., Any],
    *arrays: ArrayLike,
    level: float = 0.95,
    resamples: int = 1000,
    seed: int | None = 0,
) -> tuple[float, float]:
    """Estimates a percentile interval for `measure(*arrays)` by resampling the first axis.

    All arrays get the same rows, so the interval of a difference between two models is paired,
    and the tokens of one sequence stay together. Noise only ever adds to a calibration error, so
    where that is near 0 its interval lies too high.

    Args:
        measure: A function that takes the arrays and returns one number.
        *arrays: The arguments of `measure`. They all have the same length.
        level: The confidence level of the interval.
        resamples: How many times the rows are drawn, with replacement.
        seed: Fixes the draws. With `None`, they differ on each call.

    Returns:
        The lower and the upper end of the interval.

    Example:

    >>> right = np.arange(400) < 300
    >>> low, high = lk.calibration.bootstrap_interval(np.mean, right)
    >>> round(low, 2), round(high, 2)
    (0.71, 0.79)
    """
    tail = (1 - check_number("level", level, below=1)) / 2
    columns = [np.atleast_1d(as_array(array)) for array in arrays]
    sizes = [len(column) for column in columns]
    if len(set(sizes)) != 1:
        raise ValueError(f"Expected one or more arrays of equal length. Received: lengths {sizes}")
    if not sizes[0]:
        raise ValueError("Expected at least one row. Received: empty input")
    generator = np.random.default_rng(seed)
    values = []
    for _ in range(check_integer("resamples", resamples, minimum=2)):
        rows = generator.integers(sizes[0], size=sizes[0])
        values.append(float(measure(*(column[rows] for column in columns))))
    if np.isnan(values).any():
        raise ValueError("Expected `measure` to give numbers. Received: NaN")
    low, high = np.quantile(values, [tail, 1 - tail])
    return float(low), float(high)


def fill_bins(confidences: np.ndarray, correct: np.ndarray, bins: int, binning: str) -> Bins:
    """Checks a user's arguments first."""
    if binning not in ("width", "mass"):
        raise invalid("binning", "'width' or 'mass'", binning)
    return binned(confidences, correct, check_integer("bins", bins, minimum=1), binning == "mass")

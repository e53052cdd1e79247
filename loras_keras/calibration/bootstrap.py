"""Intervals for any measure, by resampling its rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loras_keras.calibration.checks import as_array
from loras_keras.ops.arguments import check_integer, check_number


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

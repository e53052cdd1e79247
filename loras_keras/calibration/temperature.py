"""Finds the temperature that makes a model's probabilities most likely."""

import functools
import math
import warnings
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from loras_keras.classifier.labels import scored_rows

_LOWEST, _HIGHEST = 1e-3, 1e3
_CELLS = 2**18


def fit_temperature(
    logits: ArrayLike, labels: ArrayLike, *, ignore_class: int | None = None
) -> float:
    """Finds the temperature T that minimises the mean of `−log softmax(z / T)[y]`.

    This is temperature scaling (Guo et al., 2017). Fit it on validation rows. If these hold no
    mistake, the best T would be 0. The function then warns, and returns the T whose mean
    confidence is (N + 1) / (N + 2), by Laplace's rule. It also warns if T reaches the end of its
    range, 0.001 to 1,000.

    Args:
        logits: An array with the classes on its last axis. The log of probabilities will do.
            A vector, or one column, holds the logits of a sigmoid.
        labels: Integers, one-hot rows, or strings that name the classes in sorted order.
        ignore_class: A label whose rows do not count.

    Returns:
        The temperature T. It is above 1 for an overconfident model.

    Example:

    >>> round(lk.calibration.fit_temperature([[2 * np.log(3), 0]] * 4, [0, 0, 0, 1]), 3)
    2.0
    """
    return best_temperature(*scored_rows(logits, labels, True, ignore_class))


def best_temperature(
    logits: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """Takes integer labels, or soft rows."""
    weights = np.ones(len(labels)) if weights is None else weights
    if labels.ndim == 1:
        margins = logits[np.arange(len(labels)), labels] - logits.max(1)
    else:
        margins = (labels * np.where(labels > 0, logits - logits.max(1, keepdims=True), 0)).sum(1)
    if np.isinf(margins).any():
        raise ValueError("Expected every label to have a finite logit. Received: a label at −inf")
    if margins.any():

        def excess(temperature: float) -> float:
            """The slope of the NLL by 1/T, which is Σ p z − z[y] and falls as T rises."""
            means = [
                np.einsum("nk,nk->n", exponentials, shifted) / exponentials.sum(1)
                for shifted, exponentials in _exponentials(logits, temperature)
            ]
            return float(weights @ (np.concatenate(means) - margins))
    else:
        wanted = (len(labels) + 1) / (len(labels) + 2)
        warnings.warn(
            f"The model makes no mistake on these {len(labels)} rows, so they cannot fix a "
            f"temperature. Using the one with a mean confidence of {wanted:.4g}; use more rows.",
            stacklevel=3,
        )

        def excess(temperature: float) -> float:
            return float(np.exp(-log_sums(logits, temperature)).mean()) - wanted

    at = functools.cache(lambda log_temperature: excess(math.exp(log_temperature)))
    low, high = (0.0, 0.5) if at(0.0) > 0 else (-0.5, 0.0)
    while at(high) > 0 and high < math.log(_HIGHEST):
        low, high = high, min(2 * high, math.log(_HIGHEST))
    while at(low) < 0 and low > math.log(_LOWEST):
        low, high = max(2 * low, math.log(_LOWEST)), low
    if at(high) > 0 or at(low) < 0:
        limit = _HIGHEST if at(high) > 0 else _LOWEST
        warnings.warn(
            f"The temperature stopped at its limit, {limit:g}. Check that the labels belong to "
            "these rows, and that the model is trained.",
            stacklevel=3,
        )
        return limit
    return math.exp(brentq(at, low, high, xtol=1e-5)) if at(0.0) else 1.0


def log_sums(logits: np.ndarray, temperature: float) -> np.ndarray:
    """Returns each row's `−log max softmax(z / T)`."""
    sums = [weights.sum(1, dtype=float) for _, weights in _exponentials(logits, temperature)]
    return np.log(np.concatenate(sums))


def blocks_of(logits: np.ndarray) -> Iterator[slice]:
    """Splits the rows into blocks that fit the cache."""
    size = max(1, _CELLS // logits.shape[1])
    return (slice(first, first + size) for first in range(0, len(logits), size))


def _exponentials(logits: np.ndarray, temperature: float) -> Iterator[tuple[np.ndarray, ...]]:
    """Yields `z − max z` and its exponential at that temperature, block by block."""
    for part in blocks_of(logits):
        block = logits[part]
        shifted = np.maximum(block - block.max(1, keepdims=True), -1e30)
        yield shifted, np.exp(shifted / temperature)

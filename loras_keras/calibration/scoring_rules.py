"""Proper scoring rules, which reward accuracy and calibration together."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax

from loras_keras.calibration import checks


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
        labels: Integers or one-hot rows.
        from_logits: Whether the array holds logits.
        ignore_class: A label whose rows do not count.

    Returns:
        The mean over the rows, in nats. Lower is better.

    Example:

    >>> round(lk.calibration.negative_log_likelihood([[0.5, 0.5], [0.75, 0.25]], [0, 1]), 3)
    1.04
    """
    rows, ids = checks.scored_rows(probabilities, labels, from_logits, ignore_class)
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
        labels: Integers or one-hot rows.
        ignore_class: A label whose rows do not count.

    Returns:
        The mean over the rows, between 0 and 2. Lower is better.

    Example:

    >>> round(lk.calibration.brier_score([[0.7, 0.2, 0.1]], [0]), 3)
    0.14
    """
    rows, ids = checks.scored_rows(probabilities, labels, False, ignore_class)
    squares = np.einsum("nk,nk->n", rows, rows, dtype=float)
    return float(np.mean(squares - 2 * rows[np.arange(len(ids)), ids] + 1))

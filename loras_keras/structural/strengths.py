"""Each cluster's α, from its Bayes error."""

from typing import Any

import numpy as np
from scipy.optimize import brentq

from loras_keras.classifier.labels import as_array
from loras_keras.ops.arguments import check_integer, check_number, invalid

_MARGIN = 1e-6  # keeps the label the argmax of its target, in float32 too


def smoothing_strengths(
    bayes_errors: Any, weights: Any, alpha: float, beta: float, num_classes: int
) -> np.ndarray:
    """Computes an α for each cluster: more where classes overlap, and `alpha` on average.

    With Bayes errors R and weights w (Li, Dasarathy and Berisha, 2020):

    ```
    b_c = |R_c · K/(K−1) − 1|
    α_c = clip(α + β/2 · (Σ w_j b_j − b_c) + s)
    ```

    The clip is to [0, (K−1)/K), and s keeps Σ w_c α_c at α. Among such strengths, these minimise
    Σ w_c (α_c − α)² + β Σ w_c α_c b_c.

    Args:
        bayes_errors: The Bayes error R of each cluster.
        weights: Each cluster's share of the points, or its size.
        alpha: The mean strength, below (K−1)/K.
        beta: How far the strengths spread. 0 is uniform smoothing.
        num_classes: The number of classes, K.

    Returns:
        An array with the α of each cluster.

    Example:

    >>> lk.structural.smoothing_strengths([0.0, 0.25], [0.5, 0.5], 0.2, 0.4, num_classes=2)
    array([0.15, 0.25])
    """
    alpha, beta, top = check_strength(alpha, beta, num_classes)
    errors, shares = (as_array(array).astype(np.float64) for array in (bayes_errors, weights))
    if errors.ndim != 1 or errors.shape != shares.shape:
        raise ValueError(
            "Expected a Bayes error and a weight for each cluster. Received: "
            f"bayes_errors.shape={errors.shape}, weights.shape={shares.shape}"
        )
    if not ((errors >= 0) & (errors <= 1)).all():
        raise invalid("bayes_errors", "fractions in [0, 1]", errors)
    if not ((shares >= 0).all() and 0 < shares.sum() < np.inf):
        raise invalid("weights", "shares or sizes, not all 0", shares)
    shares = shares / shares.sum()
    bias = np.abs(errors * num_classes / (num_classes - 1) - 1)
    free = alpha + beta / 2 * (shares @ bias - bias)
    if ((free >= 0) & (free <= top)).all():
        return free
    if alpha == 0:
        return np.zeros_like(free)

    def excess(shift: float) -> float:
        return shares @ np.clip(free + shift, 0, top) - alpha

    return np.clip(free + brentq(excess, -free.max(), 1 - free.min(), xtol=1e-15), 0, top)


def check_strength(alpha: Any, beta: Any, num_classes: Any) -> tuple[float, float, float]:
    """Returns α, β and the largest α that a cluster may get."""
    num_classes = check_integer("num_classes", num_classes, minimum=2)
    top = (num_classes - 1) / num_classes - _MARGIN
    if check_number("alpha", alpha, below=1) >= top:
        raise invalid("alpha", f"a number below {top:.3g}, for {num_classes} classes", alpha)
    return float(alpha), check_number("beta", beta), top

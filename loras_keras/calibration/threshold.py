"""`precision_threshold`: the confidence above which a model is right often enough, for sure."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binom

from loras_keras.calibration.risk import risk_coverage_curve
from loras_keras.ops.arguments import check_open_fraction

_GROWTH = 4  # from the rows of one start to those of the next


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
        is safe, which it cannot be on few rows.

    Example:

    >>> confidences = np.linspace(1, 0, 1000)
    >>> correct = (confidences > 0.5) | (np.arange(1000) % 2 == 0)
    >>> round(lk.calibration.precision_threshold(confidences, correct), 2)
    0.46
    """
    allowed = 1 - check_open_fraction("precision", precision)
    chance = 1 - check_open_fraction("level", level)
    coverage, risk, thresholds = risk_coverage_curve(confidences, correct)
    rows = int(np.size(confidences))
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

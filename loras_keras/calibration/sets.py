"""`conformal`: a model that returns, for each row, a set of classes that holds the right one."""

import math
import warnings
from typing import Any

import keras
import numpy as np
from scipy.special import log_softmax

from loras_keras.calibration.layers import PredictionSets
from loras_keras.calibration.outputs import Reading
from loras_keras.calibration.predictions import predict_each
from loras_keras.calibration.rows import Output
from loras_keras.calibration.wrapping import with_heads
from loras_keras.ops.arguments import check_integer, check_open_fraction

_ROUNDING = 1e-6  # a row that ties with the limit must be in, whatever float32 makes of it


def conformal(
    model: keras.Model,
    data: Any,
    coverage: float = 0.9,
    by_class: bool = False,
    *,
    from_logits: bool | None = None,
    ignore_class: int | None = None,
    axis: int | None = None,
    multi_label: bool | None = None,
    batch_size: int = 32,
) -> keras.Model:
    """Makes a model of split conformal prediction sets (Sadinle, Lei and Wasserman, 2019).

    A class is in a row's set if its probability reaches a limit. Of the n labels' probabilities in
    `data`, the limit is the ⌈(n + 1) · coverage⌉-th highest. New rows that are drawn as `data` was
    then have their label in their set with a chance of at least `coverage`, however well the model
    is calibrated. A set is empty where no class is likely enough.

    Args:
        model: A trained classifier, as in `calibrate`.
        data: Rows that neither trained nor calibrated the model, as in `calibrate`. Their labels
            are hard, and any sample weights are 0 or 1.
        coverage: The wanted chance that a set holds the label.
        by_class: Whether each class gets its own limit, and so that chance for its own rows. A
            multi-label model needs this.
        from_logits, ignore_class, axis, multi_label, batch_size: As in `calibrate`.

    Returns:
        An uncompiled model that returns an int32 1 for each class in the set, and 0 for the others.
        One sigmoid output gives the two classes 0 and 1.

    Example:

    >>> model = keras.Sequential([keras.Input((3,)), keras.layers.Identity()])
    >>> rows = np.array([[0.6, 0.3, 0.1]] * 20), np.array([0] * 13 + [1] * 6 + [2])
    >>> lk.calibration.conformal(model, rows, 0.9).predict(rows[0][:1], verbose=0)
    array([[1, 1, 0]], dtype=int32)
    """
    coverage = check_open_fraction("coverage", coverage)
    reading = Reading(from_logits, ignore_class, axis, multi_label)
    batch_size = check_integer("batch_size", batch_size, minimum=1)

    def head(output: Output, suffix: str) -> list[keras.Layer]:
        found = limits(output, coverage, by_class)
        layer = PredictionSets(
            len(found),
            both=output.sigmoids == 1,
            from_logits=output.from_logits,
            axis=-1 if output.axis is None else output.axis,
            sigmoid=output.sigmoids > 0,
            name=f"prediction_sets{suffix}",
        )
        layer.set_weights([found])
        return [layer]

    outputs = predict_each(model, data, "data", reading, batch_size)
    return with_heads(model, outputs, head, data, "conformal")


def limits(output: Output, coverage: float, by_class: bool) -> np.ndarray:
    """Returns the lowest log-probability that puts each class into a set."""
    rows = output.rows
    if rows.labels.ndim > 1 or rows.weights is not None:
        raise ValueError(
            "Expected hard labels, and sample weights of 0 or 1, on which the guarantee rests. "
            f"Received: {'soft labels' if rows.labels.ndim > 1 else 'other weights'}"
        )
    scores = log_softmax(rows.logits.astype(np.float64), axis=1)[
        range(len(rows.labels)), rows.labels
    ]
    classes, size = rows.labels, rows.logits.shape[1]
    if rows.columns is not None:
        if not by_class:
            raise ValueError("A multi-label model's sets hold by class; pass `by_class=True`.")
        scores, classes, size = scores[classes == 1], rows.columns[classes == 1], output.sigmoids
    groups = [scores[classes == k] for k in range(size)] if by_class else [scores]
    found = np.array([_limit(group, coverage) for group in groups])
    needed = math.ceil(coverage / (1 - coverage) - 1e-9)
    if short := [k for k, group in enumerate(groups) if len(group) < needed]:
        which = (
            f"{len(short)} classes, such as {short[0]}, have fewer" if by_class else "It has fewer"
        )
        warnings.warn(
            f"A coverage of {coverage:g} needs {needed} rows{' of each class' * by_class} in "
            f"`data`. {which}, and so every set holds {'them' if by_class else 'all classes'}.",
            stacklevel=2,
        )
    return np.broadcast_to(found - _ROUNDING * (1 + abs(found)), size)


def _limit(scores: np.ndarray, coverage: float) -> float:
    rank = math.ceil((len(scores) + 1) * coverage - 1e-9)
    return float(np.sort(scores)[-rank]) if rank <= len(scores) else -math.inf

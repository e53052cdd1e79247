"""Checks labels, and sets aside the rows that do not count."""

import math
from typing import NamedTuple

from keras import ops

from loras_keras.backend import Tensor, refuse

_ROUNDING = 1e-2  # soft labels may have been mixed in half precision


class Labels(NamedTuple):
    values: Tensor  # int32 ids or dense rows, made harmless where `bad` or not `counted`
    counted: Tensor | None  # false where masked or ignored; None if every row counts
    bad: Tensor  # true only where the backend could not raise
    clusters: Tensor | None = None  # int32, for structural smoothing


def check_labels(
    labels: Tensor, dense: bool, num_classes: Tensor, ignore_class: int | None, mask: Tensor | None
) -> Labels:
    """Takes labels as floats: class ids of shape (...), or dense rows of shape (..., K)."""
    counted = None if mask is None else ops.cast(mask, "bool")
    if ignore_class is not None:
        if dense:
            # The one-hot row of a class outside the range, such as −1 or 255, is all zeros.
            ignored = ops.equal(ops.arange(num_classes), ignore_class)
            kept = ops.any(ops.not_equal(labels, ops.cast(ignored, labels.dtype)), axis=-1)
        else:
            kept = ops.not_equal(labels, ignore_class)
        counted = kept if counted is None else counted & kept
    if counted is not None:
        labels = ops.where(counted[..., None] if dense else counted, labels, 0)

    if dense:
        bad = ~((labels >= 0) & (labels <= 1 + _ROUNDING))
        bad = refuse(bad, labels, "Expected one-hot or soft labels in [0, 1]. Received:")
        return Labels(ops.where(bad, 0, labels), counted, ops.any(bad, axis=-1))
    in_range = (labels >= 0) & (labels < ops.cast(num_classes, labels.dtype))
    limit = num_classes if isinstance(num_classes, int) else "number of classes"
    bad = refuse(
        ~(in_range & ops.equal(labels, ops.floor(labels))),
        labels,
        f"Expected integer labels in [0, {limit}); `ignore_class` skips padding. Received:",
    )
    return Labels(ops.cast(ops.where(bad, 0, labels), "int32"), counted, bad)


def check_binary_labels(labels: Tensor, ignore_class: int | None, mask: Tensor | None) -> Labels:
    """Takes the chance of class 1 for each row, and returns dense rows for both classes."""
    counted = None if mask is None else ops.broadcast_to(ops.cast(mask, "bool"), ops.shape(labels))
    if ignore_class is not None:
        kept = ops.not_equal(labels, ignore_class)
        counted = kept if counted is None else counted & kept
    if counted is not None:
        labels = ops.where(counted, labels, 0)
    bad = refuse(
        ~((labels >= 0) & (labels <= 1)),
        labels,
        "Expected labels in [0, 1] for a sigmoid output; `ignore_class` skips padding. Received:",
    )
    labels = ops.where(bad, 0, labels)
    return Labels(ops.stack([1 - labels, labels], axis=-1), counted, bad)


def with_one_class_a_row(labels: Labels, advice: str) -> Labels:
    """Refuses dense labels that are multi-hot."""
    sums = ops.sum(labels.values, axis=-1)
    message = f"Expected labels that sum to 1 in each row; {advice}. Received: a sum of"
    return labels._replace(bad=labels.bad | refuse(sums > 1 + 5 * _ROUNDING, sums, message))


def with_clusters(labels: Labels, ids: Tensor, count: float) -> Labels:
    """Takes a cluster id for each label, as floats."""
    if labels.counted is not None:
        ids = ops.where(labels.counted, ids, 0)
    bad = refuse(
        ~((ids >= 0) & (ids < count) & ops.equal(ids, ops.floor(ids))),
        ids,
        f"Expected cluster ids in [0, {count}); in a `y_true` with one column more than there are "
        "classes, that column holds −1 − id. Received: id",
    )
    return labels._replace(bad=labels.bad | bad, clusters=ops.cast(ops.where(bad, 0, ids), "int32"))


def nan_where(bad: Tensor, values: Tensor) -> Tensor:
    """Spoils the values and their gradients, so that a bad label cannot pass for a good one."""
    return values * ops.cast(ops.where(bad, math.nan, 1.0), values.dtype)

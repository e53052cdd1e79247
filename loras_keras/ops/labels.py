"""The one reader of labels and scores for tensors, which brings them into the form `ops` takes.

Logits have shape (..., C), and a column whose logit is `MASKED` or lower does not exist for that
row. Labels are integers of shape (...), or floats of shape (..., C).
"""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from loras_keras import backend
from loras_keras.backend import Tensor, private_api, refuse

# People mask a class with −inf, the lowest float or −1e9. No model learns a logit this low.
MASKED = -1e8
_LOWEST_HALF = -65000.0
_ROUNDING = 1e-2  # soft labels may have been mixed in half precision


class Labels(NamedTuple):
    values: Tensor  # int32 ids or dense rows, made harmless where `bad` or not `counted`
    counted: Tensor | None  # false where masked or ignored; None if every row counts
    bad: Tensor  # true only where the backend could not raise
    clusters: Tensor | None = None  # int32, for structural smoothing


def is_dense(labels: Tensor, logits: Tensor) -> bool:
    return len(labels.shape) == len(logits.shape)


def exists(logits: Tensor) -> Tensor:
    """NaN exists, so that it shows in the result."""
    return ops.logical_not(logits <= MASKED)


def logits_and_labels(
    y_true: Any,
    y_pred: Any,
    *,
    num_classes: int | None,
    from_logits: bool,
    ignore_class: int | None,
    axis: int,
    dtype: str,
    num_clusters: int | None = None,
    for_metric: bool = False,
    multi_label: bool = False,
) -> tuple[Tensor, Labels]:
    """Returns logits and checked labels, both with the classes on the last axis.

    One sigmoid output becomes the two classes 0 and 1, and with `multi_label` each output does.
    With `num_clusters`, `y_true` must have the layout of `StructuralSmoother.targets`; a metric
    takes that too. Keras's losses normalise positive scores of any size, while a metric refuses
    those above 1.
    """
    check_is_one_array(y_true=y_true, y_pred=y_pred)
    if ops.is_tensor(y_true) and ops.dtype(y_true) == "string":
        raise ValueError(
            "Expected class ids in `y_true`, since one batch cannot tell which output a string "
            "stands for; take them from `np.unique(y, return_inverse=True)`. Received: strings"
        )
    mask = private_api.get_keras_mask(y_pred)
    activation = (backend.activation_of(y_pred) or [None])[0]
    is_sigmoid = activation == "sigmoid"
    if (behind := logits_behind(y_pred)) is not None:
        if from_logits:
            warnings.warn(
                f"The {'metric' if for_metric else 'loss'} has `from_logits=True`, but `y_pred` "
                "comes from a softmax or a sigmoid. Using the logits behind it.",
                stacklevel=2,
            )
        y_pred, from_logits = behind, True
    scores, labels = _floats(y_pred, dtype), _floats(y_true, dtype)
    if ops.is_tensor(y_pred) and ops.dtype(y_pred) == "float16":
        scores = ops.where(scores <= _LOWEST_HALF, -math.inf, scores)
    shapes = f"y_true.shape={tuple(labels.shape)}, y_pred.shape={tuple(scores.shape)}"
    # A vector is one row of classes, unless it can only be a batch of sigmoids.
    is_batch = for_metric or multi_label or is_sigmoid or None in tuple(scores.shape)
    if len(scores.shape) == 1 and len(labels.shape) > 0 and is_batch:
        scores, axis = scores[:, None], -1
    rank = len(scores.shape)
    if not -rank <= axis < rank:
        raise ValueError(f"Expected `y_pred` to have a class axis {axis}. Received: {shapes}")
    if axis % rank != rank - 1:
        scores = ops.moveaxis(scores, axis, -1)
        if len(labels.shape) == rank:
            labels = ops.moveaxis(labels, axis, -1)
    if multi_label:
        labels = labels[..., None] if len(labels.shape) < rank else labels
        if not _agree(labels.shape, scores.shape):
            raise ValueError(f"Expected a label of 0 or 1 for each output. Received: {shapes}")
        scores, labels, rank = scores[..., None], labels[..., None], rank + 1
        mask = None if mask is None else mask[..., None]

    is_binary = scores.shape[-1] == 1
    if is_binary:
        if activation == "softmax":
            raise ValueError(
                f"Expected a sigmoid, or 2 or more classes. Received: a softmax, {shapes}"
            )
        scores = ops.concatenate(
            [ops.zeros_like(scores) if from_logits else 1 - scores, scores], -1
        )
    num_outputs = scores.shape[-1]
    if None not in (num_outputs, num_classes) and num_outputs != num_classes:
        raise ValueError(
            f"Expected {num_classes} classes (`num_classes`) on axis {axis} of `y_pred`. "
            f"Received: {'1 output' if is_binary else f'{num_outputs} classes'}, {shapes}"
        )
    classes = num_outputs or num_classes
    clusters = None
    has_column = classes and len(labels.shape) == rank and labels.shape[-1] == classes + 1
    if num_clusters and not has_column:
        raise ValueError(
            "Expected `y_true` to hold the one-hot label and then the cluster: pass "
            "`smoother.targets(x, y)` in place of `y`, for validation rows too. "
            f"Received: {shapes}"
        )
    if has_column and (num_clusters or for_metric):
        labels, clusters = labels[..., :-1], -1 - labels[..., -1]
    if len(labels.shape) == rank and labels.shape[-1] == 1:
        labels = ops.squeeze(labels, -1)
    dense = len(labels.shape) == rank
    if not _agree(labels.shape, (*scores.shape[:-1], classes)[: rank - (not dense)]):
        raise ValueError(
            "Expected `y_true` to have the shape of `y_pred`: without its class axis for integer "
            f"labels, or with all {classes} classes for one-hot labels. Received: {shapes}"
        )
    advice = "for independent sigmoid outputs, use `lk.losses.BinarySmoothing`"
    if for_metric:
        advice += ", and give metrics `multi_label=True`"
    if dense and is_sigmoid and not is_binary:
        # Multi-hot labels are refused below, but under XLA only with a NaN.
        message = f"The {classes} sigmoid outputs are read as one class for each row; {advice}."
        warnings.warn(message, stacklevel=2)

    if dense and labels.shape[-1] is None:
        labels = ops.reshape(labels, ops.shape(scores))  # fails where a product would broadcast
    size = classes or ops.shape(scores)[-1]
    if is_binary and not dense:
        checked = check_binary_labels(labels, ignore_class, mask)
    else:
        checked = check_labels(labels, dense, size, ignore_class, mask)
    if dense:
        checked = with_one_class_a_row(checked, advice)
    if clusters is not None:
        checked = with_clusters(checked, clusters, num_clusters or math.inf)
    if from_logits:
        return scores, checked
    if checked.counted is not None:
        scores = ops.where(checked.counted[..., None], scores, 1 / ops.cast(size, dtype))
    return _log(scores, bounded=for_metric), checked


def check_is_one_array(**arguments: Any) -> None:
    for name, value in arguments.items():
        if isinstance(value, Mapping):
            raise ValueError(
                f"Expected one array as `{name}`; for a model with named outputs, pass "
                f"`loss={{name: loss}}` and `metrics={{name: metrics}}` to `compile`. Received: a "
                f"dict with the keys {list(value)}"
            )
        if hasattr(value, "ragged_rank"):
            raise ValueError(
                f"Expected a dense `{name}`; pad ragged batches with `.to_tensor(-1)`, and pass "
                "`ignore_class=-1`. Received: a ragged tensor"
            )


def logits_behind(probabilities: Tensor) -> Tensor | None:
    """Returns the input of the softmax or sigmoid that made these, where it is still known."""
    logits = private_api.recorded_logits(probabilities)
    if logits is None and (activation := backend.activation_of(probabilities)):
        return activation[1]
    return logits


def unclipped_logits(probabilities: Tensor, dtype: str, sigmoid: bool) -> Tensor:
    """Returns the logits behind an activation, or else the closest that float32 can tell."""
    if (behind := logits_behind(probabilities)) is not None:
        return ops.cast(behind, dtype)
    chances, limits = ops.cast(probabilities, dtype), np.finfo("float32")
    log_p = ops.log(ops.maximum(chances, float(limits.tiny)))
    return log_p - ops.log(ops.maximum(1 - chances, float(limits.eps) / 2)) if sigmoid else log_p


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


def _floats(values: Any, dtype: str) -> Tensor:
    return ops.cast(ops.convert_to_tensor(values, None if ops.is_tensor(values) else dtype), dtype)


def _agree(first: Sequence[int | None], second: Sequence[int | None]) -> bool:
    pairs = zip(first, second, strict=False)
    return len(first) == len(second) and all(None in pair or pair[0] == pair[1] for pair in pairs)


def _log(probabilities: Tensor, bounded: bool) -> Tensor:
    extreme = ops.stop_gradient(ops.min(probabilities, axis=-1, keepdims=True))
    bad = extreme < -keras.config.epsilon()
    if bounded:
        extreme = ops.where(bad, extreme, ops.max(probabilities, axis=-1, keepdims=True))
        bad = bad | (extreme > 1.01)
    bad = refuse(
        bad,
        extreme,
        "Expected probabilities in `y_pred`; for logits pass `from_logits=True`. Received:",
    )
    return nan_where(bad, ops.log(ops.maximum(probabilities, keras.config.epsilon())))

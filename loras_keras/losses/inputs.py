"""Brings what a loss is called with into the form that `ops` takes."""

import math
import warnings
from typing import Any

import keras
from keras import ops

from loras_keras import backend
from loras_keras.backend import Tensor, private_api
from loras_keras.ops.labels import Labels, check_labels, nan_where, with_clusters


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
) -> tuple[Tensor, Labels]:
    """Returns logits and checked labels, both with the classes on the last axis.

    With `num_clusters`, `y_true` must have the layout of `StructuralSmoother.targets`; a metric
    takes that too. Keras's losses normalise positive scores of any size, while a metric refuses
    those above 1.
    """
    mask = private_api.get_keras_mask(y_pred)
    if (behind := logits_behind(y_pred)) is not None:
        if from_logits:
            warnings.warn(
                f"The {'metric' if for_metric else 'loss'} has `from_logits=True`, but `y_pred` "
                "comes from a softmax or a sigmoid. Using the logits behind it.",
                stacklevel=2,
            )
        y_pred, from_logits = behind, True
    scores = ops.cast(
        ops.convert_to_tensor(y_pred, None if ops.is_tensor(y_pred) else dtype), dtype
    )
    labels = ops.cast(
        ops.convert_to_tensor(y_true, None if ops.is_tensor(y_true) else dtype), dtype
    )
    shapes = f"y_true.shape={tuple(labels.shape)}, y_pred.shape={tuple(scores.shape)}"
    rank = len(scores.shape)
    if not -rank <= axis < rank:
        raise ValueError(f"Expected `y_pred` to have a class axis {axis}. Received: {shapes}")
    if axis % rank != rank - 1:
        scores = ops.moveaxis(scores, axis, -1)
        if len(labels.shape) == rank:
            labels = ops.moveaxis(labels, axis, -1)

    num_outputs = scores.shape[-1]
    if num_outputs == 1:
        raise ValueError(
            "Expected one output for each of 2 or more classes; give a binary model two outputs. "
            f"Received: 1 output, {shapes}"
        )
    if None not in (num_outputs, num_classes) and num_outputs != num_classes:
        raise ValueError(
            f"Expected {num_classes} classes (`num_classes`) on axis {axis} of `y_pred`. "
            f"Received: {num_outputs} classes, {shapes}"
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
    expected = (*scores.shape[:-1], classes)[: len(labels.shape)]
    if len(labels.shape) not in (rank - 1, rank) or any(
        None not in pair and pair[0] != pair[1] for pair in zip(labels.shape, expected, strict=True)
    ):
        raise ValueError(
            "Expected `y_true` to have the shape of `y_pred`: without its class axis for integer "
            f"labels, or with all {classes} classes for one-hot labels. Received: {shapes}"
        )

    if dense and labels.shape[-1] is None:
        labels = ops.reshape(labels, ops.shape(scores))  # fails where a product would broadcast
    size = classes or ops.shape(scores)[-1]
    checked = check_labels(labels, dense, size, ignore_class, mask)
    if clusters is not None:
        checked = with_clusters(checked, clusters, num_clusters or math.inf)
    if from_logits:
        return scores, checked
    if checked.counted is not None:
        scores = ops.where(checked.counted[..., None], scores, 1 / ops.cast(size, dtype))
    return _log(scores, bounded=for_metric), checked


def logits_behind(probabilities: Tensor) -> Tensor | None:
    """Returns the input of the softmax that made `probabilities`, where it is still known."""
    logits = private_api.recorded_logits(probabilities)
    return backend.softmax_input(probabilities) if logits is None else logits


def _log(probabilities: Tensor, bounded: bool) -> Tensor:
    extreme = ops.stop_gradient(ops.min(probabilities, axis=-1, keepdims=True))
    bad = extreme < -keras.config.epsilon()
    if bounded:
        extreme = ops.where(bad, extreme, ops.max(probabilities, axis=-1, keepdims=True))
        bad = bad | (extreme > 1.01)
    bad = backend.refuse(
        bad,
        extreme,
        "Expected probabilities in `y_pred`; for logits pass `from_logits=True`. Received:",
    )
    return nan_where(bad, ops.log(ops.maximum(probabilities, keras.config.epsilon())))

"""Robust smoothing: each label counts as far as a teacher agrees with it."""

import math

from keras import ops

from loras_keras.backend import Tensor
from loras_keras.ops.crossentropy import at_labels, gradient_only, shares, smoothed, summarise
from loras_keras.ops.labels import is_dense


def agreement(labels: Tensor, logits: Tensor) -> Tensor:
    """Returns p[y] / max p, which is 1 where the label is the prediction. It is a constant."""
    logits = ops.stop_gradient(logits)
    highest = ops.max(logits, axis=-1)
    if is_dense(labels, logits):
        ratio = at_labels(ops.exp(logits - highest[..., None]), labels) / ops.max(labels, axis=-1)
    else:
        ratio = ops.exp(at_labels(logits, ops.maximum(labels, 0)) - highest)
    return ops.where(ratio < 1, ratio, 1)  # also for NaN


def exponent_scale(num_classes: Tensor) -> Tensor:
    """Scales the exponent, so that it has the same effect for any number of classes."""
    return math.log(50) / ops.log(5 * ops.maximum(ops.cast(num_classes, "float32"), 2))


def robust_loss(
    labels: Tensor,
    logits: Tensor,
    alpha: Tensor,
    trust: Tensor,
    suspicion: Tensor,
    candidates: Tensor | None = None,
) -> Tensor:
    """Returns each row's loss under uniform smoothing, with its gradient weighed by `trust`.

    At `suspicion` 0 the noise keeps its whole gradient, and at 1 it is weighed as the label is.
    """
    weights = None if candidates is None else shares(candidates, logits.dtype)
    label, total, count, _ = summarise(labels, logits, weights)
    noise = total / ops.maximum(count, 1)
    noise_trust = suspicion * trust + (1 - suspicion)
    gradient = smoothed(trust * gradient_only(label), noise_trust * gradient_only(noise), alpha)
    return ops.stop_gradient(smoothed(label, noise, alpha)) + gradient

"""Two methods without parameters of their own: a fixed prior, and max suppression."""

from keras import ops

from loras_keras.backend import Tensor
from loras_keras.ops.crossentropy import smoothed
from loras_keras.ops.summary import summarise


def prior_loss(labels: Tensor, logits: Tensor, prior: Tensor, alpha: Tensor) -> Tensor:
    """Returns each row's cross-entropy against (1−α) y + α n, where n is `prior` normalised."""
    label, total, weight, _ = summarise(labels, logits, prior)
    return smoothed(label, total / ops.where(weight > 0, weight, 1), alpha)


def max_suppression_loss(labels: Tensor, logits: Tensor, alpha: Tensor) -> Tensor:
    """Returns each row's −log p[y] + α (max z − mean z)."""
    label, total, count, top = summarise(labels, logits, top=True)
    return -label + alpha * (top - total / ops.maximum(count, 1))

"""Two methods without parameters of their own: a fixed prior, and max suppression."""

from keras import ops

from loras_keras.backend import Tensor
from loras_keras.ops.crossentropy import shares, smoothed
from loras_keras.ops.summary import summarise


def prior_loss(
    labels: Tensor, logits: Tensor, prior: Tensor, alpha: Tensor, candidates: Tensor | None = None
) -> Tensor:
    """Returns each row's cross-entropy against (1−α) y + α n, where n is `prior` normalised."""
    if candidates is not None:
        prior = ops.take(prior, candidates)[:, None, :] * shares(candidates, logits.dtype)
    label, total, weight, _ = summarise(labels, logits, prior)
    return smoothed(label, total / ops.where(weight > 0, weight, 1), alpha)


def max_suppression_loss(
    labels: Tensor, logits: Tensor, alpha: Tensor, candidates: Tensor | None = None
) -> Tensor:
    """Returns each row's −log p[y] + α (max z − mean z)."""
    weights = None if candidates is None else shares(candidates, logits.dtype)
    label, total, count, top = summarise(labels, logits, weights, top=True)
    return -label + alpha * (top - total / ops.maximum(count, 1))

"""Uniform label smoothing (Szegedy et al., 2016)."""

from keras import ops

from loras_keras.ops.backend import Tensor
from loras_keras.ops.crossentropy import LOG_FLOOR, at_labels, predict, shares, smoothed


def uniform_loss(
    labels: Tensor,
    logits: Tensor,
    alpha: Tensor,
    spread: str = "all",
    candidates: Tensor | None = None,
    vocabulary_size: int | None = None,
) -> Tensor:
    """Returns each row's cross-entropy against (1−α) y + α n, where n is uniform.

    With `spread="others"`, n leaves out the label's own column. With `vocabulary_size`, n covers
    that many classes and not only the candidates.
    """
    prediction = predict(logits)
    weights = ops.cast(prediction.exists, logits.dtype)
    if candidates is not None:
        weights = weights * shares(candidates, logits.dtype)
    weighted = weights * prediction.log_p
    total, count = ops.sum(weighted, axis=-1), ops.sum(weights, axis=-1)
    if vocabulary_size is not None:
        total = total + (vocabulary_size - count) * LOG_FLOOR
        count = ops.full_like(count, vocabulary_size)
    if spread == "others":
        total, count = total - at_labels(weighted, labels), count - at_labels(weights, labels)
    return smoothed(labels, prediction, total / ops.maximum(count, 1), alpha)


def uniform_noise(one_hot: Tensor, spread: str) -> Tensor:
    """Returns n for dense labels."""
    num_classes = one_hot.shape[-1]
    if spread == "others":
        return (1 - one_hot) / (num_classes - 1)
    return ops.ones_like(one_hot) / num_classes

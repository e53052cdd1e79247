"""Uniform label smoothing (Szegedy et al., 2016)."""

from keras import ops

from loras_keras.backend import Tensor
from loras_keras.ops.crossentropy import LOG_FLOOR, is_dense, shares, smoothed
from loras_keras.ops.summary import summarise


def uniform_loss(
    labels: Tensor,
    logits: Tensor,
    alpha: Tensor,
    spread: str = "all",
    candidates: Tensor | None = None,
    vocabulary_size: int | None = None,
) -> Tensor:
    """Returns each row's cross-entropy against (1−α) y + α n, where n is uniform.

    With `spread="others"`, n leaves out the label. That does not go with `candidates`. With
    `vocabulary_size`, n covers that many classes and not only the candidates.
    """
    weights = None if candidates is None else shares(candidates, logits.dtype)
    label, total, count, _ = summarise(labels, logits, weights)
    if vocabulary_size is not None:
        total = total + (vocabulary_size - count) * LOG_FLOOR
        count = ops.full_like(count, vocabulary_size)
    if spread == "others":
        label_mass = ops.sum(labels, axis=-1) if is_dense(labels, logits) else 1
        total, count = total - ops.where(ops.isinf(label), 0, label), count - label_mass
    return smoothed(label, total / ops.maximum(count, 1), alpha)


def uniform_noise(one_hot: Tensor, spread: str) -> Tensor:
    """Returns n for dense labels."""
    num_classes = one_hot.shape[-1]
    if spread == "others":
        return (1 - one_hot) / (num_classes - 1)
    return ops.ones_like(one_hot) / num_classes

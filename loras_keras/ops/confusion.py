"""Confusion smoothing: low-rank noise that follows the model's own mistakes."""

from keras import ops

from loras_keras.backend import Tensor
from loras_keras.ops import blocks
from loras_keras.ops.crossentropy import (
    gradient_only,
    label_log_p,
    log_probabilities,
    masked_log_softmax,
    shares,
    smoothed,
)
from loras_keras.ops.labels import is_dense
from loras_keras.ops.low_rank import low_rank_terms

START_DEVIATION = 0.1  # of the entries of L


def confusion_loss(
    labels: Tensor,
    logits: Tensor,
    embeddings: Tensor,
    alpha: Tensor,
    candidates: Tensor | None = None,
) -> Tensor:
    """Returns each row's −(1−α) log p[y] − α Σ n log p, where n is a constant.

    n = softmax(L[y] Lᵀ) over the wrong classes. The gradient by L is that of −Σ q log n, where q
    is p over the wrong classes, and a constant too.
    """
    if candidates is None and blocks.can_use_blocks(labels, logits):
        terms = low_rank_terms(labels, logits, embeddings, embeddings, confusion=True)
        return smoothed(terms.label, terms.noise, alpha) + terms.embedding_term
    prediction = log_probabilities(logits)
    exists = ops.cast(prediction.exists, logits.dtype)
    if candidates is None:
        dense = is_dense(labels, logits)
        size = embeddings.shape[0]
        one_hot = labels if dense else ops.one_hot(labels, size, dtype=logits.dtype)
        scores, wrong = confusion_scores(one_hot, embeddings), (1 - one_hot) * exists
    else:
        classes = ops.take_along_axis(candidates, labels, axis=1)
        rows, columns = (ops.take(embeddings, ids, axis=0) for ids in (classes, candidates))
        scores = ops.matmul(rows, ops.swapaxes(columns, 1, 2))
        scores += ops.log(shares(candidates, logits.dtype))
        wrong = ops.where(ops.equal(classes[..., None], candidates[:, None]), 0, exists)
    noise, embedding_loss = confusion_terms(scores, logits, wrong)
    label, noise_log_p = label_log_p(labels, prediction), ops.sum(noise * prediction.log_p, -1)
    return smoothed(label, noise_log_p, alpha) + gradient_only(embedding_loss)


def confusion_noise(one_hot: Tensor, embeddings: Tensor) -> Tensor:
    """Returns n for dense labels."""
    return _over_wrong_classes(confusion_scores(one_hot, embeddings), 1 - one_hot)[0]


def confusion_scores(one_hot: Tensor, embeddings: Tensor) -> Tensor:
    rows = ops.matmul(ops.stop_gradient(one_hot), embeddings)
    return ops.matmul(rows, ops.transpose(embeddings))


def confusion_terms(scores: Tensor, logits: Tensor, wrong: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the constant n, and −Σ q log n. `wrong` weighs each column: 1 − y where it exists."""
    noise, log_noise = _over_wrong_classes(scores, wrong)
    confusion, _ = _over_wrong_classes(ops.stop_gradient(logits), wrong)
    return ops.stop_gradient(noise), -ops.sum(confusion * log_noise, axis=-1)


def _over_wrong_classes(scores: Tensor, wrong: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the softmax of the scores with those weights, and its log (0 where it is 0)."""
    kept = wrong > 0
    log_weights = ops.stop_gradient(ops.log(ops.where(kept, wrong, 1)))
    log_values = masked_log_softmax(scores + log_weights, kept)
    return ops.where(kept, ops.exp(log_values), 0), log_values

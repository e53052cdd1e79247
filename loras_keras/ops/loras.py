"""Low-rank adaptive label smoothing (Ghoshal et al., ICLR 2021). L has shape (K, r)."""

import numpy as np
from keras import ops

from loras_keras import backend
from loras_keras.backend import Tensor
from loras_keras.ops import blocks
from loras_keras.ops.crossentropy import (
    LOG_FLOOR,
    LogProbabilities,
    gradient_only,
    label_log_p,
    log_probabilities,
    masked_log_softmax,
    shares,
    smoothed,
)
from loras_keras.ops.labels import is_dense
from loras_keras.ops.low_rank import low_rank_terms

_FEWEST_MASKS, _MOST_MASKS, _CELLS_IN_ALL, _CELLS_AT_ONCE = 16, 2**14, 2**24, 2**22


def loras_loss(
    labels: Tensor,
    logits: Tensor,
    embeddings: Tensor,
    alpha: Tensor,
    eta: float,
    candidates: Tensor | None = None,
    support: str = "candidates",
    undropped: Tensor | None = None,
) -> Tensor:
    """Returns each row's −(1−α) log p[y] − α Σ n log p + η H(n), with n = softmax(L[y] Lᵀ).

    For dropout, pass `dropped(L, ...)` as `embeddings`. If L is also passed as `undropped`, dropout
    shapes the gradients and not the value. With `candidates`, labels are integers, and `support`
    says whether n is normalised over the `"candidates"` or the `"vocabulary"`.
    """
    if candidates is None and blocks.can_use_blocks(labels, logits):
        undropped = embeddings if undropped is None else undropped
        terms = low_rank_terms(labels, logits, embeddings, undropped, confusion=False)
        return smoothed(terms.label, terms.noise, alpha) + eta * terms.embedding_term
    prediction = log_probabilities(logits)
    label = label_log_p(labels, prediction)

    def loss(embeddings: Tensor) -> Tensor:
        if candidates is None:
            noise, entropy = _over_classes(labels, prediction, embeddings)
        else:
            noise, entropy = _over_candidates(labels, prediction, embeddings, candidates, support)
        entropy = ops.where(ops.any(prediction.exists, axis=-1), entropy, 0)
        return smoothed(label, noise, alpha) + eta * entropy

    if undropped is None:
        return loss(embeddings)
    return ops.stop_gradient(loss(undropped)) + gradient_only(loss(embeddings))


def dropped(embeddings: Tensor, rate: float, seed: int, step: Tensor) -> Tensor:
    """Returns L with the dropout mask of one training step."""
    if rate == 0:
        return embeddings
    kept = backend.stateless_uniform(tuple(embeddings.shape), seed, step) >= rate
    return embeddings * ops.cast(kept, embeddings.dtype) / (1 - rate)


def loras_noise(labels: Tensor, embeddings: Tensor, dense: bool) -> tuple[Tensor, Tensor]:
    """Returns n and H(n) for each label, computed once for each distinct integer label."""
    if dense:
        return _with_entropy(ops.log_softmax(_scores(ops.matmul(labels, embeddings), embeddings)))
    rows, indices = _distinct_rows(labels, embeddings)
    noise, entropy = _with_entropy(ops.log_softmax(_scores(rows, embeddings)))
    return ops.take(noise, indices, axis=0), ops.take(entropy, indices, axis=0)


def mean_noise(labels: Tensor, embeddings: Tensor, rate: float) -> Tensor:
    """Estimates the mean of n over the dropout masks, which is the noise that training uses.

    The rare masks decide it. So all classes are scored under the same draws, and classes with equal
    rows of L get equal shares. Only their competitors in the softmax have masks of their own.
    """
    if rate == 0:
        return loras_noise(labels, embeddings, dense=False)[0]
    size, rank = embeddings.shape
    values, indices = backend.distinct(ops.reshape(labels, [-1]), size)
    rows, is_label = ops.take(embeddings, values, axis=0), ops.one_hot(values, size) > 0
    draws = min(max(_CELLS_IN_ALL // (size * rank), _FEWEST_MASKS), _MOST_MASKS)
    at_once = max(1, _CELLS_AT_ONCE // (size * max(rank, values.shape[0] or min(size, 256))))
    generator, total = np.random.default_rng(0), 0
    for done in range(0, draws, at_once):
        kept = generator.random((min(at_once, draws - done), size + 2, rank), "float32") >= rate
        masks = ops.convert_to_tensor(kept / (1 - rate), ops.dtype(embeddings))
        queries = rows * masks[:, :1]
        own = ops.sum(queries * queries, axis=-1, keepdims=True)
        shared = ops.where(is_label, own, _scores(queries, embeddings * masks[:, 1:2]))
        scores = ops.where(is_label, own, _scores(queries, embeddings * masks[:, 2:]))
        log_sum = ops.logsumexp(scores, axis=-1, keepdims=True)
        rest = log_sum + ops.log(ops.maximum(-ops.expm1(scores - log_sum), 1e-30))  # of the others
        total += ops.sum(ops.sigmoid(shared - rest), axis=0)
    noise = total / ops.sum(total, axis=-1, keepdims=True)
    return ops.take(noise, ops.reshape(indices, ops.shape(labels)), axis=0)


def _scores(rows: Tensor, embeddings: Tensor) -> Tensor:
    return ops.matmul(rows, ops.swapaxes(embeddings, -1, -2))


def _with_entropy(log_noise: Tensor) -> tuple[Tensor, Tensor]:
    noise = ops.exp(log_noise)
    return noise, -ops.sum(noise * log_noise, axis=-1)


def _distinct_rows(labels: Tensor, embeddings: Tensor) -> tuple[Tensor, Tensor]:
    values, indices = backend.distinct(ops.reshape(labels, [-1]), embeddings.shape[0])
    return ops.take(embeddings, values, axis=0), ops.reshape(indices, ops.shape(labels))


def _over_classes(
    labels: Tensor, prediction: LogProbabilities, embeddings: Tensor
) -> tuple[Tensor, Tensor]:
    dense = is_dense(labels, prediction.log_p)

    def terms(noise: Tensor, entropy: Tensor) -> tuple[Tensor, Tensor]:
        return ops.sum(noise * prediction.log_p, axis=-1), entropy

    def by_label() -> tuple[Tensor, Tensor]:
        return terms(*loras_noise(labels, embeddings, dense))

    def by_row() -> tuple[Tensor, Tensor]:
        rows = ops.matmul(labels, embeddings) if dense else ops.take(embeddings, labels, axis=0)
        log_noise = masked_log_softmax(_scores(rows, embeddings), prediction.exists)
        return terms(*_with_entropy(log_noise))

    # Rows with one label share their n only while they have the same classes.
    return by_row() if dense else ops.cond(ops.all(prediction.exists), by_label, by_row)


def _over_candidates(
    labels: Tensor,
    prediction: LogProbabilities,
    embeddings: Tensor,
    candidates: Tensor,
    support: str,
) -> tuple[Tensor, Tensor]:
    classes = ops.take_along_axis(candidates, labels, axis=1)
    scores = _scores(
        ops.take(embeddings, classes, axis=0), ops.take(embeddings, candidates, axis=0)
    )
    log_shares = ops.log(shares(candidates, scores.dtype))
    exists = ops.cast(prediction.exists, scores.dtype)
    if support == "candidates":
        log_noise = masked_log_softmax(scores + log_shares, prediction.exists)
        noise = ops.exp(log_noise) * exists
        entropy = -ops.sum(noise * (log_noise - log_shares), axis=-1)
        return ops.sum(noise * prediction.log_p, axis=-1), entropy

    rows, indices = _distinct_rows(classes, embeddings)
    log_sum, entropy = (
        ops.take(x, indices, axis=0) for x in _log_sum_and_entropy(rows, embeddings)
    )
    noise = ops.exp(scores + log_shares - log_sum[..., None]) * exists
    outside = 1 - ops.sum(noise, axis=-1)
    return ops.sum(noise * prediction.log_p, axis=-1) + outside * LOG_FLOOR, entropy


def _log_sum_and_entropy(rows: Tensor, embeddings: Tensor) -> tuple[Tensor, Tensor]:
    """Returns log Z and H(n) = log Z − L[y] · (n L), with few passes over the K columns."""
    scores = _scores(rows, embeddings)
    top = ops.stop_gradient(ops.max(scores, axis=-1))
    with_ones = ops.concatenate([embeddings, ops.ones_like(embeddings[:, :1])], axis=1)
    sums = ops.matmul(ops.exp(scores - top[:, None]), with_ones)
    log_sum = top + ops.log(sums[:, -1])
    return log_sum, log_sum - ops.sum(rows * sums[:, :-1], axis=-1) / sums[:, -1]

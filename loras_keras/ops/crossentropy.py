"""Smoothed cross-entropy: the parts that every method shares, and the losses with fixed noise.

Labels and logits are as `labels.py` describes them. α is a scalar or has one value a row.

The columns are the classes, unless `candidates` is given: for logits of shape (B, T, C), an
integer tensor (B, C) with the class that each column stands for. Columns that stand for the same
class share its noise equally.
"""

import math
from typing import NamedTuple

import numpy as np
from keras import ops

from loras_keras import backend
from loras_keras.backend import Tensor, Tensors
from loras_keras.ops import blocks
from loras_keras.ops.labels import MASKED, exists, is_dense

# log p of a class that has noise but is no candidate.
LOG_FLOOR = math.log(1e-7)


class LogProbabilities(NamedTuple):
    log_p: Tensor  # 0 in the columns that do not exist
    exists: Tensor


class Summary(NamedTuple):
    """The few sums over log p that a loss with fixed noise is made of, for each row."""

    label: Tensor  # log p[y]
    total: Tensor  # Σ w log p
    weight: Tensor  # Σ w
    top: Tensor  # max log p, or 0 unless it was asked for


def smoothed(label: Tensor, noise: Tensor, alpha: Tensor) -> Tensor:
    """Returns −(1−α) log p[y] − α Σ n log p, given `label` = log p[y] and `noise` = that sum."""
    return -(1 - alpha) * label - alpha * noise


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
    is_small = not (is_dense(labels, logits) or blocks.has_many_classes(logits))
    if is_small and spread == "all" and candidates is None:
        return _against_uniform_target(labels, logits, alpha)
    weights = None if candidates is None else shares(candidates, logits.dtype)
    label, total, count, _ = summarise(labels, logits, weights)
    if vocabulary_size is not None:
        total = total + (vocabulary_size - count) * LOG_FLOOR
        count = ops.full_like(count, vocabulary_size)
    if spread == "others":
        label_mass = ops.sum(labels, axis=-1) if is_dense(labels, logits) else 1
        total, count = total - ops.where(ops.isinf(label), 0, label), count - label_mass
    return smoothed(label, total / ops.maximum(count, 1), alpha)


def _against_uniform_target(labels: Tensor, logits: Tensor, alpha: Tensor) -> Tensor:
    """With few classes it is the number of operations that costs, so this uses a fused one."""
    kept = exists(logits)
    noise = ops.cast(kept, logits.dtype)
    count = ops.sum(noise, -1, keepdims=True)
    alpha = ops.expand_dims(ops.convert_to_tensor(alpha, logits.dtype), -1)
    label = ops.one_hot(labels, ops.shape(logits)[-1], dtype=logits.dtype)
    target = label * ((1 - alpha) * ops.minimum(count, 1)) + noise * (alpha / ops.maximum(count, 1))
    losses = ops.categorical_crossentropy(target, ops.where(kept, logits, blocks.LOWEST), True)
    return ops.where(losses > -blocks.LOWEST / 1e8, math.inf, losses)  # if the label is masked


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


def uniform_noise(one_hot: Tensor, spread: str) -> Tensor:
    """Returns n for dense labels."""
    num_classes = one_hot.shape[-1]
    if spread == "others":
        return (1 - one_hot) / (num_classes - 1)
    return ops.ones_like(one_hot) / num_classes


def row_alphas(alphas: np.ndarray, mean: Tensor, clusters: Tensor, dtype: str) -> Tensor:
    """Returns each row's α, with `alphas` scaled so that their plain mean is `mean`."""
    ratios = alphas / alphas.mean() if alphas.any() else np.ones_like(alphas)
    return ops.minimum(ops.take(ops.convert_to_tensor(ratios, dtype), clusters) * mean, 1)


def summarise(
    labels: Tensor, logits: Tensor, weights: Tensor | None = None, top: bool = False
) -> Summary:
    """Sums over the columns that exist. The `weights` w are constants, and by default 1."""
    by_class = weights is None or len(weights.shape) == 1
    if by_class and blocks.has_many_classes(logits):
        return _summarise_by_blocks(labels, logits, weights, top)
    prediction = log_probabilities(logits)
    kept = ops.cast(prediction.exists, logits.dtype)
    kept = kept if weights is None else kept * weights
    label = label_log_p(labels, prediction)
    highest = ops.zeros_like(label)
    if top:
        best = ops.argmax(logits, axis=-1)
        highest = ops.take_along_axis(prediction.log_p, best[..., None], axis=-1)[..., 0]
    total = ops.sum(prediction.log_p if weights is None else kept * prediction.log_p, axis=-1)
    return Summary(label, total, ops.sum(kept, axis=-1), highest)


def log_probabilities(logits: Tensor) -> LogProbabilities:
    """Normalises the logits over the columns that exist."""
    kept = exists(logits)
    return LogProbabilities(masked_log_softmax(logits, kept), kept)


def masked_log_softmax(scores: Tensor, exists: Tensor) -> Tensor:
    """Normalises over the columns that exist, and gives 0 and no gradient in the others."""
    # A row without any column would be all NaN, so it is normalised as zeros.
    filler = ops.cast(
        ops.where(ops.any(exists, axis=-1, keepdims=True), -math.inf, 0), scores.dtype
    )
    return ops.where(exists, ops.log_softmax(ops.where(exists, scores, filler)), 0)


def at_labels(values: Tensor, labels: Tensor) -> Tensor:
    """Returns values[y], or Σ y[k] values[k] for dense labels."""
    if is_dense(labels, values):
        return ops.sum(labels * ops.cast(values, labels.dtype), axis=-1)
    return ops.take_along_axis(values, labels[..., None], axis=-1)[..., 0]


def shares(candidates: Tensor, dtype: str) -> Tensor:
    """Returns each column's share of its class, with shape (B, 1, C)."""
    same = ops.equal(candidates[:, :, None], candidates[:, None, :])
    return 1 / ops.sum(ops.cast(same, dtype), axis=-1)[:, None, :]


def label_log_p(labels: Tensor, prediction: LogProbabilities) -> Tensor:
    """Returns log p[y]: −inf if that column does not exist, and 0 in a row without any column."""
    impossible = ops.cast(at_labels(ops.logical_not(prediction.exists), labels), "bool")
    impossible = impossible & ops.any(prediction.exists, axis=-1)
    return ops.where(impossible, -math.inf, at_labels(prediction.log_p, labels))


def gradient_only(values: Tensor) -> Tensor:
    """Returns zeros that have the gradient of `values`."""
    return ops.where(ops.isinf(values), 0, values - ops.stop_gradient(values))


def _summarise_by_blocks(
    labels: Tensor, logits: Tensor, weights: Tensor | None, top: bool
) -> Summary:
    """The fast path for many classes, which never holds log p."""
    dense, size = is_dense(labels, logits), logits.shape[-1]
    rows = ops.reshape(logits, [-1, size])
    labels = (
        ops.reshape(labels, [-1, size]) if dense else ops.cast(ops.reshape(labels, [-1]), "int32")
    )
    fast = _Sums(dense, top)
    inputs, constants = ((rows, labels), ()) if dense else ((rows,), (labels,))
    constants += () if weights is None else (weights,)
    sums = _Shifted(*backend.with_gradient(fast.forward, fast.backward, inputs, constants))
    summary = (
        sums.label - sums.label_mass * sums.log_sum,
        sums.total - sums.weight * sums.log_sum,
        sums.weight,
        sums.top - sums.log_sum if top else ops.zeros_like(sums.top),
    )
    return Summary(*(ops.reshape(values, ops.shape(logits)[:-1]) for values in summary))


class _Shifted(NamedTuple):
    """Sums over s = z − `highest`, which is a constant. All are 0 in a row that is skipped."""

    label: Tensor  # Σ y s
    label_mass: Tensor  # Σ y
    total: Tensor  # Σ w s
    weight: Tensor  # Σ w
    top: Tensor  # max s, which is 0 but has a gradient
    log_sum: Tensor  # log Σ exp s
    highest: Tensor


class _Sums:
    """The two passes of the fast path. They take the logits, the labels and any weights."""

    def __init__(self, dense: bool, top: bool) -> None:
        self.dense, self.top = dense, top

    def forward(self, logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensors:
        def block(z: Tensor, labels: Tensor) -> Tensors:
            highest = ops.stop_gradient(ops.max(z, axis=-1))
            shifted = z - highest[:, None]
            log_sum = ops.log(ops.sum(ops.exp(shifted), axis=-1))
            zeros = ops.zeros_like(highest)
            total = _weighted_sum(shifted, weights)

            def all_columns() -> Tensors:
                weight = z.shape[-1] if weights is None else ops.sum(weights)
                label = ops.sum(labels * shifted, -1) if self.dense else blocks.at(shifted, labels)
                return label, total, zeros + weight

            def some_columns() -> Tensors:
                kept = exists(z)
                parts = ops.where(kept, shifted, 0), ops.cast(kept, z.dtype)
                if self.dense:
                    label = ops.sum(labels * parts[0], axis=-1)
                    is_possible = ops.sum(labels * (1 - parts[1]), axis=-1) <= 0
                else:
                    label, is_possible = blocks.at(shifted, labels), exists(blocks.at(z, labels))
                label = ops.where(is_possible, label, -math.inf)
                return label, *(_weighted_sum(part, weights) for part in parts)

            # One masked logit would pull the plain sum this low.
            plain = total if weights is None else ops.sum(shifted, axis=-1)
            has_all = ops.all(plain + ops.minimum(highest, 0) > MASKED)
            label, total, weight = ops.cond(has_all, all_columns, some_columns)
            mass = ops.sum(labels, axis=-1) if self.dense else zeros + 1
            sums = label, mass, total, weight, zeros, log_sum, highest
            counts = exists(highest) if self.dense else exists(highest) & (labels >= 0)
            return tuple(ops.where(counts, values, 0) for values in sums)

        shapes = [ops.shape(logits)[:1]] * len(_Shifted._fields)
        return blocks.by_blocks(block, (logits, labels), shapes)

    def backward(
        self,
        upstreams: Tensors,
        outputs: Tensors,
        logits: Tensor,
        labels: Tensor,
        weights: Tensor | None = None,
    ) -> Tensors:
        sums = _Shifted(*outputs)
        counts = (sums.label_mass > 0) | (sums.weight > 0)
        upstream = _Shifted(*(ops.where(counts, values, 0) for values in upstreams))
        every = logits.shape[-1] if weights is None else ops.sum(weights)
        has_all = ops.all(ops.equal(sums.weight, every)) & (weights is None)

        def block(z: Tensor, labels: Tensor, counts: Tensor, *columns: Tensor) -> Tensors:
            highest, p_gradient, total_gradient, label_gradient, top_gradient = (
                values[:, None] for values in columns
            )

            def gradient(is_careful: bool) -> Tensor:
                logits_gradient = p_gradient * ops.exp(z - highest) + total_gradient * (
                    1 if weights is None else weights
                )
                if self.dense:
                    logits_gradient = logits_gradient + label_gradient * labels
                else:
                    logits_gradient = blocks.add_at(
                        logits_gradient, ops.maximum(labels, 0), label_gradient[:, 0]
                    )
                if self.top:
                    logits_gradient = blocks.add_at(
                        logits_gradient, ops.argmax(z, axis=-1), top_gradient[:, 0]
                    )
                return (
                    ops.where(exists(z) & counts[:, None], logits_gradient, 0)
                    if is_careful
                    else logits_gradient
                )

            if backend.has_static_shapes():  # XLA fuses the extra steps into the one pass
                return (gradient(True),)
            return (ops.cond(has_all, lambda: gradient(False), lambda: gradient(True)),)

        p_gradient = upstream.log_sum * ops.exp(-sums.log_sum)
        inputs = (
            logits,
            labels,
            counts,
            sums.highest,
            p_gradient,
            upstream.total,
            upstream.label,
            upstream.top,
        )
        logits_gradient = blocks.by_cells(block, inputs)
        if not self.dense:
            return (logits_gradient,)
        shifted = ops.where(exists(logits) & counts[:, None], logits - sums.highest[:, None], 0)
        return logits_gradient, upstream.label[:, None] * shifted + upstream.label_mass[:, None]


def _weighted_sum(block: Tensor, weights: Tensor | None) -> Tensor:
    return ops.sum(block if weights is None else block * weights, axis=-1)

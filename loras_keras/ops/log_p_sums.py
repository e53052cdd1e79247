"""The sums over log p that a loss with fixed noise is made of, on the fast path of `blocks`."""

import math
from typing import NamedTuple

from keras import ops

from loras_keras import backend
from loras_keras.backend import Tensor, Tensors
from loras_keras.ops.blocks import add_at, at, by_blocks, by_cells
from loras_keras.ops.labels import MASKED, exists, is_dense


def log_p_sums(labels: Tensor, logits: Tensor, weights: Tensor | None, top: bool) -> Tensors:
    """Computes the fields of `crossentropy.Summary` without ever holding log p."""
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
    return [ops.reshape(values, ops.shape(logits)[:-1]) for values in summary]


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
    """The two passes of `log_p_sums`. They take the logits, the labels and any weights."""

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
                label = ops.sum(labels * shifted, -1) if self.dense else at(shifted, labels)
                return label, total, zeros + weight

            def some_columns() -> Tensors:
                kept = exists(z)
                parts = ops.where(kept, shifted, 0), ops.cast(kept, z.dtype)
                if self.dense:
                    label = ops.sum(labels * parts[0], axis=-1)
                    is_possible = ops.sum(labels * (1 - parts[1]), axis=-1) <= 0
                else:
                    label, is_possible = at(shifted, labels), exists(at(z, labels))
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
        return by_blocks(block, (logits, labels), shapes)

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
                    logits_gradient = add_at(
                        logits_gradient, ops.maximum(labels, 0), label_gradient[:, 0]
                    )
                if self.top:
                    logits_gradient = add_at(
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
        logits_gradient = by_cells(block, inputs)
        if not self.dense:
            return (logits_gradient,)
        shifted = ops.where(exists(logits) & counts[:, None], logits - sums.highest[:, None], 0)
        return logits_gradient, upstream.label[:, None] * shifted + upstream.label_mass[:, None]


def _weighted_sum(block: Tensor, weights: Tensor | None) -> Tensor:
    return ops.sum(block if weights is None else block * weights, axis=-1)

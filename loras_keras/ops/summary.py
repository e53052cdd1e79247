"""The few sums over log p that a loss with fixed noise is made of."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from keras import ops

from loras_keras import backend
from loras_keras.backend import Tensor, Tensors
from loras_keras.ops import blocks
from loras_keras.ops.crossentropy import MASKED, exists, is_dense, label_log_p, predict

_CLASSES_WORTH_A_LOOP = 4096


class Summary(NamedTuple):
    """The sums over the columns that exist, each with one value for each row."""

    label: Tensor  # log p[y]
    total: Tensor  # Σ w log p
    weight: Tensor  # Σ w
    top: Tensor  # max log p, or 0 unless it was asked for


def summarise(
    labels: Tensor, logits: Tensor, weights: Tensor | None = None, top: bool = False
) -> Summary:
    """Returns the sums. The `weights` w are constants that broadcast to the logits, or 1."""
    by_class = weights is None or len(weights.shape) == 1
    if by_class and blocks.has_many_classes(logits):
        return _in_blocks(labels, logits, weights, top)
    prediction = predict(logits)
    kept = ops.cast(prediction.exists, logits.dtype)
    kept = kept if weights is None else kept * weights
    label = label_log_p(labels, prediction)
    highest = ops.zeros_like(label)
    if top:
        best = ops.argmax(logits, axis=-1)
        highest = ops.take_along_axis(prediction.log_p, best[..., None], axis=-1)[..., 0]
    total = ops.sum(prediction.log_p if weights is None else kept * prediction.log_p, axis=-1)
    return Summary(label, total, ops.sum(kept, axis=-1), highest)


def _in_blocks(labels: Tensor, logits: Tensor, weights: Tensor | None, top: bool) -> Summary:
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
    """The fast path. Its arguments are the logits, the labels and maybe the weights."""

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
        return _by_blocks(block, (logits, labels), shapes)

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
        by = _Shifted(*(ops.where(counts, upstream, 0) for upstream in upstreams))
        every = logits.shape[-1] if weights is None else ops.sum(weights)
        has_all = ops.all(ops.equal(sums.weight, every)) & (weights is None)

        def block(z: Tensor, labels: Tensor, counts: Tensor, *columns: Tensor) -> Tensors:
            highest, by_p, by_total, by_label, by_top = (values[:, None] for values in columns)

            def gradient(is_careful: bool) -> Tensor:
                by_logits = by_p * ops.exp(z - highest) + by_total * (
                    1 if weights is None else weights
                )
                if self.dense:
                    by_logits = by_logits + by_label * labels
                else:
                    by_logits = blocks.add_at(by_logits, ops.maximum(labels, 0), by_label[:, 0])
                if self.top:
                    by_logits = blocks.add_at(by_logits, ops.argmax(z, axis=-1), by_top[:, 0])
                return (
                    ops.where(exists(z) & counts[:, None], by_logits, 0)
                    if is_careful
                    else by_logits
                )

            if backend.has_static_shapes():  # XLA fuses the extra steps into the one pass
                return (gradient(True),)
            return (ops.cond(has_all, lambda: gradient(False), lambda: gradient(True)),)

        by_p = by.log_sum * ops.exp(-sums.log_sum)
        inputs = logits, labels, counts, sums.highest, by_p, by.total, by.label, by.top
        if backend.has_static_shapes():
            (by_logits,) = block(*inputs)
        else:
            (by_logits,) = _by_blocks(block, inputs, [ops.shape(logits)])
        if not self.dense:
            return (by_logits,)
        shifted = ops.where(exists(logits) & counts[:, None], logits - sums.highest[:, None], 0)
        return by_logits, by.label[:, None] * shifted + by.label_mass[:, None]


def _weighted_sum(block: Tensor, weights: Tensor | None) -> Tensor:
    return ops.sum(block if weights is None else block * weights, axis=-1)


def _by_blocks(function: Callable[..., Tensors], inputs: Tensors, shapes: Sequence[Any]) -> Tensors:
    logits = inputs[0]
    size = blocks.rows_a_block(logits)
    if (logits.shape[0] or math.inf) <= size or logits.shape[-1] < _CLASSES_WORTH_A_LOOP:
        return function(*inputs)

    def visit(rows: Tensor, _: Tensor, results: Tensors) -> Tensors:
        outputs = function(*(backend.take_rows(tensor, rows) for tensor in inputs))
        pairs = zip(results, outputs, strict=True)
        return [backend.put_rows(buffer, rows, output) for buffer, output in pairs]

    buffers = [backend.new_buffer(shape, logits.dtype) for shape in shapes]
    count = ops.shape(logits)[0]
    return blocks.over_blocks(visit, 0, count, blocks.offsets(count, size), buffers)

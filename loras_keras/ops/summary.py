"""The few sums over log p that a loss with fixed noise is made of."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from keras import ops

from loras_keras import backend
from loras_keras.backend import Tensor, Tensors
from loras_keras.ops import blocks
from loras_keras.ops.crossentropy import label_log_p, predict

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
    # With few classes XLA fuses the plain formula well. TensorFlow without it does not.
    unfused = backend.ON_TENSORFLOW and not backend.has_static_shapes()
    by_class = weights is None or len(weights.shape) == 1
    if by_class and blocks.can_use_blocks(labels, logits, 2 if unfused else None):
        rows, *constants = blocks.as_rows(labels, logits)
        constants += [] if weights is None else [weights]
        sums = _Sums(top)
        outputs = backend.with_gradient(sums.forward, sums.backward, (rows,), constants)
        return Summary(*(ops.reshape(output, ops.shape(labels)) for output in outputs))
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


class _Sums:
    """The fast path. Its constants are the labels, each row's extremes and maybe the weights."""

    def __init__(self, top: bool) -> None:
        self.top = top

    def forward(self, *inputs: Tensor) -> Tensors:
        weights = inputs[4] if len(inputs) > 4 else None

        def block(z: Tensor, labels: Tensor, highest: Tensor, lowest: Tensor) -> Tensors:
            shifted = z - highest[:, None]
            log_sum = ops.log(ops.sum(ops.exp(shifted), axis=-1))
            label = blocks.at(shifted, ops.maximum(labels, 0))

            def all_columns() -> Tensors:
                weight = z.shape[-1] if weights is None else ops.sum(weights)
                return _weighted_sum(shifted, weights), ops.zeros_like(label) + weight

            def some_columns() -> Tensors:
                exists = ops.not_equal(z, -math.inf)
                parts = ops.where(exists, shifted, 0), ops.cast(exists, z.dtype)
                return tuple(_weighted_sum(part, weights) for part in parts)

            total, weight = _if_finite(lowest, all_columns, some_columns)
            top = -log_sum if self.top else ops.zeros_like(log_sum)
            outputs = label - log_sum, total - weight * log_sum, weight, top
            return tuple(ops.where(labels >= 0, output, 0) for output in outputs)

        return _by_blocks(block, inputs[:4], [ops.shape(inputs[1])] * len(Summary._fields))

    def backward(self, upstreams: Tensors, *inputs: Tensor) -> Tensors:
        weights = inputs[4] if len(inputs) > 4 else 1

        def block(
            z: Tensor, labels: Tensor, highest: Tensor, lowest: Tensor, *upstreams: Tensor
        ) -> Tensors:
            by_label, by_total, _, by_top = (ops.where(labels >= 0, by, 0) for by in upstreams)

            def gradient(shifted: Tensor, kept: Tensor, weight: Tensor) -> Tensor:
                exponentials = ops.exp(shifted)
                by_p = by_label + by_total * weight + (by_top if self.top else 0)
                by_p = by_p / ops.sum(exponentials, axis=-1)
                by_logits = by_total[:, None] * kept - by_p[:, None] * exponentials
                by_logits = blocks.add_at(by_logits, ops.maximum(labels, 0), by_label)
                if self.top:
                    by_logits = blocks.add_at(by_logits, ops.argmax(z, axis=-1), by_top)
                return by_logits

            def all_columns() -> Tensor:
                weight = z.shape[-1] if len(inputs) == 4 else ops.sum(weights)
                return gradient(z - highest[:, None], weights, weight)

            def some_columns() -> Tensor:
                shifted = ops.where(labels[:, None] >= 0, z - highest[:, None], 0)
                kept = ops.cast(ops.not_equal(z, -math.inf), z.dtype) * weights
                return gradient(shifted, kept, ops.sum(kept, axis=-1))

            return (_if_finite(highest + lowest, all_columns, some_columns),)

        return _by_blocks(block, (*inputs[:4], *upstreams), [ops.shape(inputs[0])])


def _weighted_sum(block: Tensor, weights: Tensor | None) -> Tensor:
    return ops.sum(block if weights is None else block * weights, axis=-1)


def _if_finite(
    values: Tensor, usual: Callable[[], Tensor], careful: Callable[[], Tensor]
) -> Tensor:
    """Saves the passes that −inf logits need. Under XLA they cost less than a branch."""
    if backend.has_static_shapes():
        return careful()
    return ops.cond(ops.all(ops.isfinite(values)), usual, careful)


def _by_blocks(function: Callable[..., Tensors], inputs: Tensors, shapes: Sequence[Any]) -> Tensors:
    logits = inputs[0]
    size = blocks.rows_a_block(logits)
    if size == logits.shape[0] or logits.shape[-1] < _CLASSES_WORTH_A_LOOP:
        return function(*inputs)

    def visit(rows: Tensor, _: Tensor, results: Tensors) -> Tensors:
        outputs = function(*(backend.take_rows(tensor, rows) for tensor in inputs))
        pairs = zip(results, outputs, strict=True)
        return [backend.put_rows(buffer, rows, output) for buffer, output in pairs]

    buffers = [backend.new_buffer(shape, logits.dtype) for shape in shapes]
    return blocks.over_blocks(visit, 0, ops.shape(logits)[0], size, buffers)

"""The fast path for many classes, which works on blocks of rows that fit the cache.

Its gradients are closed forms, so the only tensor of the logits' size is the gradient itself.
It skips the rows whose integer label is negative.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from keras import ops

from loras_keras import backend
from loras_keras.backend import Tensor, Tensors, Visit
from loras_keras.ops.labels import exists

# Stands in for −inf, so that 0 times it is 0.
LOWEST = -1e30

MANY_CLASSES = 512
_CELLS_ON_CPU, _CELLS_ON_ACCELERATOR = 2**20, 2**25
_FEWEST_ROWS = 8
_CLASSES_WORTH_A_LOOP = 4096


def has_many_classes(logits: Tensor) -> bool:
    return 0 not in tuple(logits.shape) and (logits.shape[-1] or 0) >= MANY_CLASSES


def can_use_blocks(labels: Tensor, logits: Tensor) -> bool:
    """Says whether every loss takes a fast path, which they do for integer labels."""
    return len(labels.shape) < len(logits.shape) and has_many_classes(logits)


def set_aside(labels: Tensor, logits: Tensor, counted: Tensor | None) -> tuple[Tensor, Tensor]:
    """Keeps whatever stands in a row that does not count, NaN included, out of the gradients."""
    if counted is None:
        return labels, logits
    if can_use_blocks(labels, logits):
        return ops.where(counted, labels, -1), logits
    return labels, ops.where(counted[..., None], logits, 0)


def rows_a_block(logits: Tensor) -> int:
    cells = _CELLS_ON_ACCELERATOR if backend.has_accelerator() else _CELLS_ON_CPU
    return max(_FEWEST_ROWS, 2 ** ((cells // logits.shape[-1]).bit_length() - 1))


def offsets(count: Tensor, most: int) -> Tensor:
    """Returns the places within a block, for `count` rows in equal blocks of up to `most`.

    XLA knows `count` when it compiles, even where the trace does not.
    """
    larger = max if isinstance(count, int) else ops.maximum
    count = larger(count, 1)
    iterations = (count + most - 1) // most
    return ops.arange((count + iterations - 1) // iterations, dtype="int32")


def over_blocks(
    visit: Visit, start: Tensor, stop: Tensor, offsets: Tensor, state: Tensors
) -> Tensors:
    """Runs `state = visit(indices, fresh, state)` on the range from `start` to `stop`, in blocks.

    Under XLA every block has all its `offsets`, so the last block repeats its last index. `fresh`
    is false for those repeats. Blocks run one after the other, to bound the memory.
    """
    static, size = backend.has_static_shapes(), ops.shape(offsets)[0]

    def step(first: Tensor, *state: Tensor) -> Tensors:
        indices = first + (offsets if static else offsets[: stop - first])
        return (first + size, *visit(ops.minimum(indices, stop - 1), indices < stop, state))

    state = (ops.convert_to_tensor(start, "int32"), *state)
    return backend.while_loop(lambda first, *_: first < stop, step, state)[1:]


def as_rows(labels: Tensor, logits: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Returns logits of shape (N, K), labels, and each row's highest and lowest logit.

    A row without any class gets the label −1.
    """
    logits = ops.reshape(logits, [-1, logits.shape[-1]])
    labels = ops.cast(ops.reshape(labels, [-1]), "int32")
    highest, lowest = (extreme(ops.stop_gradient(logits), -1) for extreme in (ops.max, ops.min))
    return logits, ops.where(exists(highest), labels, -1), highest, lowest


def at(block: Tensor, columns: Tensor) -> Tensor:
    """Returns each row's value in that row's column."""
    return ops.squeeze(backend.take_columns(block, ops.expand_dims(ops.maximum(columns, 0), 1)), 1)


def add_at(block: Tensor, columns: Tensor, values: Tensor) -> Tensor:
    """Adds one value to each row, without a one-hot tensor."""
    if backend.has_static_shapes():
        return block + put_at(ops.zeros_like(block), columns, values)
    return ops.scatter_update(block, _cells(columns), values, reduction="add")


def put_at(block: Tensor, columns: Tensor, values: Tensor) -> Tensor:
    """Replaces one value in each row."""
    if backend.has_static_shapes():  # XLA fuses this into the pass that writes the block
        places = ops.arange(ops.shape(block)[1], dtype="int32")
        return ops.where(ops.equal(places, columns[:, None]), values[:, None], block)
    return ops.scatter_update(block, _cells(columns), values)


def _cells(columns: Tensor) -> Tensor:
    rows = ops.arange(ops.shape(columns)[0], dtype="int32")
    return ops.stack([rows, ops.cast(columns, "int32")], axis=1)


def add_at_each(block: Tensor, columns: Tensor, values: Tensor) -> Tensor:
    """Adds several values to each row."""
    rows = ops.arange(ops.shape(columns)[0], dtype="int32")[:, None] + ops.zeros_like(columns)
    cells = ops.reshape(ops.stack([rows, columns], -1), [-1, 2])
    return ops.scatter_update(block, cells, ops.reshape(values, [-1]), reduction="add")


def best_classes(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the argmax of each row (N, K) and its log-odds, which unlike p do not round to 1.

    They are −inf in a row without any class.
    """

    def block(logits: Tensor) -> Tensors:
        highest = ops.max(logits, -1)
        best, rest = best_and_rest(logits - highest[:, None])
        return best, ops.where(exists(highest), rest, math.inf)

    best, rest = by_blocks(block, [ops.stop_gradient(logits)], [ops.shape(logits)[:1]] * 2)
    return ops.cast(best, "int32"), log_odds(rest)


def best_and_rest(shifted: Tensor) -> tuple[Tensor, Tensor]:
    """Takes rows whose highest value is 0. Returns its place as a float, and Σ exp of the rest."""
    places = ops.cast(ops.arange(ops.shape(shifted)[1]), shifted.dtype)
    best = ops.min(ops.where(shifted >= 0, places, places[-1]), -1)  # faster than `argmax`
    return best, sum_without(ops.exp(shifted), best)


def sum_without(block: Tensor, columns: Tensor) -> Tensor:
    """Sums each row but for one column, which could drown the others if it were subtracted."""
    places = ops.cast(ops.arange(ops.shape(block)[1]), columns.dtype)
    return ops.sum(ops.where(ops.equal(places, ops.expand_dims(columns, 1)), 0, block), -1)


def log_odds(rest: Tensor) -> Tensor:
    return -ops.log(rest + 1e-30)


def by_blocks(function: Callable[..., Tensors], inputs: Tensors, shapes: Sequence[Any]) -> Tensors:
    """Returns `function(*inputs)`, whose results have those `shapes`. The logits come first."""
    logits = inputs[0]
    if not has_many_classes(logits):
        return function(*inputs)
    size = rows_a_block(logits)
    if (logits.shape[0] or math.inf) <= size or logits.shape[-1] < _CLASSES_WORTH_A_LOOP:
        return function(*inputs)

    def visit(rows: Tensor, _: Tensor, results: Tensors) -> Tensors:
        outputs = function(*(backend.take_rows(tensor, rows) for tensor in inputs))
        pairs = zip(results, outputs, strict=True)
        return [backend.put_rows(buffer, rows, output) for buffer, output in pairs]

    buffers = [backend.new_buffer(shape, logits.dtype) for shape in shapes]
    count = ops.shape(logits)[0]
    return over_blocks(visit, 0, count, offsets(count, size), buffers)


def by_cells(function: Callable[..., Tensors], inputs: Tensors) -> Tensor:
    """`by_blocks` for one result like the logits that needs no sum: XLA writes that in one pass."""
    if backend.has_static_shapes():
        return function(*inputs)[0]
    return by_blocks(function, inputs, [ops.shape(inputs[0])])[0]

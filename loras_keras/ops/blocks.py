"""Helpers for the fast paths, which work on blocks of rows that fit the cache.

Their gradients are closed forms, so the only tensor of the logits' size is the gradient itself.
They skip the rows whose integer label is negative.
"""

from keras import ops

from loras_keras import backend
from loras_keras.backend import Tensor, Tensors, Visit
from loras_keras.ops.crossentropy import exists

# Stands in for −inf, so that 0 times it is 0.
LOWEST = -1e30

MANY_CLASSES = 512
_CELLS_ON_CPU, _CELLS_ON_ACCELERATOR = 2**20, 2**25
_FEWEST_ROWS = 8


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
    turns = (count + most - 1) // most
    return ops.arange((count + turns - 1) // turns, dtype="int32")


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
    return ops.take_along_axis(block, ops.maximum(columns, 0)[:, None], axis=-1)[:, 0]


def add_at(block: Tensor, columns: Tensor, values: Tensor) -> Tensor:
    """Adds one value to each row, without a one-hot tensor."""
    columns = ops.cast(columns, "int32")
    if backend.has_static_shapes():  # XLA fuses this into the pass that writes the block
        chosen = ops.equal(ops.arange(block.shape[-1], dtype="int32"), columns[:, None])
        return block + ops.where(chosen, values[:, None], 0)
    cells = ops.stack([ops.arange(ops.shape(columns)[0], dtype="int32"), columns], axis=1)
    return ops.scatter_update(block, cells, values, reduction="add")

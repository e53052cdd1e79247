"""The functions that every backend has, as they are for one that runs eagerly."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import keras
from keras import ops

Tensor = Any
Tensors = Sequence[Tensor]
Function = TypeVar("Function", bound=Callable[..., Any])
Visit = Callable[[Tensor, Tensor, Tensors], Tensors]


def has_static_shapes() -> bool:
    """Says whether XLA may compile this code. There no shape depends on values and none raises."""
    return False


def is_traced(tensor: Tensor) -> bool:
    """Says whether JAX or PyTorch is tracing `tensor`, which then has no value to look at."""
    return False


def forget_traces() -> None:
    """Makes JAX trace each compiled function again, so that it sees new values of its constants."""


def can_make_variables() -> bool:
    return True


def made_in_current_scope(variable: keras.Variable) -> bool:
    """Says whether the current `tf.distribute` strategy, if there is one, can update `variable`."""
    return True


def copies_of(variable: keras.Variable) -> int:
    """Returns how many replicas of the current `tf.distribute` strategy have one of their own."""
    return 1


@functools.cache
def has_accelerator() -> bool:
    return any(not name.startswith("cpu") for name in keras.distribution.list_devices())


def activation_of(probabilities: Tensor) -> tuple[str, Tensor] | None:
    """Returns `"softmax"` or `"sigmoid"` and its input, if a trace records that it made these.

    The input is `None` where the trace hides it.
    """
    return None


def without_autograph(function: Function) -> Function:
    """Keeps a user's `tf.function` from rewriting `function`, which needs no rewriting."""
    return function


def stateless_uniform(shape: tuple[int, ...], seed: int, step: Tensor) -> Tensor:
    """Draws numbers in [0, 1) that depend only on `seed` and `step`, an integer tensor."""
    return keras.random.uniform(shape, seed=(seed + int(step)) % 2**31)


def distinct(labels: Tensor, num_classes: int) -> tuple[Tensor, Tensor]:
    """Returns values and indices such that `values[indices]` is the vector `labels`.

    The values are distinct where a shape may depend on them. This version is for XLA, where their
    number must be fixed, so they are the labels or the classes, whichever are fewer.
    """
    if isinstance(labels.shape[0], int) and labels.shape[0] > num_classes:
        return ops.arange(num_classes, dtype="int32"), labels
    return labels, ops.arange(ops.shape(labels)[0], dtype="int32")


def refuse(bad: Tensor, values: Tensor, message: str) -> Tensor:
    """Raises `message` with a value that is `bad`, if there is one and the backend can raise.

    Returns `bad`. Under XLA the caller must turn those entries into NaN.
    """
    if ops.any(bad):
        first = ops.convert_to_numpy(values)[ops.convert_to_numpy(bad)][0]
        raise ValueError(f"{message} {first:.8g}")
    return bad


def with_gradient(
    forward: Callable[..., Tensors],
    backward: Callable[..., Tensors],
    inputs: Tensors,
    constants: Tensors,
    in_turn: bool = False,
) -> Tensors:
    """Returns `forward(*inputs, *constants)`, and keeps only its arguments and its outputs.

    `backward(upstreams, outputs, *inputs, *constants)` gives the gradient of each input. Neither
    function may close over a tensor. `keras.ops.custom_gradient` cannot do this for several outputs
    on every backend. A TensorFlow graph may run the two at once, or drop `forward`; `in_turn`
    forbids that, so that their memory does not add up.
    """
    return forward(*inputs, *constants)


def on_backward(values: Tensor, action: Callable[[Tensor], None]) -> Tensor:
    """Returns `values`, and passes their gradient to `action`. On JAX that can assign nothing."""
    return values


def gradients(function: Callable[..., Tensor], inputs: Tensors, upstream: Tensor) -> Tensors:
    """Returns the gradient of Σ upstream × `function(*inputs)` by each input."""
    raise NotImplementedError(f"the {keras.backend.backend()} backend has no gradients")


def while_loop(condition: Callable[..., Tensor], step: Callable[..., Tensors], state: Any) -> Any:
    """Runs its iterations one after the other, and keeps the shapes of `state`."""
    return ops.while_loop(condition, step, state)


def new_buffer(shape: Sequence[Tensor], dtype: str) -> Tensor:
    """Returns zeros for `put_rows` and `add_into`, which may change a matrix in place."""
    return ops.zeros(shape, dtype)


def put_rows(buffer: Tensor, indices: Tensor, rows: Tensor) -> Tensor:
    """Writes rows into a `new_buffer`. A repeated index must come with equal rows."""
    return ops.scatter_update(buffer, indices[:, None], rows)


def add_into(buffer: Tensor, values: Tensor) -> Tensor:
    """Adds to a `new_buffer`."""
    return buffer + values


def add_rows(sums: Tensor, indices: Tensor, factors: Tensor, rows: Tensor) -> Tensor:
    """Returns `sums` with `factors[i] × rows[i]` added to its row `indices[i]`."""
    return ops.scatter_update(sums, indices[:, None], factors[:, None] * rows, reduction="add")


def take_rows(table: Tensor, indices: Tensor) -> Tensor:
    """`ops.take` on the first axis, for indices that are known to be in range."""
    return table[indices]


def take_columns(block: Tensor, columns: Tensor) -> Tensor:
    """`ops.take_along_axis` for two matrices and their last axis, with indices in range."""
    return ops.take_along_axis(block, columns, axis=-1)

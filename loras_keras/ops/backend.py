"""The one place in the maths that differs by backend or reaches past Keras's public API."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops
from keras.src.backend.common.masking import get_keras_mask, set_keras_mask  # noqa: F401

Tensor = Any
Tensors = Sequence[Tensor]
Visit = Callable[[Tensor, Tensor, Tensors], Tensors]

ON_TENSORFLOW = keras.backend.backend() == "tensorflow"
ON_JAX = keras.backend.backend() == "jax"
if ON_TENSORFLOW:
    import tensorflow as tf
elif ON_JAX:
    import jax
elif keras.backend.backend() == "torch":
    import torch


def has_static_shapes() -> bool:
    """Says whether XLA may compile this code. There no shape depends on values and none raises."""
    if ON_TENSORFLOW:
        return tf.__internal__.get_enclosing_xla_context() is not None
    return ON_JAX


def can_make_variables() -> bool:
    return not (ON_TENSORFLOW and tf.inside_function())


def made_in_current_scope(variable: keras.Variable) -> bool:
    """Says whether the current `tf.distribute` strategy, if there is one, can update `variable`."""
    if not (ON_TENSORFLOW and tf.distribute.has_strategy()):
        return True
    return tf.distribute.get_strategy().extended.variable_created_in_scope(variable.value)


def all_layers(model: keras.Model) -> list[keras.Layer]:
    """Includes those inside custom layers, which `model.layers` does not reach."""
    return model._flatten_layers()


def logits_behind(probabilities: Tensor) -> Tensor | None:
    """Returns the input of the softmax that made `probabilities`, where it is still known."""
    logits = getattr(probabilities, "_keras_logits", None)
    if logits is None and ON_TENSORFLOW and tf.is_symbolic_tensor(probabilities):
        operation = probabilities.op
        return operation.inputs[0] if operation.type == "Softmax" else None
    return logits


def stateless_uniform(shape: tuple[int, ...], seed: int, step: Tensor) -> Tensor:
    """Draws numbers in [0, 1) that depend only on `seed` and `step`, an integer tensor."""
    if ON_TENSORFLOW:
        seeds = tf.stack([seed, tf.cast(step, tf.int32)])
        # XLA draws the same integers, but makes other floats of them.
        bits = tf.random.stateless_uniform(shape, seeds, 0, 2**23, tf.int32, alg="philox")
        return tf.cast(bits, tf.float32) / 2**23
    if ON_JAX:
        return jax.random.uniform(jax.random.fold_in(jax.random.key(seed), step), shape)
    return keras.random.uniform(shape, seed=(seed + (0 if is_traced(step) else int(step))) % 2**31)


def distinct(labels: Tensor, num_classes: int) -> tuple[Tensor, Tensor]:
    """Returns values and indices such that `values[indices]` is the vector `labels`.

    The values are distinct, except under XLA: their number must be fixed there, so they are the
    labels or the classes, whichever are fewer.
    """
    if has_static_shapes():
        if isinstance(labels.shape[0], int) and labels.shape[0] > num_classes:
            return ops.arange(num_classes, dtype="int32"), labels
        return labels, ops.arange(ops.shape(labels)[0], dtype="int32")
    values, indices = tf.unique(labels) if ON_TENSORFLOW else labels.unique(return_inverse=True)
    return values, indices


def refuse(bad: Tensor, values: Tensor, message: str) -> Tensor:
    """Raises `message` with a value that is `bad`, if there is one and the backend can raise.

    Returns `bad`. Under XLA the caller must turn those entries into NaN.
    """
    if ON_TENSORFLOW and not tf.executing_eagerly():
        if has_static_shapes():
            return bad
        first = tf.reshape(values, [-1])
        first = tf.gather(first, tf.where(tf.reshape(bad, [-1]))[:1, 0])
        with tf.control_dependencies([tf.Assert(~tf.reduce_any(bad), [message, first])]):
            return tf.identity(bad)
    if not is_traced(bad) and ops.any(bad):
        first = ops.convert_to_numpy(values)[ops.convert_to_numpy(bad)][0]
        raise ValueError(f"{message} {first:.8g}")
    return bad


def is_traced(tensor: Tensor) -> bool:
    """Says whether JAX or PyTorch is tracing `tensor`, which then has no value to look at."""
    if ON_JAX:
        return isinstance(tensor, jax.core.Tracer)
    return bool(getattr(tensor, "is_meta", False))


@functools.cache
def has_accelerator() -> bool:
    if keras.backend.backend() == "torch":  # `keras.distribution` does not cover it
        return ops.zeros(()).device.type not in ("cpu", "meta")
    return any(not name.startswith("cpu") for name in keras.distribution.list_devices())


def with_gradient(
    forward: Callable[..., Tensors],
    backward: Callable[..., Tensors],
    inputs: Tensors,
    constants: Tensors,
    in_turn: bool = False,
) -> Tensors:
    """Returns `forward(*inputs, *constants)`, and keeps nothing but its arguments for the gradient.

    `backward(upstreams, *inputs, *constants)` gives the gradient of each input. Neither function
    may close over a tensor. `keras.ops.custom_gradient` cannot do this for several outputs on
    every backend. A TensorFlow graph may run the two at once, or drop `forward`; `in_turn`
    forbids that, so that their memory does not add up.
    """
    if ON_TENSORFLOW:
        constants = list(map(tf.convert_to_tensor, constants))  # reads any variable now

        @tf.custom_gradient
        def on_tensorflow(*inputs: Tensor) -> tuple[Tensors, Callable[..., Tensors]]:
            outputs = tuple(forward(*inputs, *constants))

            def gradients(*upstreams: Tensor) -> Tensors:
                given = inputs
                if in_turn:  # a data dependency, since a gradient may be built in another graph
                    given = tuple(tf.identity_n([*inputs, outputs[0]])[:-1])
                return backward(tuple(map(tf.convert_to_tensor, upstreams)), *given, *constants)

            return outputs, gradients

        return on_tensorflow(*map(tf.convert_to_tensor, inputs))
    nothing = (None,) * len(constants)
    if ON_JAX:
        on_jax = jax.custom_vjp(lambda *given: tuple(forward(*given)))
        on_jax.defvjp(
            lambda *given: (tuple(forward(*given)), given),
            lambda given, upstreams: (*backward(upstreams, *given), *nothing),
        )
        return on_jax(*inputs, *constants)

    class OnTorch(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, *given: Tensor) -> Tensors:
            context.save_for_backward(*given)
            return tuple(forward(*given))

        @staticmethod
        def backward(context: Any, *upstreams: Tensor) -> Tensors:
            return (*backward(upstreams, *context.saved_tensors), *nothing)

    return OnTorch.apply(*inputs, *constants)


def gradients(function: Callable[..., Tensor], inputs: Tensors, upstream: Tensor) -> Tensors:
    """Returns the gradient of Σ upstream × `function(*inputs)` by each input."""
    if ON_TENSORFLOW:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(inputs)
            output = function(*inputs)
        found = tape.gradient(output, list(inputs), upstream, unconnected_gradients="zero")
        return tuple(map(tf.convert_to_tensor, found))
    if ON_JAX:
        return jax.vjp(function, *inputs)[1](upstream)
    with torch.enable_grad():
        leaves = [one.detach().requires_grad_() for one in inputs]
        return torch.autograd.grad(function(*leaves), leaves, upstream, materialize_grads=True)


def over_blocks(
    visit: Visit,
    start: Tensor,
    stop: Tensor,
    size: int,
    state: Tensors,
) -> Tensors:
    """Runs `state = visit(indices, fresh, state)` on the range from `start` to `stop`, in blocks.

    Under XLA every block has `size` indices, so the last block repeats its last index. `fresh` is
    false for those repeats. Blocks run one after the other, to bound the memory.
    """
    static = has_static_shapes()

    def step(first: Tensor, *state: Tensor) -> Tensors:
        if static:
            wanted = first + ops.arange(size, dtype="int32")
        else:
            wanted = ops.arange(first, ops.minimum(first + size, stop), dtype="int32")
        return (first + size, *visit(ops.minimum(wanted, stop - 1), wanted < stop, state))

    state = (ops.convert_to_tensor(start, "int32"), *state)
    if ON_TENSORFLOW:

        def same_shapes(*state: Tensor) -> Tensors:
            pairs = zip(step(*state), state, strict=True)
            return tuple(tf.ensure_shape(new, old.shape) for new, old in pairs)

        return tf.while_loop(lambda i, *_: i < stop, same_shapes, state, parallel_iterations=1)[1:]
    return ops.while_loop(lambda i, *_: i < stop, step, state)[1:]


def new_buffer(shape: Sequence[Tensor], dtype: str) -> Tensor:
    """Returns zeros for `put_rows` and `add_into`, which change a matrix in place.

    TensorFlow copies a vector instead, so that it can drop a loop whose results nothing uses.
    """
    if ON_TENSORFLOW and not has_static_shapes() and len(shape) > 1:
        return tf.raw_ops.Empty(shape=shape, dtype=dtype, init=True)  # `zeros` may be a constant
    return ops.zeros(shape, dtype)


def put_rows(buffer: Tensor, indices: Tensor, rows: Tensor) -> Tensor:
    """Writes rows in place into a `new_buffer`. A repeated index must come with equal rows."""
    if ON_TENSORFLOW:
        if has_static_shapes() or len(rows.shape) == 1:
            return tf.tensor_scatter_nd_update(buffer, indices[:, None], rows)
        return tf.raw_ops.InplaceUpdate(x=buffer, i=indices, v=rows)  # a scatter would copy it
    if ON_JAX:
        return buffer.at[indices].set(rows, mode="promise_in_bounds")
    return buffer.index_copy_(0, indices.long(), rows)


def add_into(buffer: Tensor, values: Tensor) -> Tensor:
    """Adds to a `new_buffer`."""
    if has_static_shapes() or len(values.shape) < 2:
        return buffer + values
    if ON_TENSORFLOW:
        return tf.raw_ops.InplaceAdd(x=buffer, i=tf.range(buffer.shape[0]), v=values)
    return buffer.add_(values)


def add_rows(sums: Tensor, indices: Tensor, factors: Tensor, rows: Tensor) -> Tensor:
    """Returns `sums` with `factors[i] × rows[i]` added to its row `indices[i]`."""
    if ON_JAX:
        return sums.at[indices].add(factors[:, None] * rows, mode="promise_in_bounds")
    if has_static_shapes():
        return tf.tensor_scatter_nd_add(sums, indices[:, None], factors[:, None] * rows)
    if ON_TENSORFLOW:  # its scatter runs on one core, and copies
        members = tf.range(tf.shape(sums)[0])[:, None] == indices
        return sums + tf.matmul(tf.where(members, factors, 0), rows)
    return sums.index_add(0, indices, factors[:, None] * rows)


def take_rows(table: Tensor, indices: Tensor) -> Tensor:
    """`ops.take` on the first axis, for indices that are known to be in range."""
    if ON_TENSORFLOW:
        return tf.gather(table, indices)
    if ON_JAX:
        return table.at[indices].get(mode="promise_in_bounds")
    return table[indices]

"""The functions of `generic` that TensorFlow does otherwise."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from loras_keras.backend import generic, private_api
from loras_keras.backend.generic import Tensor, Tensors


def has_static_shapes() -> bool:
    return private_api.inside_xla(tf)


def can_make_variables() -> bool:
    return not tf.inside_function()


@functools.cache
def has_accelerator() -> bool:
    return any(device.device_type != "CPU" for device in tf.config.get_visible_devices())


def made_in_current_scope(variable: keras.Variable) -> bool:
    if not tf.distribute.has_strategy():
        return True
    return tf.distribute.get_strategy().extended.variable_created_in_scope(variable.value)


def copies_of(variable: keras.Variable) -> int:
    return (
        tf.distribute.get_strategy().num_replicas_in_sync if made_in_current_scope(variable) else 1
    )


def activation_of(probabilities: Tensor) -> tuple[str, Tensor] | None:
    if tf.is_symbolic_tensor(probabilities) and probabilities.op.type in ("Softmax", "Sigmoid"):
        return probabilities.op.type.lower(), probabilities.op.inputs[0]
    return None


without_autograph = tf.autograph.experimental.do_not_convert


def stateless_uniform(shape: tuple[int, ...], seed: int, step: Tensor) -> Tensor:
    seeds = tf.stack([seed, tf.cast(step, tf.int32)])
    # XLA draws the same integers, but makes other floats of them.
    bits = tf.random.stateless_uniform(shape, seeds, 0, 2**23, tf.int32, alg="philox")
    return tf.cast(bits, tf.float32) / 2**23


def distinct(labels: Tensor, num_classes: int) -> tuple[Tensor, Tensor]:
    return generic.distinct(labels, num_classes) if has_static_shapes() else tf.unique(labels)


def refuse(bad: Tensor, values: Tensor, message: str) -> Tensor:
    if tf.executing_eagerly():
        if tf.reduce_any(bad):
            raise ValueError(f"{message} {values.numpy()[bad.numpy()][0]:.8g}")
        return bad
    if has_static_shapes():
        return bad
    first = tf.gather(tf.reshape(values, [-1]), tf.where(tf.reshape(bad, [-1]))[:1, 0])
    # `tf.Assert` would add a branch, which costs more than the check.
    check = tf.raw_ops.Assert(condition=tf.size(first) < 1, data=[message, first])
    with tf.control_dependencies([check]):
        return tf.identity(bad)


def with_gradient(
    forward: Callable[..., Tensors],
    backward: Callable[..., Tensors],
    inputs: Tensors,
    constants: Tensors,
    in_turn: bool = False,
) -> Tensors:
    constants = list(map(tf.convert_to_tensor, constants))  # reads any variable now

    @tf.custom_gradient
    def function(*inputs: Tensor) -> tuple[Tensors, Callable[..., Tensors]]:
        outputs = tuple(forward(*inputs, *constants))

        def gradients(*upstreams: Tensor) -> Tensors:
            saved = inputs
            if in_turn:  # a data dependency, since a gradient may be built in another graph
                saved = tuple(tf.identity_n([*inputs, outputs[0]])[:-1])
            upstreams = tuple(map(tf.convert_to_tensor, upstreams))
            return backward(upstreams, outputs, *saved, *constants)

        return outputs, gradients

    return function(*map(tf.convert_to_tensor, inputs))


def on_backward(values: Tensor, action: Callable[[Tensor], None]) -> Tensor:
    graph = tf.compat.v1.get_default_graph()

    def acted(upstream: Tensor) -> Tensor:
        action(upstream)
        return tf.identity(upstream)

    def backward(upstream: Tensor) -> Tensor:
        # The tape may be outside the `tf.function` that holds the values. Such a gradient has a
        # graph of its own, which runs only what its results depend on.
        is_outside = tf.compat.v1.get_default_graph() is not graph
        run = tf.function(acted, autograph=False) if is_outside else acted
        return run(tf.convert_to_tensor(upstream))

    return tf.custom_gradient(lambda values: (tf.identity(values), backward))(values)


def gradients(function: Callable[..., Tensor], inputs: Tensors, upstream: Tensor) -> Tensors:
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(inputs)
        output = function(*inputs)
    found = tape.gradient(output, list(inputs), upstream, unconnected_gradients="zero")
    return tuple(map(tf.convert_to_tensor, found))


def while_loop(condition: Callable[..., Tensor], step: Callable[..., Tensors], state: Any) -> Any:
    def with_same_shapes(*state: Tensor) -> Tensors:
        pairs = zip(step(*state), state, strict=True)
        return tuple(tf.ensure_shape(new, old.shape) for new, old in pairs)

    return tf.while_loop(condition, with_same_shapes, state, parallel_iterations=1)


def new_buffer(shape: Sequence[Tensor], dtype: str) -> Tensor:
    """A vector is copied instead, so that TensorFlow can drop a loop whose results nothing uses."""
    if has_static_shapes() or len(shape) < 2:
        return tf.zeros(shape, dtype)
    return tf.raw_ops.Empty(shape=shape, dtype=dtype, init=True)  # `zeros` may be a constant


def put_rows(buffer: Tensor, indices: Tensor, rows: Tensor) -> Tensor:
    if has_static_shapes() or len(rows.shape) == 1:
        return tf.tensor_scatter_nd_update(buffer, indices[:, None], rows)
    return tf.raw_ops.InplaceUpdate(x=buffer, i=indices, v=rows)  # a scatter would copy it


def add_into(buffer: Tensor, values: Tensor) -> Tensor:
    if has_static_shapes() or len(values.shape) < 2:
        return buffer + values
    return tf.raw_ops.InplaceAdd(x=buffer, i=tf.range(buffer.shape[0]), v=values)


def add_rows(sums: Tensor, indices: Tensor, factors: Tensor, rows: Tensor) -> Tensor:
    if has_static_shapes():
        return tf.tensor_scatter_nd_add(sums, indices[:, None], factors[:, None] * rows)
    members = tf.range(tf.shape(sums)[0])[:, None] == indices  # a scatter runs on one core
    return sums + tf.matmul(tf.where(members, factors, 0), rows)


def take_rows(table: Tensor, indices: Tensor) -> Tensor:
    return tf.gather(table, indices)


def take_columns(block: Tensor, columns: Tensor) -> Tensor:
    return tf.gather(block, columns, batch_dims=1)  # Keras's way is some thirty operations

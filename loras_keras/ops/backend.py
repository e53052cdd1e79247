"""The one place in the maths that differs by backend or reaches past Keras's public API."""

from typing import Any

import keras
from keras import ops
from keras.src.backend import get_keras_mask, set_keras_mask  # noqa: F401

Tensor = Any

ON_TENSORFLOW = keras.backend.backend() == "tensorflow"
if ON_TENSORFLOW:
    import tensorflow as tf


def has_static_shapes() -> bool:
    """Says whether XLA may compile this code. There no shape depends on values and none raises."""
    if ON_TENSORFLOW:
        return tf.__internal__.get_enclosing_xla_context() is not None
    return keras.backend.backend() == "jax"


def can_make_variables() -> bool:
    return not (ON_TENSORFLOW and tf.inside_function())


def made_in_current_scope(variable: keras.Variable) -> bool:
    """Says whether the current `tf.distribute` strategy, if there is one, can update `variable`."""
    if not (ON_TENSORFLOW and tf.distribute.has_strategy()):
        return True
    return tf.distribute.get_strategy().extended.variable_created_in_scope(variable.value)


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
        return tf.random.stateless_uniform(shape, tf.stack([seed, tf.cast(step, tf.int32)]))
    if keras.backend.backend() == "jax":
        import jax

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
    if keras.backend.backend() == "jax":
        import jax

        return isinstance(tensor, jax.core.Tracer)
    return bool(getattr(tensor, "is_meta", False))

"""TensorFlow only: lets a loss train its own L, from inside the model's backward pass.

`compile` does not track the variables of a loss, and a loss is not told whether it is training.
But a gradient passes through it exactly when the model learns.
"""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from loras_keras.backend import Tensor, made_in_current_scope
from loras_keras.ops.embeddings import is_sound


class Learner:
    """Owns the optimizer with which a `LearningLoss` that is not attached trains its L."""

    def __init__(self, loss: Any) -> None:
        self.loss = loss
        self.optimizer = self._new_optimizer()

    def begin_step(self) -> "_Step":
        context = tf.distribute.get_replica_context()
        if context is not None and not made_in_current_scope(self.loss._state.embeddings):
            context.merge_call(self._move_into_scope)
        return _Step(self)

    def apply(self, gradient: Tensor) -> None:
        """Takes a step, unless the gradient of any replica would ruin L."""
        context = tf.distribute.get_replica_context()
        broken = 1.0 - tf.cast(is_sound(gradient), tf.float32)
        context.merge_call(self._apply_everywhere, (gradient, broken))

    def save(self, store: Any) -> None:
        for index, variable in enumerate(self.optimizer.variables):
            store[f"optimizer_{index}"] = variable

    def load(self, store: Any) -> None:
        """Restores the optimizer if the file has one like it."""
        variables = self.optimizer.variables
        if sum(key.startswith("optimizer_") for key in store.keys()) == len(variables):  # noqa: SIM118
            for index, variable in enumerate(variables):
                variable.assign(store[f"optimizer_{index}"][...])

    def _new_optimizer(self) -> keras.Optimizer:
        optimizer = keras.optimizers.deserialize(self.loss._optimizer_config)
        optimizer.build([self.loss._state.embeddings])
        return optimizer

    def _move_into_scope(self, strategy: tf.distribute.Strategy) -> None:
        """Makes the variables again, for a loss that was created outside the strategy's scope."""
        with tf.init_scope(), strategy.scope():
            values = [variable.numpy() for variable in self.optimizer.variables]
            self.loss._state = self.loss._state.copy()
            self.optimizer = self._new_optimizer()
            self.optimizer.set_weights(values)

    def _apply_everywhere(
        self, strategy: tf.distribute.Strategy, gradient: Tensor, broken: Tensor
    ) -> None:
        # A branch cannot hold the optimizer's all-reduce inside a replica, so it is taken here.
        state = self.loss._state

        def step() -> None:
            strategy.extended.call_for_each_replica(
                lambda local: self.optimizer.apply([local], [state.embeddings]), (gradient,)
            )

        state.counter.assign_add(1)
        if state.trainable:
            tf.cond(strategy.reduce("SUM", broken, axis=None) == 0, step, lambda: None)


class _Step:
    """Two identities, at the two ends of the loss, whose gradients do the work."""

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.scale: Tensor = None
        self.graph = tf.compat.v1.get_default_graph()

    def enter(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the logits and L. When their gradients come back, L takes its step."""

        def apply(gradient: Tensor) -> Tensor:
            self.learner.apply(gradient)
            return tf.convert_to_tensor(self.learner.loss._state.counter)

        @tf.custom_gradient
        def identity(logits: Tensor, embeddings: Tensor) -> tuple[Tensor, Callable[..., Any]]:
            def backward(logits_gradient: Tensor, gradient: Tensor) -> tuple[Tensor, None]:
                gradient = tf.convert_to_tensor(gradient)
                gradient = gradient / tf.cast(self.scale, gradient.dtype)
                if tf.compat.v1.get_default_graph() is self.graph:
                    self.learner.apply(gradient)
                    return logits_gradient, None
                # The tape is outside the `tf.function` that holds the loss. Such a gradient has a
                # graph of its own, which runs only what its results depend on.
                with tf.control_dependencies([tf.function(apply, autograph=False)(gradient)]):
                    return tf.identity(logits_gradient), None

            return (tf.identity(logits), tf.identity(embeddings)), backward

        return identity(logits, tf.convert_to_tensor(self.learner.loss._state.embeddings))

    def leave(self, loss: Tensor) -> Tensor:
        """Returns the loss, and notes the factor that loss scaling or a loss weight puts on it."""

        @tf.custom_gradient
        def identity(loss: Tensor) -> tuple[Tensor, Callable[..., Any]]:
            def backward(upstream: Tensor) -> Tensor:
                in_branch = getattr(self.graph, "is_control_flow_graph", False)
                if in_branch and tf.compat.v1.get_default_graph() is not self.graph:
                    raise ValueError(
                        "L cannot learn alone inside a TensorFlow loop or branch whose tape is "
                        "outside it. Call the loss once, after the loop, or use `lk.attach`."
                    )
                self.scale = tf.reduce_sum(upstream)
                return upstream

            return tf.identity(loss), backward

        return identity(loss)

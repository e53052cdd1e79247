"""One update of the weights, which is the same however its batch is split."""

from collections.abc import Callable, Sequence

import keras
import tensorflow as tf

from loras_keras.backend import Tensor

Batch = dict[str, Tensor]

_MAX_NORM = 1.0
_FIRST_SCALE, _STEPS_TO_DOUBLE = 2.0**15, 2000


class Update:
    """Sums the gradients of a batch's parts and replicas, clips that sum, and applies it.

    Keras's optimizers clip each replica's gradients before they add them up, so this calls only
    their `update_step`. Every replica takes that same step on its own copy of the weights.

    Args:
        losses: From a part of a batch, and its number, to its rows' shares of the loss.
        weights: What trains.
        optimizer: A Keras optimizer.
        parts: Into how many parts each replica cuts its rows.
        scaled: Whether to scale the loss, as float16 needs. A step that overflows is skipped.
        xla: Whether to compile the gradients of a part with XLA.
        rate_factors: Each weight's multiple of the learning rate, if not 1.
    """

    def __init__(
        self,
        losses: Callable[[Batch, Tensor], Tensor],
        weights: Sequence[keras.Variable],
        optimizer: keras.optimizers.Optimizer,
        parts: int = 1,
        scaled: bool = False,
        xla: bool = False,
        rate_factors: Sequence[float] = (),
    ) -> None:
        self.losses, self.weights, self.optimizer = losses, list(weights), optimizer
        self.parts, self.scaled, self.xla = parts, scaled, xla
        self.rate_factors = rate_factors or [1] * len(weights)
        self.scale = tf.Variable(_FIRST_SCALE if scaled else 1.0, trainable=False)
        self.good_steps = tf.Variable(0.0, trainable=False)
        optimizer.build(self.weights)

    def __call__(self, batch: Batch) -> Tensor:
        """Returns the loss of the whole batch, or NaN if training has diverged."""
        scale = tf.convert_to_tensor(self.scale)
        local = self._accumulate(batch, scale)
        loss, *gradients = tf.distribute.get_replica_context().all_reduce("SUM", local)
        norm = tf.linalg.global_norm(gradients)
        finite = tf.math.is_finite(norm) & tf.math.is_finite(loss)
        factor = 1 / tf.maximum(norm / _MAX_NORM, scale)
        rate = tf.convert_to_tensor(self.optimizer.learning_rate)

        def apply() -> None:
            updates = zip(gradients, self.weights, self.rate_factors, strict=True)
            for gradient, weight, rate_factor in updates:
                self.optimizer.update_step(gradient * factor, weight.value, rate * rate_factor)

        tf.cond(finite, apply, lambda: None)
        self.optimizer.iterations.assign_add(1)
        if self.scaled:
            good = tf.where(finite, self.good_steps + 1, 0.0)
            self.scale.assign(scale * tf.where(finite, 1 + good // _STEPS_TO_DOUBLE, 0.5))
            self.good_steps.assign(good % _STEPS_TO_DOUBLE)
        return tf.where(finite | (scale > 1), loss, float("nan"))

    def _accumulate(self, batch: Batch, scale: Tensor) -> list[Tensor]:
        """Returns the loss of this replica's rows, and then its gradients times `scale`."""

        def of_part(part: Batch, index: Tensor, scale: Tensor) -> list[Tensor]:
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(self.losses(part, index))
            weights = [weight.value for weight in self.weights]
            gradients = tape.gradient(loss, weights, scale, unconnected_gradients="zero")
            return [loss, *map(tf.convert_to_tensor, gradients)]

        run = tf.function(of_part, jit_compile=True, autograph=False) if self.xla else of_part
        if self.parts == 1:
            return run(batch, tf.constant(0), scale)

        def add(index: Tensor, sums: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
            terms = run({key: x[index :: self.parts] for key, x in batch.items()}, index, scale)
            return index + 1, [
                a + tf.ensure_shape(b, a.shape) for a, b in zip(sums, terms, strict=True)
            ]

        zeros = [tf.zeros([]), *(tf.zeros(weight.shape) for weight in self.weights)]
        return tf.while_loop(lambda i, _: i < self.parts, add, (0, zeros), parallel_iterations=1)[1]

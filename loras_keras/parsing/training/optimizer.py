"""The parser's optimizer and its schedule."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from loras_keras.backend import Tensor, private_api

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-7


class FusedAdam(keras.optimizers.Optimizer):
    """Adam in one op a variable, where Keras's takes a dozen."""

    def build(self, variables: list[keras.Variable]) -> None:
        if not self.built:
            super().build(variables)
            self.moments = self.add_optimizer_variables(variables, ["momentum", "velocity"])

    def named_variables(self, weight_names: Sequence[str]) -> dict[str, keras.Variable]:
        variables = {"optimizer/iterations": self.iterations}
        for name, momentum, velocity in zip(weight_names, *self.moments, strict=True):
            variables |= {f"momentum/{name}": momentum, f"velocity/{name}": velocity}
        return variables

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        index = private_api.variable_index(self, variable)
        momentum, velocity = (group[index] for group in self.moments)
        step = tf.cast(self.iterations + 1, tf.float32)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=momentum.handle,
            v=velocity.handle,
            beta1_power=_BETA_1**step,
            beta2_power=_BETA_2**step,
            lr=learning_rate,
            beta1=_BETA_1,
            beta2=_BETA_2,
            epsilon=_EPSILON,
            grad=tf.convert_to_tensor(gradient),
        )


def make_optimizer(learning_rate: float, steps: int, warmup: float, restart: int = 0) -> FusedAdam:
    """Adam with a linear warm-up over a share of the steps, then a cosine decay to zero.

    With a `restart`, the steps before that one and those from it on each have such a schedule.
    """
    stages = [count for count in (restart, steps - restart) if count]
    return FusedAdam(learning_rate=_Stages(learning_rate, stages, warmup))


class _Stages(keras.optimizers.schedules.LearningRateSchedule):
    def __init__(self, learning_rate: float, stages: Sequence[int], warmup: float) -> None:
        self._firsts = [sum(stages[:i]) for i in range(len(stages))]
        self._schedules = [
            keras.optimizers.schedules.CosineDecay(
                initial_learning_rate=learning_rate / (int(warmup * steps) + 1),
                decay_steps=steps - int(warmup * steps),
                warmup_target=learning_rate,
                warmup_steps=int(warmup * steps),
            )
            for steps in stages
        ]

    def __call__(self, step: Tensor) -> Tensor:
        rate, step = 0.0, tf.cast(step, tf.float32)
        for first, schedule in zip(self._firsts, self._schedules, strict=True):
            rate = tf.where(step >= first, schedule(step - first), rate)
        return rate

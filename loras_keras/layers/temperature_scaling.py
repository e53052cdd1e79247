"""Temperature scaling as a layer."""

from typing import Any

import keras
import numpy as np
from keras import ops

from loras_keras.backend import Tensor
from loras_keras.losses.inputs import logits_behind
from loras_keras.ops.arguments import check_number, invalid


@keras.saving.register_keras_serializable(package="loras_keras.layers")
class TemperatureScaling(keras.layers.Layer):
    """Divides logits by a temperature T (Guo et al., 2017), which never changes the argmax.

    Its results are float32 under mixed precision too. `lk.calibration.fit_temperature` finds T.

    Args:
        temperature: T. Above 1 it lowers the confidence, and below 1 it raises it.
        from_logits: If false, the layer takes probabilities p and returns `softmax(log p / T)`.
        axis: The class axis.
        sigmoid: Whether those probabilities are independent sigmoids, as a single one always is.
        **kwargs: The arguments of every Keras layer, such as `name` and `dtype`.

    Returns:
        When called, the scaled logits, or probabilities if `from_logits` is false.

    Example:

    >>> scale = lk.layers.TemperatureScaling(2.0)
    >>> keras.ops.convert_to_numpy(scale(np.array([[4.0, -1.0]])))
    array([[ 2. , -0.5]], dtype=float32)
    """

    def __init__(
        self,
        temperature: float = 1.0,
        *,
        from_logits: bool = True,
        axis: int = -1,
        sigmoid: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not (np.ndim(temperature) == 0 and 0 < float(temperature) < np.inf):
            raise invalid("temperature", "a positive number", temperature)
        self.autocast = False
        self.supports_masking = True
        self.temperature = check_number("temperature", temperature)
        self.from_logits = bool(from_logits)
        self.axis, self.sigmoid = axis, bool(sigmoid)

    def call(self, inputs: Tensor) -> Tensor:
        if self.from_logits:
            return ops.cast(inputs, self.variable_dtype) / self.temperature
        sigmoid = self.sigmoid or inputs.shape[self.axis] == 1
        logits = unclipped_logits(inputs, self.variable_dtype, sigmoid) / self.temperature
        return (
            keras.activations.sigmoid(logits)
            if sigmoid
            else keras.activations.softmax(logits, self.axis)
        )

    def compute_output_spec(self, inputs: Any) -> Any:
        return keras.KerasTensor(inputs.shape, self.variable_dtype)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "temperature": self.temperature,
            "from_logits": self.from_logits,
            "axis": self.axis,
            "sigmoid": self.sigmoid,
        }


def unclipped_logits(probabilities: Tensor, dtype: str, sigmoid: bool) -> Tensor:
    """Returns the logits behind an activation, or else the closest that float32 can tell."""
    if (behind := logits_behind(probabilities)) is not None:
        return ops.cast(behind, dtype)
    chances, limits = ops.cast(probabilities, dtype), np.finfo("float32")
    log_p = ops.log(ops.maximum(chances, float(limits.tiny)))
    return log_p - ops.log(ops.maximum(1 - chances, float(limits.eps) / 2)) if sigmoid else log_p

"""Temperature scaling as a layer."""

from typing import Any

import keras
import numpy as np
from keras import ops

from loras_keras.backend import Tensor
from loras_keras.ops.arguments import check_number, invalid
from loras_keras.ops.labels import unclipped_logits


@keras.saving.register_keras_serializable(package="loras_keras.layers")
class TemperatureScaling(keras.layers.Layer):
    """Divides logits by a temperature T (Guo et al., 2017), which never changes the argmax.

    Its results are float32 under mixed precision too. `lk.calibration.fit_temperature` finds T.

    Args:
        temperature: T. Above 1 it lowers the confidence, and below 1 it raises it.
        from_logits: If false, the layer takes probabilities p and returns `softmax(log p / T)`.
        axis: The class axis.
        sigmoid: Whether those probabilities are independent sigmoids, as a single one always is.
        bias: A number for each class or each sigmoid, which is added after the division. It can
            change the argmax.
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
        bias: Any = None,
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
        self.built = True
        self.bias = None if bias is None else np.array(bias, float)
        if self.bias is not None and (self.bias.ndim != 1 or not np.isfinite(self.bias).all()):
            raise invalid("bias", "a finite number for each class", bias)

    def call(self, inputs: Tensor) -> Tensor:
        if self.from_logits:
            return self._scaled(ops.cast(inputs, self.variable_dtype))
        sigmoid = self.sigmoid or inputs.shape[self.axis] == 1
        logits = self._scaled(unclipped_logits(inputs, self.variable_dtype, sigmoid))
        return (
            keras.activations.sigmoid(logits)
            if sigmoid
            else keras.activations.softmax(logits, self.axis)
        )

    def _scaled(self, logits: Tensor) -> Tensor:
        if self.bias is None:
            return logits / self.temperature
        shape = [1] * len(logits.shape)
        shape[self.axis] = -1
        bias = ops.convert_to_tensor(self.bias.reshape(shape), self.variable_dtype)
        return logits / self.temperature + bias

    def compute_output_spec(self, inputs: Any) -> Any:
        return keras.KerasTensor(inputs.shape, self.variable_dtype)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "temperature": self.temperature,
            "from_logits": self.from_logits,
            "axis": self.axis,
            "sigmoid": self.sigmoid,
            "bias": None if self.bias is None else self.bias.tolist(),
        }

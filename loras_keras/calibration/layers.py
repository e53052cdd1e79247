"""The layers that `calibrate` and `conformal` put behind a model's output."""

from typing import Any

import keras
from keras import ops

from loras_keras.backend import Tensor
from loras_keras.ops.labels import exists, unclipped_logits

_LOWEST = -1e4


class _ByClass(keras.layers.Layer):
    """A subclass maps logits with the `size` classes, or sigmoids, on their last axis."""

    def __init__(self, size: int, *, from_logits: bool, axis: int, sigmoid: bool, **kwargs: Any):
        super().__init__(**{"dtype": "float32", **kwargs})
        self.autocast = False
        self.supports_masking = True
        self.size, self.from_logits, self.axis, self.sigmoid = size, from_logits, axis, sigmoid
        self.built = True

    def call(self, inputs: Tensor) -> Tensor:
        logits = ops.cast(inputs, "float32")
        if not self.from_logits:
            logits = unclipped_logits(inputs, "float32", self.sigmoid)
        if len(inputs.shape) == 1:
            results = self._map(logits[:, None])
            return results[:, 0] if results.shape[1] == 1 else results
        return ops.moveaxis(self._map(ops.moveaxis(logits, self.axis, -1)), -1, self.axis)

    def _map(self, logits: Tensor) -> Tensor:
        raise NotImplementedError

    def _probabilities(self, logits: Tensor) -> Tensor:
        return ops.sigmoid(logits) if self.sigmoid else ops.softmax(logits)

    def _constant(self, name: str, *more: int) -> keras.Variable:
        return self.add_weight((self.size, *more), "zeros", trainable=False, name=name)

    def get_config(self) -> dict[str, Any]:
        own = {key: getattr(self, key) for key in ("size", "from_logits", "axis", "sigmoid")}
        return {**super().get_config(), **own}


@keras.saving.register_keras_serializable(package="loras_keras")
class VectorScaling(_ByClass):
    """Applies `scale` and `bias` to each class's log-probability, or to each sigmoid's logit."""

    def __init__(self, size: int, **kwargs: Any) -> None:
        super().__init__(size, **kwargs)
        self.scale, self.bias = self._constant("scale"), self._constant("bias")

    def _map(self, logits: Tensor) -> Tensor:
        if self.sigmoid:
            return ops.sigmoid(ops.clip(logits, _LOWEST, -_LOWEST) * self.scale + self.bias)
        return ops.softmax(ops.log_softmax(logits) * self.scale + self.bias)


@keras.saving.register_keras_serializable(package="loras_keras")
class IsotonicCalibration(_ByClass):
    """Interpolates each class's probability between its `knots` points, from `xs` to `ys`."""

    def __init__(self, size: int, knots: int, **kwargs: Any) -> None:
        super().__init__(size, **kwargs)
        self.knots = knots
        self.xs, self.ys = self._constant("xs", knots), self._constant("ys", knots)

    def _map(self, logits: Tensor) -> Tensor:
        chances = self._probabilities(logits)
        xs, ys = map(ops.convert_to_tensor, (self.xs, self.ys))
        widths, past = xs[:, 1:] - xs[:, :-1], chances[..., None] - xs[:, :-1]
        # The share of each segment that lies below the probability. Some have no width.
        shares = ops.clip(past / ops.where(widths > 0, widths, 1), 0, 1)
        shares = ops.where(past >= widths, 1, shares)
        mapped = ys[:, 0] + ops.sum(shares * (ys[:, 1:] - ys[:, :-1]), axis=-1)
        mapped = ops.where(ops.isnan(chances), chances, ops.clip(mapped, 0, 1))
        if self.sigmoid:
            return mapped
        mapped = ops.where(exists(logits), mapped, 0)
        mapped = ops.where(ops.sum(mapped, axis=-1, keepdims=True) <= 0, chances, mapped)
        return mapped / ops.sum(mapped, axis=-1, keepdims=True)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "knots": self.knots}


@keras.saving.register_keras_serializable(package="loras_keras")
class PredictionSets(_ByClass):
    """Marks with 1 each class whose log-probability reaches its entry of `limits`.

    With `both`, one sigmoid gives a mark for each of its two classes.
    """

    def __init__(self, size: int, both: bool, **kwargs: Any) -> None:
        super().__init__(size, **kwargs)
        self.both = both
        self.limits = self._constant("limits")

    def _map(self, logits: Tensor) -> Tensor:
        if not self.sigmoid:
            log_p = ops.log_softmax(logits)
        else:
            log_p = -ops.softplus(ops.concatenate([logits, -logits], -1) if self.both else -logits)
        return ops.cast(ops.logical_not(log_p < self.limits), "int32")

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "both": self.both}

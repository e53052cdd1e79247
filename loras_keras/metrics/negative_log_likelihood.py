"""The negative log-likelihood as a streaming metric."""

from typing import Any

import keras
from keras import ops

from loras_keras.backend import Tensor
from loras_keras.metrics.summing_metric import SummingMetric, weighted
from loras_keras.ops.crossentropy import summarise


@keras.saving.register_keras_serializable(package="loras_keras.metrics")
class NegativeLogLikelihood(SummingMetric):
    """The weighted mean of `−log p[y]`, logged as `nll`.

    Unlike a smoothed loss it does not move with α, so it compares methods and can drive
    `EarlyStopping`. It takes the labels and masks that the losses take.

    Args:
        from_logits: Whether `y_pred` holds logits.
        ignore_class: A label, such as -1 or 255, whose rows do not count. By default, that of the
            loss that the model is compiled with.
        axis: The class axis of `y_pred`. By default that of the loss, or else the last.
        multi_label: Whether each of several outputs is a sigmoid that counts as a row of its own.
        name: The name under which the metric is logged.
        dtype: The type of the metric. It computes in float32 unless this is `"float64"`.

    Example:

    >>> metric = lk.metrics.NegativeLogLikelihood()
    >>> round(float(metric([0, 1], [[0.5, 0.5], [0.75, 0.25]])), 3)
    1.04
    """

    def __init__(
        self,
        from_logits: bool = False,
        ignore_class: int | None = None,
        axis: int = -1,
        *,
        multi_label: bool = False,
        name: str = "nll",
        dtype: Any = None,
    ) -> None:
        super().__init__(1, from_logits, ignore_class, axis, name, dtype, multi_label)

    def _batch_sums(self, labels: Tensor, logits: Tensor, weights: Tensor) -> Tensor:
        return ops.sum(weighted(-summarise(labels, logits).label, weights))[None]

    def result(self) -> Tensor:
        return self._means()[0]

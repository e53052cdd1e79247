"""The expected calibration error as a streaming metric."""

from typing import Any

import keras
import numpy as np
from keras import ops

from loras_keras.backend import Tensor
from loras_keras.metrics.summing_metric import SummingMetric, weighted
from loras_keras.ops.arguments import check_integer
from loras_keras.ops.crossentropy import summarise
from loras_keras.ops.labels import is_dense

_LANES = 4096


@keras.saving.register_keras_serializable(package="loras_keras.metrics")
class ExpectedCalibrationError(SummingMetric):
    """The mean gap between confidence and accuracy (Guo et al., 2017), logged as `ece`.

    `ECE = Σ (n_b / N) |accuracy_b − confidence_b|` over bins `b` of equal width, for all the rows
    since the last reset. It takes the labels and masks that the losses take. With a soft label, a
    prediction is as right as that label's share on it. One sigmoid output p counts as two classes,
    so its confidence is the larger of p and 1 − p.

    Args:
        from_logits: Whether `y_pred` holds logits.
        ignore_class: A label, such as -1 or 255, whose rows do not count. By default, that of the
            loss that the model is compiled with.
        axis: The class axis of `y_pred`. By default that of the loss, or else the last.
        bins: The number of bins.
        multi_label: Whether each of several outputs is a sigmoid that counts as a row of its own.
        name: The name under which the metric is logged.
        dtype: The type of the metric. It computes in float32 unless this is `"float64"`.

    Example:

    >>> metric = lk.metrics.ExpectedCalibrationError()
    >>> round(float(metric([0, 1], [[0.95, 0.05], [1.0, 0.0]])), 3)
    0.475
    """

    def __init__(
        self,
        from_logits: bool = False,
        ignore_class: int | None = None,
        axis: int = -1,
        bins: int = 15,
        *,
        multi_label: bool = False,
        name: str = "ece",
        dtype: Any = None,
    ) -> None:
        bins = check_integer("bins", bins, minimum=1)
        super().__init__(bins, from_logits, ignore_class, axis, name, dtype, multi_label)
        self.bins = bins

    def _batch_sums(self, labels: Tensor, logits: Tensor, weights: Tensor) -> Tensor:
        best = ops.cast(ops.argmax(logits, axis=-1), "int32")
        confidences = ops.exp(summarise(best, logits).label)
        if is_dense(labels, logits):
            correct = ops.take_along_axis(labels, best[..., None], axis=-1)[..., 0]
        else:
            correct = ops.cast(ops.equal(labels, best), logits.dtype)
        gaps = ops.reshape(weighted(correct - confidences, weights), [-1])
        # A bin includes its upper edge, also after the rounding in the softmax.
        slack = 8 * float(np.finfo(self._maths_dtype).eps)
        places = ops.ceil(ops.nan_to_num(confidences - slack) * self.bins) - 1
        places = ops.reshape(ops.cast(ops.clip(places, 0, self.bins - 1), "int32"), [-1])
        # A segment sum adds row after row, which drifts in a large batch. Short lanes do not.
        lanes = ops.arange(ops.shape(gaps)[0], dtype="int32") % _LANES
        sums = ops.segment_sum(gaps, places * _LANES + lanes, self.bins * _LANES)
        return ops.cast(ops.sum(ops.reshape(sums, (self.bins, _LANES)), axis=-1), gaps.dtype)

    def result(self) -> Tensor:
        return ops.sum(ops.abs(self._means()))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "bins": self.bins}

"""The accuracy that a comparison's callbacks watch."""

from typing import Any

import keras
from keras import ops

from loras_keras.backend import Tensor
from loras_keras.metrics.summing_metric import SummingMetric, weighted
from loras_keras.ops.labels import is_dense


@keras.saving.register_keras_serializable(package="loras_keras")
class Accuracy(SummingMetric):
    """Reads rows as the losses do, where Keras's would misread one logit or ignored labels."""

    _is_higher_better = True

    def __init__(
        self,
        from_logits: bool,
        ignore_class: int | None,
        axis: int,
        multi_label: bool = False,
        name: str = "accuracy",
        dtype: Any = None,
    ) -> None:
        super().__init__(1, from_logits, ignore_class, axis, name, dtype, multi_label)

    def _batch_sums(self, labels: Tensor, logits: Tensor, weights: Tensor) -> Tensor:
        classes = ops.argmax(labels, axis=-1) if is_dense(labels, logits) else labels
        correct = ops.cast(ops.equal(classes, ops.argmax(logits, axis=-1)), weights.dtype)
        return ops.sum(weighted(correct, weights))[None]

    def result(self) -> Tensor:
        return self._means()[0]

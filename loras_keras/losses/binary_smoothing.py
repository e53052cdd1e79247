"""Label smoothing for sigmoid outputs, as a loss."""

from typing import Any

import keras
from keras import ops

from loras_keras import backend
from loras_keras.backend import Tensor, private_api
from loras_keras.losses.rows import Rows
from loras_keras.losses.smoothing_loss import ClassWeight, SmoothingLoss


@keras.saving.register_keras_serializable(package="loras_keras.losses")
class BinarySmoothing(SmoothingLoss):
    """Binary cross-entropy against smoothed labels, for one sigmoid output or several.

    `loss = −t log p − (1−t) log(1−p)`, where `t = (1−α) y + α/2`

    It equals `keras.losses.BinaryCrossentropy(label_smoothing=alpha)`, and `AlphaSchedule` can
    anneal it. A row's loss is the mean over its outputs.

    Args:
        alpha: The share of the target that is noise, in [0, 1).
        from_logits: Whether `y_pred` holds logits.
        ignore_class: A label, such as -1, that marks an output whose label is unknown. A row's
            mean is over its other outputs.
        axis: The axis of the outputs in `y_pred`.
        class_weight: The weights of the labels 0 and 1, which apply to each output apart.
        reduction, name, dtype: As in `UniformSmoothing`.

    Example:

    >>> loss = lk.losses.BinarySmoothing(alpha=0.1)
    >>> round(float(loss([[1, 0, 1]], [[0.9, 0.2, 0.6]])), 3)
    0.346
    """

    multi_label = True

    def __init__(
        self,
        alpha: float = 0.1,
        *,
        from_logits: bool = False,
        ignore_class: int | None = None,
        axis: int = -1,
        class_weight: ClassWeight = None,
        reduction: str | None = "sum_over_batch_size",
        name: str | None = "binary_smoothing",
        dtype: Any = None,
    ) -> None:
        super().__init__(
            alpha,
            from_logits=from_logits,
            ignore_class=ignore_class,
            axis=axis,
            class_weight=class_weight,
            reduction=reduction,
            name=name,
            dtype=dtype,
        )

    @backend.without_autograph
    def call(self, y_true: Any, y_pred: Any) -> Tensor:
        losses = super().call(y_true, y_pred)
        if (counted := private_api.get_keras_mask(losses)) is None:
            return ops.mean(losses, axis=-1)
        counts = ops.sum(ops.cast(counted, losses.dtype), axis=-1)
        means = ops.sum(losses, axis=-1) / ops.maximum(counts, 1)
        private_api.set_keras_mask(means, counts > 0)
        return means

    def row_losses(self, rows: Rows) -> Tensor:
        """Each output comes as a row of the two classes."""
        z = rows.logits[..., 1] - rows.logits[..., 0]
        target = (1 - rows.alpha) * rows.labels[..., 1] + rows.alpha / 2
        return target * ops.softplus(-z) + (1 - target) * ops.softplus(z)

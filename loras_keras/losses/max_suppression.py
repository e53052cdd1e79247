"""Max suppression as a loss."""

from typing import Any

import keras

from loras_keras.backend import Tensor
from loras_keras.losses.rows import Rows
from loras_keras.losses.smoothing_loss import ClassWeight, SmoothingLoss
from loras_keras.ops.rivals import max_suppression_loss


@keras.saving.register_keras_serializable(package="loras_keras.losses")
class MaxSuppression(SmoothingLoss):
    """Cross-entropy with a penalty on the highest logit (MaxSup).

    `loss = −log p[y] + α (max z − mean z)`

    Uniform smoothing is the same with `z[y]` for `max z`, so the two differ only on rows that the
    model gets wrong. Source: "MaxSup: Overcoming Representation Collapse in Label Smoothing".

    Args:
        alpha: The weight of the penalty, in [0, 1).
        from_logits, ignore_class, axis, class_weight, reduction, name, dtype: As in
            `UniformSmoothing`.

    Example:

    >>> loss = lk.losses.MaxSuppression(alpha=0.1)
    >>> round(float(loss([1], [[0.7, 0.2, 0.1]])), 3)
    1.716
    """

    def __init__(
        self,
        alpha: float = 0.1,
        *,
        from_logits: bool = False,
        ignore_class: int | None = None,
        axis: int = -1,
        class_weight: ClassWeight = None,
        reduction: str | None = "sum_over_batch_size",
        name: str | None = "max_suppression",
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

    def row_losses(self, rows: Rows) -> Tensor:
        return max_suppression_loss(rows.labels, rows.logits, rows.alpha, rows.candidate_ids)

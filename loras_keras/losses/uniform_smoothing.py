"""Uniform label smoothing as a loss."""

import functools
from typing import Any

import keras

from loras_keras.backend import Tensor
from loras_keras.losses.rows import Rows
from loras_keras.losses.smoothing_loss import ClassWeight, SmoothingLoss
from loras_keras.ops.arguments import check_spread
from loras_keras.ops.uniform import uniform_loss


@keras.saving.register_keras_serializable(package="loras_keras.losses")
class UniformSmoothing(SmoothingLoss):
    """Cross-entropy against a label mixed with uniform noise (Szegedy et al., 2016).

    `loss = −(1−α) log p[y] − α Σ n[j] log p[j]`

    Labels are integers, with or without a trailing axis of 1, or one-hot, or soft.

    Args:
        alpha: The share of the target that is noise, in [0, 1).
        spread: `"all"` gives each class α/K, as Keras does. `"others"` gives each wrong class
            α/(K−1).
        from_logits: Whether `y_pred` holds logits. A class whose logit is −inf does not exist for
            that row.
        ignore_class: A label, such as -1 or 255, whose rows do not count.
        axis: The class axis of `y_pred`.
        class_weight: A weight for each class, or a dict from class to weight (others get 1). It
            weighs a row by its label before smoothing.
        reduction: As in `keras.losses.Loss`.
        name: The name of the loss.
        dtype: The type of the result.

    Example:

    >>> loss = lk.losses.UniformSmoothing(alpha=0.1)
    >>> round(float(loss([0], [[0.7, 0.2, 0.1]])), 3)
    0.463
    """

    supports = ("candidates", "vocabulary")

    def __init__(
        self,
        alpha: float = 0.1,
        *,
        spread: str = "all",
        from_logits: bool = False,
        ignore_class: int | None = None,
        axis: int = -1,
        class_weight: ClassWeight = None,
        reduction: str | None = "sum_over_batch_size",
        name: str | None = "uniform_smoothing",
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
        self.spread = check_spread(spread)

    def row_losses(self, rows: Rows) -> Tensor:
        candidates = rows.candidates
        size = candidates.num_classes if candidates and candidates.support == "vocabulary" else None
        return uniform_loss(
            rows.labels, rows.logits, rows.alpha, self.spread, rows.candidate_ids, size
        )

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "spread": self.spread}


no_smoothing = functools.partial(UniformSmoothing, 0.0)

"""Structural label smoothing as a loss."""

from typing import Any, Self

import keras

from loras_keras.backend import Tensor
from loras_keras.losses.rows import Rows
from loras_keras.losses.smoothing_loss import ClassWeight, SmoothingLoss
from loras_keras.ops.structural import check_alphas, row_alphas
from loras_keras.ops.uniform import uniform_loss


@keras.saving.register_keras_serializable(package="loras_keras.losses")
class StructuralSmoothing(SmoothingLoss):
    """Smoothing with an α for each cluster of the data (Li, Dasarathy and Berisha, 2020).

    `loss = −(1−α_c) log p[y] − α_c/(K−1) Σ log p[j]`, over the wrong classes j

    `y_true` comes from `StructuralSmoother.targets`, for validation rows too: the one-hot or soft
    label, and then −1 − c for the row's cluster c. Plain labels are refused.

    The loss's `alpha` is the plain mean of `alphas`. Setting it, as `AlphaSchedule` does, scales
    every cluster's α by the same factor.

    Args:
        alphas: An α in [0, 1) for each cluster: `StructuralSmoother.alphas_`.
        from_logits, ignore_class, axis, class_weight, reduction, name, dtype: As in
            `UniformSmoothing`.

    Example:

    >>> loss = lk.losses.StructuralSmoothing([0.0, 0.1])
    >>> round(float(loss([[1, 0, 0, -2]], [[0.7, 0.2, 0.1]])), 3)  # class 0, in cluster 1
    0.517
    """

    def __init__(
        self,
        alphas: Any,
        *,
        from_logits: bool = False,
        ignore_class: int | None = None,
        axis: int = -1,
        class_weight: ClassWeight = None,
        reduction: str | None = "sum_over_batch_size",
        name: str | None = "structural_smoothing",
        dtype: Any = None,
    ) -> None:
        self.alphas = check_alphas(alphas)
        self._num_clusters = len(self.alphas)
        super().__init__(
            float(self.alphas.mean()),
            from_logits=from_logits,
            ignore_class=ignore_class,
            axis=axis,
            class_weight=class_weight,
            reduction=reduction,
            name=name,
            dtype=dtype,
        )

    def row_losses(self, rows: Rows) -> Tensor:
        return uniform_loss(rows.labels, rows.logits, rows.alpha, "others")

    def _rows(self, labels: Tensor, logits: Tensor, clusters: Tensor | None) -> Rows:
        (mean,) = self._read_variables(logits)
        return Rows(labels, logits, row_alphas(self.alphas, mean, clusters, self._maths_dtype))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "alphas": self.alphas.tolist()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = dict(config)
        alpha = config.pop("alpha")
        initial = config.pop("initial_alpha", alpha)
        loss = cls(**config)
        loss.alpha = initial
        loss._move_alpha(alpha)
        return loss

"""Label smoothing towards a fixed prior, as a loss."""

from typing import Any

import keras
import numpy as np
from keras import ops

from loras_keras.backend import Tensor
from loras_keras.losses.rows import Rows
from loras_keras.losses.smoothing_loss import ClassWeight, SmoothingLoss
from loras_keras.ops.arguments import by_class
from loras_keras.ops.rivals import prior_loss


@keras.saving.register_keras_serializable(package="loras_keras.losses")
class PriorSmoothing(SmoothingLoss):
    """Label smoothing with fixed noise, such as the classes' frequencies (Szegedy et al., 2016).

    `loss = −(1−α) log p[y] − α Σ n[j] log p[j]`, where n is `prior` divided by its sum.

    Args:
        prior: A probability or a count for each class: a list, or a dict or a Series by class id.
        alpha: The share of the target that is noise, in [0, 1).
        from_logits, ignore_class, axis, class_weight, reduction, name, dtype: As in
            `UniformSmoothing`.

    Example:

    >>> loss = lk.losses.PriorSmoothing(np.bincount([0, 0, 1, 2]), alpha=0.1)
    >>> round(float(loss([0], [[0.7, 0.2, 0.1]])), 3)
    0.437
    """

    def __init__(
        self,
        prior: Any,
        alpha: float = 0.1,
        *,
        from_logits: bool = False,
        ignore_class: int | None = None,
        axis: int = -1,
        class_weight: ClassWeight = None,
        reduction: str | None = "sum_over_batch_size",
        name: str | None = "prior_smoothing",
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
        self.prior = _check_prior(prior)
        self.num_classes = len(self.prior)

    def row_losses(self, rows: Rows) -> Tensor:
        prior = ops.convert_to_tensor(self.prior / self.prior.sum(), self._maths_dtype)
        return prior_loss(rows.labels, rows.logits, prior, rows.alpha, rows.candidate_ids)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "prior": self.prior.tolist()}


def _check_prior(values: Any) -> np.ndarray:
    if hasattr(values, "items"):
        counts = by_class("prior", values)
        values = [counts.get(k, 0.0) for k in range(max(counts, default=0) + 1)]
    prior = np.array(ops.convert_to_numpy(values) if ops.is_tensor(values) else values)
    if prior.ndim != 1 or len(prior) < 2 or prior.dtype.kind not in "fiu":
        raise ValueError(
            "Expected `prior` to be a list with a number for each of 2 or more classes. "
            f"Received: a {type(values).__name__} of shape {prior.shape} and type {prior.dtype}"
        )
    if not (np.isfinite(prior).all() and prior.min() >= 0 and prior.max() > 0):
        raise ValueError(
            "Expected `prior` to hold probabilities or counts, not all 0. "
            f"Received: values from {prior.min():g} to {prior.max():g}"
        )
    return prior.astype(np.float64)

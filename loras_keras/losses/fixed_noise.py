"""The losses that learn nothing: their noise is uniform, a prior, or set for each cluster."""

import functools
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from loras_keras import backend
from loras_keras.backend import Tensor, private_api
from loras_keras.losses.smoothing_loss import ClassWeight, LossInputs, SmoothingLoss
from loras_keras.ops.arguments import by_class, check_alphas, check_spread
from loras_keras.ops.crossentropy import max_suppression_loss, prior_loss, row_alphas, uniform_loss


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

    def row_losses(self, rows: LossInputs) -> Tensor:
        candidates = rows.candidates
        size = candidates.num_classes if candidates and candidates.support == "vocabulary" else None
        return uniform_loss(
            rows.labels, rows.logits, rows.alpha, self.spread, rows.candidate_ids, size
        )

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "spread": self.spread}


no_smoothing = functools.partial(UniformSmoothing, 0.0)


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

    def row_losses(self, rows: LossInputs) -> Tensor:
        """Each output comes as a row of the two classes."""
        z = rows.logits[..., 1] - rows.logits[..., 0]
        target = (1 - rows.alpha) * rows.labels[..., 1] + rows.alpha / 2
        return target * ops.softplus(-z) + (1 - target) * ops.softplus(z)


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

    def row_losses(self, rows: LossInputs) -> Tensor:
        prior = ops.convert_to_tensor(self.prior / self.prior.sum(), self._maths_dtype)
        return prior_loss(rows.labels, rows.logits, prior, rows.alpha, rows.candidate_ids)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "prior": self.prior.tolist()}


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

    def row_losses(self, rows: LossInputs) -> Tensor:
        return max_suppression_loss(rows.labels, rows.logits, rows.alpha, rows.candidate_ids)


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

    def row_losses(self, rows: LossInputs) -> Tensor:
        return uniform_loss(rows.labels, rows.logits, rows.alpha, "others")

    def _rows(self, labels: Tensor, logits: Tensor, clusters: Tensor | None) -> LossInputs:
        (mean,) = self._read_variables(logits)
        return LossInputs(
            labels, logits, row_alphas(self.alphas, mean, clusters, self._maths_dtype)
        )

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

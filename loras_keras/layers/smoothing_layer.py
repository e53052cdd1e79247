"""What the smoothing layers share: reading labels, and mixing them with noise."""

from typing import Any

import keras
from keras import ops

from loras_keras import backend
from loras_keras.backend import Tensor
from loras_keras.ops.arguments import check_integer, check_number
from loras_keras.ops.embeddings import ShowsNoise
from loras_keras.ops.labels import Labels, check_labels, nan_where


class SmoothingLayer(keras.layers.Layer):
    """Turns labels into (1−α) y + α n, where a subclass gives n.

    The targets are float32 under mixed precision too, since α/K vanishes in half precision.
    """

    def __init__(self, num_classes: int, alpha: float, ignore_class: int | None, **kwargs: Any):
        super().__init__(**kwargs)
        self.autocast = False
        self.supports_masking = True
        self.num_classes = check_integer("num_classes", num_classes, minimum=2)
        self.alpha = alpha
        self.ignore_class = (
            None if ignore_class is None else check_integer("ignore_class", ignore_class)
        )

    @property
    def alpha(self) -> float:
        return self._alpha

    @alpha.setter
    def alpha(self, value: float) -> None:
        self._alpha = check_number("alpha", value, below=1)

    def call(self, labels: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        checked, one_hot, dense = self._read(labels, mask)
        return self._mix(checked, one_hot, self._noise(checked, one_hot, dense, training))

    def _read(self, labels: Tensor, mask: Tensor | None) -> tuple[Labels, Tensor, bool]:
        """Returns the checked labels, their dense form, and whether they came in it."""
        shape = tuple(labels.shape)
        is_float = keras.backend.is_float_dtype(labels.dtype)
        dense = is_float and len(shape) > 1 and shape[-1] == self.num_classes
        if len(shape) > 1 and shape[-1] == 1:
            labels = ops.squeeze(labels, -1)
            if mask is not None and len(mask.shape) == len(shape):
                mask = ops.squeeze(mask, -1)
        elif is_float and len(shape) > 1 and not dense:
            raise ValueError(
                f"Expected integer labels, or floats with {self.num_classes} classes on the last "
                f"axis. Received: floats with labels.shape={shape}"
            )
        labels = ops.cast(labels, self.variable_dtype)
        checked = check_labels(labels, dense, self.num_classes, self.ignore_class, mask)
        one_hot = checked.values
        if not dense:
            one_hot = ops.one_hot(checked.values, self.num_classes, dtype=self.variable_dtype)
        return checked, one_hot, dense

    def _mix(self, checked: Labels, one_hot: Tensor, noise: Tensor, alpha: Tensor = None) -> Tensor:
        alpha = self.alpha if alpha is None else alpha
        targets = nan_where(checked.bad[..., None], (1 - alpha) * one_hot + alpha * noise)
        return (
            targets
            if checked.counted is None
            else ops.where(checked.counted[..., None], targets, 0)
        )

    def _noise(self, labels: Labels, one_hot: Tensor, dense: bool, training: bool) -> Tensor:
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "num_classes": self.num_classes,
            "alpha": self.alpha,
            "ignore_class": self.ignore_class,
        }


class LearningLayer(SmoothingLayer, ShowsNoise):
    """A smoothing layer that owns an L, which starts as all ones."""

    def __init__(
        self,
        num_classes: int,
        alpha: float,
        rank: int,
        seed: int | None,
        ignore_class: int | None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_classes, alpha, ignore_class, **kwargs)
        self.rank = check_integer("rank", rank, minimum=1)
        self.seed = None if seed is None else check_integer("seed", seed)
        self.label_embeddings = self.add_weight(
            shape=(self.num_classes, self.rank),
            initializer="ones",
            autocast=False,
            name="label_embeddings",
        )
        self.built = True

    @backend.without_autograph
    def noise(self, labels: Any, training: bool = False) -> Tensor:
        """Computes the noise distribution n that the layer has learned for each label.

        Args:
            labels: Integer class ids, of any shape.
            training: Whether to draw one dropout mask, as a step of LoRAS does. By default the
                result is the mean over the masks.

        Returns:
            A tensor with one more axis than `labels`, which holds a probability for each class.

        Example:

        >>> keras.ops.convert_to_numpy(lk.layers.LoRAS(4, dropout=0).noise([2])).tolist()
        [[0.25, 0.25, 0.25, 0.25]]
        """
        labels = ops.cast(ops.convert_to_tensor(labels), self.variable_dtype)
        checked = check_labels(labels, False, self.num_classes, None, None)
        one_hot = ops.one_hot(checked.values, self.num_classes, dtype=self.variable_dtype)
        return nan_where(checked.bad[..., None], self._noise_alone(checked, one_hot, training))

    def _noise_alone(self, labels: Labels, one_hot: Tensor, training: bool) -> Tensor:
        """Returns n for integer labels, and adds nothing to `losses`."""
        raise NotImplementedError

    def _add_mean(self, values: Tensor, labels: Labels) -> None:
        counted = ops.ones_like(values) if labels.counted is None else labels.counted
        counted = ops.cast(counted, values.dtype)
        self.add_loss(ops.divide_no_nan(ops.sum(values * counted), ops.sum(counted)))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "rank": self.rank, "seed": self.seed}

"""Uniform label smoothing as a layer."""

from typing import Any

import keras

from loras_keras.backend import Tensor
from loras_keras.layers.smoothing_layer import SmoothingLayer
from loras_keras.ops.arguments import check_spread
from loras_keras.ops.crossentropy import uniform_noise
from loras_keras.ops.labels import Labels


@keras.saving.register_keras_serializable(package="loras_keras.layers")
class UniformSmoothing(SmoothingLayer):
    """Turns labels into the soft targets `(1−α) y + α n`, with uniform n (Szegedy et al., 2016).

    Integer labels are class ids, with or without a trailing axis of 1. Float labels with
    `num_classes` entries on their last axis are one-hot or soft.

    Args:
        num_classes: The number of classes, K.
        alpha: The share of the target that is noise, in [0, 1).
        spread: `"all"` gives each class α/K. `"others"` gives each wrong class α/(K−1).
        ignore_class: A label whose target is all zeros, as that of a masked label is.
        **kwargs: The arguments of every Keras layer, such as `name` and `dtype`.

    Returns:
        When called, the soft targets, with the `num_classes` classes on the last axis.

    Example:

    >>> smooth = lk.layers.UniformSmoothing(4, alpha=0.2)
    >>> keras.ops.convert_to_numpy(smooth(np.array([2]))).round(2)
    array([[0.05, 0.05, 0.85, 0.05]], dtype=float32)
    """

    def __init__(
        self,
        num_classes: int,
        alpha: float = 0.1,
        *,
        spread: str = "all",
        ignore_class: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_classes, alpha, ignore_class, **kwargs)
        self.spread = check_spread(spread)
        self.built = True

    def _noise(self, labels: Labels, one_hot: Tensor, dense: bool, training: bool) -> Tensor:
        return uniform_noise(one_hot, self.spread)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "spread": self.spread}

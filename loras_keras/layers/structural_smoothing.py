"""Structural label smoothing as a layer."""

from typing import Any, Self

import keras
from keras import ops

from loras_keras.backend import Tensor
from loras_keras.layers.smoothing_layer import SmoothingLayer
from loras_keras.ops.arguments import check_alphas
from loras_keras.ops.crossentropy import row_alphas, uniform_noise
from loras_keras.ops.labels import with_clusters


@keras.saving.register_keras_serializable(package="loras_keras.layers")
class StructuralSmoothing(SmoothingLayer):
    """Turns labels and cluster ids into soft targets (Li, Dasarathy and Berisha, 2020).

    `layer(labels, clusters)` gives 1 − α_c to the label and α_c/(K−1) to each other class. There
    is a cluster id for each label, or one for each sequence or image. As in the loss, `alpha` is
    the plain mean of `alphas`, and setting it scales them all.

    Args:
        num_classes: The number of classes, K.
        alphas: An α in [0, 1) for each cluster: `StructuralSmoother.alphas_`.
        ignore_class: A label whose target is all zeros, as that of a masked label is.
        **kwargs: The arguments of every Keras layer, such as `name` and `dtype`.

    Returns:
        When called, the soft targets, with the `num_classes` classes on the last axis.

    Example:

    >>> smooth = lk.layers.StructuralSmoothing(3, [0.0, 0.2])
    >>> keras.ops.convert_to_numpy(smooth(np.array([2, 2]), np.array([0, 1]))).round(2)
    array([[0. , 0. , 1. ],
           [0.1, 0.1, 0.8]], dtype=float32)
    """

    def __init__(
        self, num_classes: int, alphas: Any, *, ignore_class: int | None = None, **kwargs: Any
    ) -> None:
        checked = check_alphas(alphas)
        super().__init__(num_classes, float(checked.mean()), ignore_class, **kwargs)
        self.alphas = checked
        self.built = True

    def call(  # type: ignore[override]
        self, labels: Tensor, clusters: Tensor, labels_mask: Tensor | None = None
    ) -> Tensor:
        checked, one_hot, _ = self._read(labels, labels_mask)
        rank, shape = len(one_hot.shape) - 1, tuple(clusters.shape)
        if shape[rank:] not in ((), (1,)) or any(
            None not in pair and pair[0] != pair[1]
            for pair in zip(shape[:rank], one_hot.shape, strict=False)
        ):
            raise ValueError(
                "Expected a cluster id for each label. Received: "
                f"labels.shape={tuple(labels.shape)}, clusters.shape={shape}"
            )
        ids = ops.cast(clusters, self.variable_dtype)
        ids = ops.squeeze(ids, -1) if len(shape) > rank else ids[..., *[None] * (rank - len(shape))]
        ids = ids + ops.zeros_like(checked.bad, self.variable_dtype)
        checked = with_clusters(checked, ids, len(self.alphas))
        alphas = row_alphas(self.alphas, self.alpha, checked.clusters, self.variable_dtype)
        return self._mix(checked, one_hot, uniform_noise(one_hot, "others"), alphas[..., None])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "alphas": self.alphas.tolist()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        layer = cls(**{key: value for key, value in config.items() if key != "alpha"})
        layer.alpha = config["alpha"]
        return layer

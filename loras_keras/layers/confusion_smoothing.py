"""Confusion smoothing as a layer."""

from typing import Any

import keras
from keras import ops

from loras_keras.backend import Tensor
from loras_keras.layers.smoothing_layer import LearningLayer
from loras_keras.ops.confusion import (
    START_DEVIATION,
    confusion_noise,
    confusion_scores,
    confusion_terms,
)
from loras_keras.ops.embeddings import guarded
from loras_keras.ops.labels import Labels, exists


@keras.saving.register_keras_serializable(package="loras_keras.layers")
class ConfusionSmoothing(LearningLayer):
    """Turns labels into soft targets that lean to the classes which the model confuses with them.

    ```
    n      = softmax(L[y] · Lᵀ) over the wrong classes
    target = (1−α) y + α n
    ```

    The targets are constants. Called as `layer(labels, logits)`, the layer adds the mean of
    `−Σ q[j] log n[j]` to its `losses`, where the constant q is the model's distribution over the
    wrong classes. That term trains L. `lk.losses.ConfusionSmoothing` describes the method.

    Args:
        num_classes: The number of classes, K.
        alpha: The share of the target that is noise, in [0, 1).
        rank: The number of columns of L.
        seed: Fixes the start of L.
        ignore_class: A label whose target is all zeros, as that of a masked label is.
        **kwargs: The arguments of every Keras layer, such as `name` and `dtype`.

    Returns:
        When called, the soft targets, with the `num_classes` classes on the last axis.

    Example:

    >>> smooth = lk.layers.ConfusionSmoothing(2, alpha=0.2)
    >>> keras.ops.convert_to_numpy(smooth(np.array([1]), np.array([[0.3, 1.5]]))).round(2)
    array([[0.2, 0.8]], dtype=float32)
    """

    def __init__(
        self,
        num_classes: int,
        alpha: float = 0.1,
        *,
        rank: int = 25,
        seed: int | None = None,
        ignore_class: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_classes, alpha, rank, seed, ignore_class, **kwargs)
        start = keras.initializers.RandomNormal(stddev=START_DEVIATION, seed=self.seed)
        self.label_embeddings.assign(start(self.label_embeddings.shape, self.variable_dtype))

    def call(  # type: ignore[override]
        self,
        labels: Tensor,
        logits: Tensor | None = None,
        mask: Tensor | None = None,
        labels_mask: Tensor | None = None,
        logits_mask: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        masks = mask, labels_mask, logits_mask
        mask = next((candidate for candidate in masks if candidate is not None), None)
        if logits is None:
            if training and self.trainable:
                raise ValueError(
                    "L learns from the model's logits: call `layer(labels, logits)` in training, "
                    "or set `trainable=False`."
                )
            return super().call(labels, mask)
        checked, one_hot, _ = self._read(labels, mask)
        shapes = tuple(one_hot.shape), tuple(logits.shape)
        if len(shapes[0]) != len(shapes[1]) or any(
            None not in pair and pair[0] != pair[1] for pair in zip(*shapes, strict=True)
        ):
            raise ValueError(f"Expected logits of shape {shapes[0]}. Received: shape {shapes[1]}")
        logits = ops.cast(logits, self.variable_dtype)
        if checked.counted is not None:
            logits = ops.where(checked.counted[..., None], logits, 0)
        wrong = ops.where(exists(logits), 1 - one_hot, 0)
        scores = confusion_scores(one_hot, guarded(self.label_embeddings))
        noise, embedding_loss = confusion_terms(scores, logits, wrong)
        self._add_mean(embedding_loss, checked)
        return self._mix(checked, one_hot, noise)

    def _noise(self, labels: Labels, one_hot: Tensor, dense: bool, training: bool) -> Tensor:
        embeddings = ops.convert_to_tensor(self.label_embeddings)
        return ops.stop_gradient(confusion_noise(one_hot, embeddings))

    def _noise_alone(self, labels: Labels, one_hot: Tensor, training: bool) -> Tensor:
        return self._noise(labels, one_hot, False, training)

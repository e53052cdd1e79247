"""Confusion smoothing as a loss."""

from typing import Any

import keras
from keras import ops

from loras_keras.backend import Tensor
from loras_keras.losses.learning_loss import LearningLoss
from loras_keras.losses.smoothing_loss import ClassWeight, LossInputs
from loras_keras.ops.confusion import START_DEVIATION, confusion_loss, confusion_noise


@keras.saving.register_keras_serializable(package="loras_keras.losses")
class ConfusionSmoothing(LearningLoss):
    """Label smoothing towards the classes that the model confuses with the label.

    ```
    n    = softmax(L[y] · Lᵀ) over the wrong classes
    loss = −(1−α) log p[y] − α Σ n[j] log p[j]
    ```

    The model trains against a constant n. L starts small and random, and trains on
    `−Σ q[j] log n[j]`, where the constant q is p over the wrong classes. That term gives L its
    gradient and is no part of the value. This is a low-rank form of Label Smoothing++
    (BMVC 2024), which learns the noise from the model's predictions as a K × (K − 1) matrix.

    For soft labels `y · L` takes the place of `L[y]`, and class j is wrong with the weight
    `1 − y[j]`. L learns as that of `LoRAS` does: alone on TensorFlow, or through `lk.attach`.

    Args:
        num_classes: The number of classes, K. `None` reads it from the model's output.
        alpha: The share of the target that is noise, in [0, 1).
        rank: The number of columns of L.
        seed: Fixes the start of L.
        optimizer: L's own optimizer, by name or as an instance to copy. Unused once attached.
        trainable: Whether L learns.
        from_logits, ignore_class, axis, class_weight, reduction, name, dtype: As in
            `UniformSmoothing`.

    Example:

    >>> model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, "softmax")])
    >>> loss = lk.losses.ConfusionSmoothing(3)
    >>> model.compile("adam", loss)
    >>> _ = model.fit(np.eye(4), np.array([0, 1, 2, 0]), verbose=0)
    >>> sorted(name for name, share in loss.nearest_labels("cat", names=["cat", "dog", "fox"]))
    ['dog', 'fox']
    """

    def __init__(
        self,
        num_classes: int | None = None,
        alpha: float = 0.1,
        *,
        rank: int = 25,
        seed: int | None = None,
        optimizer: Any = "adam",
        trainable: bool = True,
        from_logits: bool = False,
        ignore_class: int | None = None,
        axis: int = -1,
        class_weight: ClassWeight = None,
        reduction: str | None = "sum_over_batch_size",
        name: str | None = "confusion_smoothing",
        dtype: Any = None,
    ) -> None:
        super().__init__(
            num_classes,
            alpha,
            rank=rank,
            seed=seed,
            optimizer=optimizer,
            trainable=trainable,
            from_logits=from_logits,
            ignore_class=ignore_class,
            axis=axis,
            class_weight=class_weight,
            reduction=reduction,
            name=name,
            dtype=dtype,
        )

    def _initialise(self) -> None:
        start = keras.initializers.RandomNormal(stddev=START_DEVIATION, seed=self.seed)
        self.label_embeddings.assign(start(self.label_embeddings.shape, self._maths_dtype))

    def _noise(self, labels: Tensor, embeddings: Tensor, training: bool) -> Tensor:
        one_hot = ops.one_hot(labels, embeddings.shape[0], dtype=self._maths_dtype)
        return confusion_noise(one_hot, embeddings)

    def row_losses(self, rows: LossInputs) -> Tensor:
        return confusion_loss(
            rows.labels, rows.logits, rows.embeddings, rows.alpha, rows.candidate_ids
        )

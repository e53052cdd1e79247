"""Low-rank adaptive label smoothing as a layer."""

from typing import Any

import keras

from loras_keras.backend import Tensor
from loras_keras.layers.smoothing_layer import LearningLayer
from loras_keras.ops.arguments import check_number
from loras_keras.ops.embeddings import (
    QuietWhenLoaded,
    guarded,
    starting_embeddings,
    warn_of_hard_labels,
)
from loras_keras.ops.labels import Labels
from loras_keras.ops.loras import loras_noise, mean_noise


@keras.saving.register_keras_serializable(package="loras_keras.layers")
class LoRAS(QuietWhenLoaded, LearningLayer):
    """Turns labels into soft targets with learned, low-rank noise (Ghoshal et al., ICLR 2021).

    ```
    n      = softmax(L[y] · Lᵀ)
    target = (1−α) y + α n
    ```

    The layer owns L, and adds the mean of `η H(n)` to its `losses`. Those plus the cross-entropy
    against the targets are the LoRAS loss. L learns only if both are inside the training step.

    Integer labels are class ids, with or without a trailing axis of 1. Float labels with
    `num_classes` entries on their last axis are one-hot or soft.

    Args:
        num_classes: The number of classes, K.
        alpha: The share of the target that is noise, in [0, 1).
        rank: The number of columns of L.
        eta: The weight of the noise's entropy.
        dropout: The dropout rate on L in training, in [0, 1).
        seed: Fixes the dropout masks.
        initial_embeddings: A row for each class to start L from, as in `lk.losses.LoRAS`.
        ignore_class: A label whose target is all zeros, as that of a masked label is.
        **kwargs: The arguments of every Keras layer, such as `name` and `dtype`.

    Returns:
        When called, the soft targets, with the `num_classes` classes on the last axis.

    Example:

    >>> smooth = lk.layers.LoRAS(4, alpha=0.2)
    >>> keras.ops.convert_to_numpy(smooth(np.array([2]))).round(2)
    array([[0.05, 0.05, 0.85, 0.05]], dtype=float32)
    >>> round(float(smooth.losses[0]), 3)
    0.139
    """

    def __init__(
        self,
        num_classes: int,
        alpha: float = 0.1,
        *,
        rank: int = 25,
        eta: float = 0.1,
        dropout: float = 0.5,
        seed: int | None = None,
        initial_embeddings: Any = None,
        ignore_class: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_classes, alpha, rank, seed, ignore_class, **kwargs)
        self.eta = check_number("eta", eta)
        self.dropout = check_number("dropout", dropout, below=1)
        self.seed_generator = keras.random.SeedGenerator(self.seed)
        if initial_embeddings is not None:
            start = starting_embeddings(initial_embeddings, self.num_classes, self.rank)
            self.label_embeddings.assign(start)
        warn_of_hard_labels(self.label_embeddings, self.dropout, "`lk.layers.ConfusionSmoothing`")

    def _noise(self, labels: Labels, one_hot: Tensor, dense: bool, training: bool) -> Tensor:
        noise, entropy = loras_noise(labels.values, self._embeddings(training), dense)
        self._add_mean(self.eta * entropy, labels)
        return noise

    def _noise_alone(self, labels: Labels, one_hot: Tensor, training: bool) -> Tensor:
        if not training:
            return mean_noise(labels.values, self._embeddings(False), self.dropout)
        return loras_noise(labels.values, self._embeddings(True), dense=False)[0]

    def _embeddings(self, training: bool) -> Tensor:
        embeddings = guarded(self.label_embeddings)
        if training and self.dropout:
            return keras.random.dropout(embeddings, self.dropout, seed=self.seed_generator)
        return embeddings

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "eta": self.eta, "dropout": self.dropout}

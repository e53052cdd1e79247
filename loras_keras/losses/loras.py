"""Low-rank adaptive label smoothing as a loss."""

import random
from typing import Any

import keras
import numpy as np
from keras import ops

from loras_keras import backend
from loras_keras.backend import Tensor
from loras_keras.losses.learning_loss import LearningLoss
from loras_keras.losses.smoothing_loss import ClassWeight, LossInputs
from loras_keras.ops.arguments import check_number
from loras_keras.ops.embeddings import (
    QuietWhenLoaded,
    hard_label_notice,
    starting_embeddings,
    warn_of_hard_labels,
)
from loras_keras.ops.loras import dropped, loras_loss, loras_noise, mean_noise

_COUNTERS = 2**30


@keras.saving.register_keras_serializable(package="loras_keras.losses")
class LoRAS(QuietWhenLoaded, LearningLoss):
    """Label smoothing with learned, low-rank noise (Ghoshal et al., ICLR 2021).

    ```
    n    = softmax(L[y] · Lᵀ)
    loss = −(1−α) log p[y] − α Σ n[j] log p[j] + η H(n)
    ```

    L has a row for each class and starts as all ones, which is uniform smoothing. For soft labels
    `y · L` takes the place of `L[y]`. Dropout on L shapes the gradients only: the value is the
    one without it, so `evaluate` repeats exactly.

    On TensorFlow, L takes one step of its own optimizer in each backward pass, so `compile` and
    `fit` are all it takes. On any backend, `lk.attach` makes L a weight of the model instead.

    With a few hundred classes or fewer, dropout puts over 90% of n back on the true label. The
    loss then warns; `ConfusionSmoothing` has no such limit.

    Args:
        num_classes: The number of classes, K. `None` reads it from the model's output.
        alpha: The share of the target that is noise, in [0, 1).
        rank: The number of columns of L.
        eta: The weight of the noise's entropy, which pushes the noise towards few classes.
        dropout: The dropout rate on L, in [0, 1).
        seed: Fixes the dropout masks.
        optimizer: L's own optimizer, by name or as an instance to copy. Unused once attached.
        trainable: Whether L learns.
        initial_embeddings: A row for each class to start L from, such as word vectors of the
            class names. Their dot products are the logits of n, so their scale matters. Rows
            wider than `rank` are projected on their main directions.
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

    >>> model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1000, "softmax")])
    >>> loss = lk.losses.LoRAS(1000)
    >>> model.compile("adam", loss)
    >>> _ = model.fit(np.eye(4), np.array([0, 1, 2, 0]), verbose=0)
    >>> tuple(loss.noise([0, 2]).shape)
    (2, 1000)
    """

    supports = ("vocabulary", "candidates")

    def __init__(
        self,
        num_classes: int | None = None,
        alpha: float = 0.1,
        *,
        rank: int = 25,
        eta: float = 0.1,
        dropout: float = 0.5,
        seed: int | None = None,
        optimizer: Any = "adam",
        trainable: bool = True,
        initial_embeddings: Any = None,
        from_logits: bool = False,
        ignore_class: int | None = None,
        axis: int = -1,
        class_weight: ClassWeight = None,
        reduction: str | None = "sum_over_batch_size",
        name: str | None = "loras",
        dtype: Any = None,
    ) -> None:
        self.eta = check_number("eta", eta)
        self.dropout = check_number("dropout", dropout, below=1)
        self._start = initial_embeddings
        if num_classes is None and initial_embeddings is not None:
            num_classes = np.shape(initial_embeddings)[0]  # a config could not hold the start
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

    def row_losses(self, rows: LossInputs) -> Tensor:
        labels, logits, alpha, embeddings, undropped, candidates = rows
        support = candidates.support if candidates else "candidates"
        return loras_loss(
            labels, logits, embeddings, alpha, self.eta, rows.candidate_ids, support, undropped
        )

    def hard_label_notice(self, num_classes: int, alternative: str) -> str | None:
        return hard_label_notice(np.ones((num_classes, self.rank)), self.dropout, alternative)

    def _initialise(self) -> None:
        generator: Any = random if self.seed is None else random.Random(self.seed)
        self._state.counter.assign(generator.randrange(_COUNTERS))
        embeddings = self.label_embeddings
        if self._start is not None:
            embeddings.assign(starting_embeddings(self._start, *embeddings.shape))
            self._start = None
        better = "`UniformSmoothing` or `ConfusionSmoothing`, with `lk.callbacks.AlphaSchedule`"
        warn_of_hard_labels(embeddings, self.dropout, better, stacklevel=5)

    def _embeddings_at(self, step: Tensor | None) -> Tensor:
        embeddings = super()._embeddings_at(step)
        if step is None:
            return embeddings
        return dropped(embeddings, self.dropout, self.seed or 0, step)

    def _noise(self, labels: Tensor, embeddings: Tensor, training: bool) -> Tensor:
        if not training:
            return mean_noise(labels, embeddings, self.dropout)
        counter = ops.convert_to_tensor(self._state.counter)
        embeddings = dropped(embeddings, self.dropout, random.randrange(_COUNTERS), counter)
        return loras_noise(labels, embeddings, dense=False)[0]

    def _read_variables(
        self, logits: Tensor | None, embeddings: Tensor | None = None
    ) -> list[Tensor]:
        alpha, embeddings = super()._read_variables(logits, embeddings)
        if not self.dropout:
            return [alpha, embeddings]
        counter = ops.convert_to_tensor(self._state.counter)
        if not (self._state.attached or backend.ON_TENSORFLOW):
            # Nothing can count the steps here, so the batch itself varies the mask.
            mixed = ops.sum(ops.tanh(ops.stop_gradient(ops.max(logits, axis=-1)) / 16)) * 1e5
            counter = counter + ops.cast(ops.mod(ops.nan_to_num(mixed), 1e6), counter.dtype)
        return [alpha, dropped(embeddings, self.dropout, 0, counter), ops.stop_gradient(embeddings)]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "eta": self.eta, "dropout": self.dropout}

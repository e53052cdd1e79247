"""Low-rank adaptive label smoothing as a loss."""

import random
from typing import Any

import keras
from keras import ops

from loras_keras.losses.smoothing_loss import ClassWeight, SmoothingLoss
from loras_keras.losses.state import LossState
from loras_keras.ops import backend
from loras_keras.ops.arguments import check_integer, check_number
from loras_keras.ops.backend import Tensor
from loras_keras.ops.labels import check_labels, nan_where
from loras_keras.ops.loras import dropped, loras_loss, loras_noise

if backend.ON_TENSORFLOW:
    from loras_keras.losses.learner import Learner

_COUNTERS = 2**30


@keras.saving.register_keras_serializable(package="loras_keras.losses")
class LoRAS(SmoothingLoss):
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

    Args:
        num_classes: The number of classes, K.
        alpha: The share of the target that is noise, in [0, 1).
        rank: The number of columns of L.
        eta: The weight of the noise's entropy, which pushes the noise towards few classes.
        dropout: The dropout rate on L, in [0, 1).
        seed: Fixes the dropout masks.
        optimizer: L's own optimizer, by name or as an instance to copy. Unused once attached.
        trainable: Whether L learns.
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

    >>> model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, "softmax")])
    >>> loss = lk.losses.LoRAS(3)
    >>> model.compile("adam", loss)
    >>> _ = model.fit(np.eye(4), np.array([0, 1, 2, 0]), verbose=0)
    >>> tuple(loss.noise([0, 2]).shape)
    (2, 3)
    """

    num_classes: int

    def __init__(
        self,
        num_classes: int,
        alpha: float = 0.1,
        *,
        rank: int = 25,
        eta: float = 0.1,
        dropout: float = 0.5,
        seed: int | None = None,
        optimizer: Any = "adam",
        trainable: bool = True,
        from_logits: bool = False,
        ignore_class: int | None = None,
        axis: int = -1,
        class_weight: ClassWeight = None,
        reduction: str | None = "sum_over_batch_size",
        name: str | None = "loras",
        dtype: Any = None,
    ) -> None:
        self.num_classes = check_integer("num_classes", num_classes, minimum=2)
        self.rank = check_integer("rank", rank, minimum=1)
        self.eta = check_number("eta", eta)
        self.dropout = check_number("dropout", dropout, below=1)
        self.seed = None if seed is None else check_integer("seed", seed)
        super().__init__(
            alpha,
            from_logits=from_logits,
            ignore_class=ignore_class,
            axis=axis,
            class_weight=class_weight,
            reduction=reduction,
            name=name,
            dtype=dtype,
            embeddings_shape=(self.num_classes, self.rank),
        )
        if self.class_weight is not None:
            self._class_weights(self.num_classes)
        self.trainable = trainable
        self._parts.optimizer_config = keras.optimizers.serialize(keras.optimizers.get(optimizer))
        generator: Any = random if seed is None else random.Random(self.seed)
        self._parts.state.counter.assign(generator.randrange(_COUNTERS))
        self._parts.learner = Learner(self._parts) if backend.ON_TENSORFLOW else None

    @property
    def label_embeddings(self) -> keras.Variable:
        """L, of shape `(num_classes, rank)`."""
        return self._parts.state.embeddings

    @property
    def trainable(self) -> bool:
        """Whether L learns. As with a layer, compile the model again after changing it."""
        return self._parts.state.trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        self._parts.state.trainable = value

    def noise(self, labels: Any, training: bool = False) -> Tensor:
        """Returns n for each integer label, with shape `(len(labels), num_classes)`.

        With `training=True`, L has a fresh dropout mask.
        """
        labels = ops.cast(ops.convert_to_tensor(labels), self._maths_dtype)
        checked = check_labels(labels, False, self.num_classes, None, None)
        embeddings = ops.convert_to_tensor(self.label_embeddings)
        if training:
            counter = ops.convert_to_tensor(self._parts.state.counter)
            embeddings = dropped(embeddings, self.dropout, random.randrange(_COUNTERS), counter)
        noise, _ = loras_noise(checked.values, embeddings, dense=False)
        return nan_where(checked.bad[..., None], noise)

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Tensor:
        if self._parts.state.attached or not (backend.ON_TENSORFLOW or self.trainable):
            return super().__call__(y_true, y_pred, sample_weight)
        if not backend.ON_TENSORFLOW:
            raise ValueError(
                f"On {keras.backend.backend()}, L can only learn as a weight of the model. Write "
                "`model = lk.attach(model, loss)` before `model.compile(loss=loss)`, or pass "
                "`trainable=False`."
            )
        step = self._parts.learner.begin_step()
        losses = self._sample_losses(
            y_true, y_pred, lambda labels, logits: self._with_dropout(labels, *step.enter(logits))
        )
        return step.leave(self._reduce(losses, sample_weight))

    def _row_losses(self, labels: Tensor, logits: Tensor) -> Tensor:
        return self._with_dropout(labels, logits, ops.convert_to_tensor(self.label_embeddings))

    def _with_dropout(self, labels: Tensor, logits: Tensor, embeddings: Tensor) -> Tensor:
        """Returns the value without dropout, with the gradients that dropout gives."""
        state = self._parts.state
        alpha = self._current_alpha()
        plain = loras_loss(labels, logits, embeddings, alpha, self.eta)
        if not self.dropout:
            return plain
        plain = ops.stop_gradient(plain)
        counter = ops.convert_to_tensor(state.counter)
        if not (state.attached or backend.ON_TENSORFLOW):
            # Nothing can count the steps here, so the batch itself varies the mask.
            counter = counter + ops.cast(ops.mod(ops.sum(plain) * 1e4, 1e6), counter.dtype)
        embeddings = dropped(embeddings, self.dropout, 0, counter)
        noisy = loras_loss(labels, logits, embeddings, alpha, self.eta)
        return plain + ops.where(ops.isinf(noisy), 0, noisy - ops.stop_gradient(noisy))

    def save_own_variables(self, store: Any) -> None:
        self._parts.state.save_own_variables(store)
        if self._parts.learner and not self._parts.state.attached:
            self._parts.learner.save(store)

    def load_own_variables(self, store: Any) -> None:
        self._parts.state.load_own_variables(store)
        if self._parts.learner:
            self._parts.learner.load(store)

    def _use_state(self, state: LossState) -> None:
        state.trainable = self.trainable
        super()._use_state(state)
        self._parts.learner = Learner(self._parts) if backend.ON_TENSORFLOW else None

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "num_classes": self.num_classes,
            "rank": self.rank,
            "eta": self.eta,
            "dropout": self.dropout,
            "seed": self.seed,
            "optimizer": self._parts.optimizer_config,
            "trainable": self.trainable,
        }

"""What the losses that learn an L share: its optimizer, its two ways to learn, and saving."""

from typing import Any

import keras
from keras import ops

from loras_keras import backend
from loras_keras.backend import Tensor
from loras_keras.losses.smoothing_loss import SmoothingLoss
from loras_keras.losses.state import LossState
from loras_keras.ops.arguments import check_integer
from loras_keras.ops.embeddings import ShowsNoise
from loras_keras.ops.labels import check_labels, nan_where

if backend.ON_TENSORFLOW:
    from loras_keras.losses.learner import Learner


class LearningLoss(SmoothingLoss, ShowsNoise):
    """A subclass gives `_row_losses` and `_noise`, and the starting value of L."""

    num_classes: int

    def __init__(
        self,
        num_classes: int,
        alpha: float,
        *,
        rank: int,
        seed: int | None,
        optimizer: Any,
        trainable: bool,
        **arguments: Any,
    ) -> None:
        self.num_classes = check_integer("num_classes", num_classes, minimum=2)
        self.rank = check_integer("rank", rank, minimum=1)
        self.seed = None if seed is None else check_integer("seed", seed)
        super().__init__(alpha, embeddings_shape=(self.num_classes, self.rank), **arguments)
        if self.class_weight is not None:
            self._class_weights(self.num_classes)
        self.trainable = trainable
        self._parts.optimizer_config = keras.optimizers.serialize(keras.optimizers.get(optimizer))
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

        With `training=True`, L has a fresh dropout mask, if the method has dropout.
        """
        labels = ops.cast(ops.convert_to_tensor(labels), self._maths_dtype)
        checked = check_labels(labels, False, self.num_classes, None, None)
        embeddings = ops.convert_to_tensor(self.label_embeddings)
        return nan_where(checked.bad[..., None], self._noise(checked.values, embeddings, training))

    def _noise(self, labels: Tensor, embeddings: Tensor, training: bool) -> Tensor:
        raise NotImplementedError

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

        def row_losses(labels: Tensor, logits: Tensor) -> Tensor:
            logits, embeddings = step.enter(logits)
            return self._row_losses(labels, logits, *self._arguments(logits, embeddings))

        losses = self._sample_losses(y_true, y_pred, row_losses)
        return step.leave(self._reduce(losses, sample_weight))

    def _arguments(self, logits: Tensor | None, embeddings: Tensor | None = None) -> list[Tensor]:
        if embeddings is None:
            embeddings = ops.convert_to_tensor(self.label_embeddings)
        return [*super()._arguments(logits), embeddings]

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
            "seed": self.seed,
            "optimizer": self._parts.optimizer_config,
            "trainable": self.trainable,
        }

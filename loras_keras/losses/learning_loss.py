"""What the losses that learn an L share: its optimizer, its two ways to learn, and saving."""

from typing import Any

import keras
from keras import ops

from loras_keras import backend
from loras_keras.backend import Tensor
from loras_keras.losses.smoothing_loss import LossInputs, SmoothingLoss
from loras_keras.losses.state import LossState
from loras_keras.ops.arguments import check_integer
from loras_keras.ops.embeddings import ShowsNoise, guarded
from loras_keras.ops.labels import check_labels, nan_where

if backend.ON_TENSORFLOW:
    from loras_keras.losses.learner import Learner


class LearningLoss(SmoothingLoss, ShowsNoise):
    """A subclass overrides `row_losses` and `_noise`, and may give L its start in `_initialise`."""

    def __init__(
        self,
        num_classes: int | None,
        alpha: float = 0.1,
        *,
        rank: int = 25,
        seed: int | None = None,
        optimizer: Any = "adam",
        trainable: bool = True,
        **arguments: Any,
    ) -> None:
        if num_classes is not None:
            self.num_classes = check_integer("num_classes", num_classes, minimum=2)
        self.rank = check_integer("rank", rank, minimum=1)
        self.seed = None if seed is None else check_integer("seed", seed)
        shape = (self.num_classes, self.rank) if self.num_classes else ()
        super().__init__(alpha, embeddings_shape=shape, **arguments)
        self.trainable = trainable
        self._optimizer_config = keras.optimizers.serialize(keras.optimizers.get(optimizer))
        self._learner: Any = None
        if self.num_classes:
            if self.class_weight is not None:
                self._class_weights(self.num_classes)
            self._learner = Learner(self) if backend.ON_TENSORFLOW else None
            self._initialise()

    @property
    def label_embeddings(self) -> keras.Variable:
        """L, of shape `(num_classes, rank)`."""
        if self.num_classes is None:
            raise AttributeError("There is no L yet: call the loss once, or pass `num_classes`.")
        return self._state.embeddings

    @property
    def trainable(self) -> bool:
        """Whether L learns. As with a layer, compile the model again after changing it."""
        return self._state.trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        self._state.trainable = value

    @backend.without_autograph
    def noise(self, labels: Any, training: bool = False) -> Tensor:
        """Returns the noise n that the loss mixes into each label.

        Args:
            labels: Integer labels.
            training: Whether to draw one dropout mask, as a step of LoRAS does. By default the
                result is the mean over the masks.

        Returns:
            A distribution over the classes for each label, of shape `(len(labels), num_classes)`.

        Example:

        >>> tuple(lk.losses.LoRAS(1000).noise([0, 2]).shape)
        (2, 1000)
        """
        embeddings = ops.convert_to_tensor(self.label_embeddings)
        labels = ops.cast(ops.convert_to_tensor(labels), self._maths_dtype)
        checked = check_labels(labels, False, embeddings.shape[0], None, None)
        return nan_where(checked.bad[..., None], self._noise(checked.values, embeddings, training))

    def _noise(self, labels: Tensor, embeddings: Tensor, training: bool) -> Tensor:
        raise NotImplementedError

    def _new_state(self, num_classes: int) -> LossState:
        return LossState((num_classes, self.rank), dtype=self._maths_dtype)

    @backend.without_autograph
    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Tensor:
        self._build_for(y_true, y_pred)
        if self._state.attached or not (backend.ON_TENSORFLOW or self.trainable):
            return super().__call__(y_true, y_pred, sample_weight)
        if not backend.ON_TENSORFLOW:
            raise ValueError(
                f"On {keras.backend.backend()}, L can only learn as a weight of the model. Write "
                "`model = lk.attach(model, loss)` before `model.compile(loss=loss)`, or pass "
                "`trainable=False`."
            )
        step = self._learner.begin_step()

        def make_rows(labels: Tensor, logits: Tensor, _: None) -> LossInputs:
            logits, embeddings = step.enter(logits)
            return LossInputs(labels, logits, *self._read_variables(logits, embeddings))

        losses = self._sample_losses(y_true, y_pred, make_rows)
        return step.leave(self._reduce(losses, sample_weight))

    def _read_variables(
        self, logits: Tensor | None, embeddings: Tensor | None = None
    ) -> list[Tensor]:
        if embeddings is None:
            embeddings = guarded(self.label_embeddings)
        return [*super()._read_variables(logits), embeddings]

    def _embeddings_at(self, step: Tensor | None) -> Tensor:
        return ops.convert_to_tensor(self.label_embeddings)

    def save_own_variables(self, store: Any) -> None:
        self._state.save_own_variables(store)
        if self._learner and not self._state.attached:
            self._learner.save(store)

    def load_own_variables(self, store: Any) -> None:
        if "label_embeddings" in store.keys():  # noqa: SIM118 (not a dict)
            self._build(store["label_embeddings"].shape[0])
        self._state.load_own_variables(store)
        if self._learner:
            self._learner.load(store)

    def _use_state(self, state: LossState) -> None:
        state.trainable = self.trainable
        super()._use_state(state)
        self._learner = Learner(self) if backend.ON_TENSORFLOW else None

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "num_classes": self.num_classes,
            "rank": self.rank,
            "seed": self.seed,
            "optimizer": self._optimizer_config,
            "trainable": self.trainable,
        }

"""What the smoothing losses share: reading the inputs, weighing, masking and reducing."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Self

import keras
import numpy as np
from keras import ops

from loras_keras import backend
from loras_keras.backend import Tensor, Tensors, private_api
from loras_keras.losses.state import LossState
from loras_keras.ops.arguments import by_class, check_integer, check_number, invalid
from loras_keras.ops.blocks import set_aside
from loras_keras.ops.labels import Labels, check_is_one_array, logits_and_labels, nan_where

ClassWeight = Mapping[int, float] | Sequence[float] | np.ndarray | None


class Candidates(NamedTuple):
    """Says what the columns of logits (B, T, C) stand for, when they are only some of the classes.

    A pointer-generator, for one, scores its labels and the words of one utterance.

    Attributes:
        ids: The class of each column, with shape (B, C).
        num_classes: The number of all classes.
        support: Whether the noise is spread over the `"candidates"` or the whole `"vocabulary"`.
    """

    ids: Tensor
    num_classes: int
    support: str


class LossInputs(NamedTuple):
    """What `row_losses` computes the losses from. All values have been checked.

    Attributes:
        labels: Integers of shape (...), which index the columns, or floats of shape (..., C).
        logits: Of shape (..., C). A column whose logit is −inf does not exist for that row.
        alpha: One α, or an α for each row.
        embeddings: L after any dropout, or whatever other matrix the loss has learned.
        undropped: L without dropout, if the value of the loss should use that.
        candidates: Set if the columns are not simply the classes.
    """

    labels: Tensor
    logits: Tensor
    alpha: Tensor
    embeddings: Tensor | None = None
    undropped: Tensor | None = None
    candidates: Candidates | None = None

    @property
    def candidate_ids(self) -> Tensor | None:
        return None if self.candidates is None else self.candidates.ids


class SmoothingLoss(keras.losses.Loss):
    """The base of every smoothing loss. A subclass overrides `row_losses`.

    The maths runs in float32 or float64, whatever the `dtype`.
    """

    num_classes: int | None = None
    supports: tuple[str, ...] = ("candidates",)  # of `Candidates.support`; the default is first
    multi_label = False  # whether each output is a sigmoid of its own
    anneal = False  # whether an attached model's `fit` should anneal α unasked
    _num_clusters: int | None = None  # if set, `y_true` also holds each row's cluster

    def __init__(
        self,
        alpha: float = 0.1,
        *,
        from_logits: bool = False,
        ignore_class: int | None = None,
        axis: int = -1,
        class_weight: ClassWeight = None,
        reduction: str | None = "sum_over_batch_size",
        name: str | None = None,
        dtype: Any = None,
        embeddings_shape: tuple[int, ...] | None = None,  # empty while it is not known yet
    ) -> None:
        super().__init__(name=name, reduction=reduction, dtype=dtype)
        self.from_logits = bool(from_logits)
        self.ignore_class = (
            None if ignore_class is None else check_integer("ignore_class", ignore_class)
        )
        self.axis = check_integer("axis", axis)
        self.class_weight = _check_class_weight(class_weight)
        self._maths_dtype = "float64" if self.dtype == "float64" else "float32"
        self._jax_has_traced = False
        self._state: Any = None  # stays so for a loss that is made inside a `tf.function`
        if backend.can_make_variables():
            self._state = LossState(embeddings_shape, dtype=self._maths_dtype)
        elif embeddings_shape is not None:
            raise ValueError(
                f"`{type(self).__name__}` has weights, so create it once, outside `tf.function` "
                "and the training step."
            )
        self.alpha = alpha

    def __dir__(self) -> list[str]:
        """Hides the state from Keras, which would refuse every file of weights that lacks it."""
        return [name for name in super().__dir__() if name not in ("_state", "_learned", "sums")]

    @property
    def alpha(self) -> float:
        """The share of the target that is noise. Setting it affects a compiled model too."""
        return self._alpha

    @alpha.setter
    def alpha(self, value: float) -> None:
        self._move_alpha(check_number("alpha", value, below=1))
        self._initial_alpha = self._alpha

    @property
    def sums(self) -> list[keras.Variable]:
        """What the loss counts while it trains, for a loop that saves or resets its own state."""
        return [] if self._state is None else self._state.sums

    def _move_alpha(self, value: float) -> None:
        """Changes α, but not the value that a schedule starts from."""
        if self._state is not None:
            self._state.set_alpha(value)
        if self._jax_has_traced and not self._state.attached and value != self._alpha:
            backend.forget_traces()  # which hold the old α as a constant
            self._jax_has_traced = False
        self._alpha: float = value

    @backend.without_autograph
    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Tensor:
        # Keras's `__call__` would first cast to `dtype`, which loses the logits behind a softmax,
        # and large labels in half precision.
        return self._reduce(self.call(y_true, y_pred), sample_weight)

    @backend.without_autograph
    def call(self, y_true: Any, y_pred: Any) -> Tensor:
        return self._sample_losses(y_true, y_pred, self._rows)

    def row_losses(self, rows: LossInputs) -> Tensor:
        """Returns the loss of each row.

        It reads no variable and no other tensor than those in `rows`, so that `FusedHead` can call
        it block by block.
        """
        raise NotImplementedError

    def step_losses(
        self,
        labels: Tensor,
        logits: Tensor,
        alpha: Tensor,
        candidates: Candidates | None = None,
        step: Tensor | None = None,
    ) -> Tensor:
        """Returns the loss of each row, for a training loop that updates L and α itself.

        Any dropout follows from the `seed` and the number of the `step`. Without one, it is off.
        """
        alpha = ops.convert_to_tensor(alpha, logits.dtype)
        rows = LossInputs(labels, logits, alpha, self._embeddings_at(step), candidates=candidates)
        return self.row_losses(rows) if step is None else self._training_losses(rows)

    def hard_label_notice(self, num_classes: int, alternative: str) -> str | None:
        """Returns what to tell a user if, among so few classes, this loss would hardly smooth."""
        return None

    def get_config(self) -> dict[str, Any]:
        weights = self.class_weight
        scheduled = self._initial_alpha != self.alpha
        return {
            **super().get_config(),
            **({"initial_alpha": self._initial_alpha} if scheduled else {}),
            "alpha": self.alpha,
            "from_logits": self.from_logits,
            "ignore_class": self.ignore_class,
            "axis": self.axis,
            "class_weight": {str(k): w for k, w in weights.items()}
            if isinstance(weights, dict)
            else weights,
            "dtype": self.dtype,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        loss = cls(**{key: value for key, value in config.items() if key != "initial_alpha"})
        loss._initial_alpha = config.get("initial_alpha", loss.alpha)
        return loss

    def _rows(self, labels: Tensor, logits: Tensor, clusters: Tensor | None) -> LossInputs:
        return LossInputs(labels, logits, *self._read_variables(logits))

    def _read_variables(self, logits: Tensor | None) -> list[Tensor]:
        """Returns the fields of `LossInputs` after the logits: α, and any of a subclass."""
        state = self._state
        alpha = self.alpha if state is None else state.settings.alpha
        return [ops.convert_to_tensor(alpha, self._maths_dtype)]

    def _embeddings_at(self, step: Tensor | None) -> Tensor | None:
        return None

    def _training_losses(self, rows: LossInputs) -> Tensor:
        """`row_losses` for a whole batch, from which a backward pass may follow."""
        return self.row_losses(rows)

    def _observing(
        self,
        losses: Tensor,
        verdicts: Tensors,
        counted: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        """Returns the `losses`. A loss that learns by counting gets the `verdicts` of a step."""
        return losses

    def _observe_batch(self, y_true: Any, y_pred: Any, sample_weight: Any) -> None:
        """Shows a training batch to such a loss on JAX, where a backward pass changes nothing."""

    def _new_state(self, num_classes: int) -> LossState:
        """A loss that overrides this gets its variables once the number of classes is known."""
        raise NotImplementedError

    def _initialise(self) -> None:
        """Gives those variables their start."""

    @property
    def _learns(self) -> bool:
        return type(self)._new_state is not SmoothingLoss._new_state

    def _build(self, num_classes: int | None) -> None:
        if self.num_classes or not self._learns:
            return
        if not num_classes:
            raise ValueError(
                f"`{type(self).__name__}` cannot tell the number of classes from this model's "
                "output. Pass `num_classes`."
            )
        self.num_classes = num_classes

        def make_variables() -> None:
            self._use_state(self._new_state(num_classes))
            self._initialise()

        # The first call is usually being traced. Another thread is outside every trace and scope.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(make_variables).result()

    def _build_for(self, y_true: Any, y_pred: Any) -> None:
        if self.num_classes is None:
            check_is_one_array(y_true=y_true, y_pred=y_pred)
            self._build(
                self._classes_in(y_pred.shape if ops.is_tensor(y_pred) else np.shape(y_pred))
            )

    def _classes_in(self, shape: Sequence[int | None]) -> int | None:
        """One sigmoid output stands for two classes."""
        outputs = shape[self.axis] if -len(shape) <= self.axis < len(shape) else None
        return outputs and max(outputs, 2)

    def _state_to_own(self) -> LossState:
        """Returns the variables for a model to own, made in the current distribution scope."""
        if not backend.made_in_current_scope(self._state.settings.alpha):
            self._use_state(self._state.copy())
        return self._state

    def _use_state(self, state: LossState) -> None:
        self._state = state
        state.settings.alpha.assign(self.alpha)

    def _read_inputs(self, y_true: Any, y_pred: Any) -> tuple[Tensor, Labels]:
        return logits_and_labels(
            y_true,
            y_pred,
            num_classes=self.num_classes,
            from_logits=self.from_logits,
            ignore_class=self.ignore_class,
            axis=self.axis,
            dtype=self._maths_dtype,
            num_clusters=self._num_clusters,
            multi_label=self.multi_label,
        )

    def _sample_losses(
        self, y_true: Any, y_pred: Any, make_rows: Callable[..., LossInputs]
    ) -> Tensor:
        logits, labels = self._read_inputs(y_true, y_pred)
        self._jax_has_traced |= backend.ON_JAX and backend.is_traced(logits)
        rows = make_rows(*set_aside(labels.values, logits, labels.counted), labels.clusters)
        num_classes = self.num_classes or logits.shape[-1]
        return self._weighed_and_masked(self._training_losses(rows), labels, num_classes)

    def _weighed_and_masked(self, losses: Tensor, labels: Labels, num_classes: int) -> Tensor:
        losses = nan_where(labels.bad, losses)
        if self.class_weight is not None:
            weights = self._class_weights(num_classes)
            if len(labels.values.shape) > len(losses.shape):
                losses = losses * ops.sum(labels.values * weights, axis=-1)
            else:
                losses = losses * ops.take(weights, labels.values)
        if labels.counted is not None:
            losses = ops.where(labels.counted, losses, 0)
            private_api.set_keras_mask(losses, labels.counted)
        return losses

    def _class_weights(self, num_classes: int) -> Tensor:
        weights: Any = self.class_weight
        if isinstance(weights, dict):
            if max(weights, default=0) >= num_classes:
                raise invalid("class_weight", f"classes in [0, {num_classes})", weights)
            weights = [weights.get(k, 1.0) for k in range(num_classes)]
        if len(weights) != num_classes:
            raise ValueError(
                f"Expected {num_classes} weights in `class_weight`, one for each class. "
                f"Received: {len(weights)} weights"
            )
        return ops.convert_to_tensor(weights, self._maths_dtype)

    def _reduce(self, losses: Tensor, sample_weight: Any) -> Tensor:
        reduce = _Reduction(name=self.name, reduction=self.reduction, dtype=self._maths_dtype)
        return ops.cast(reduce(losses, losses, sample_weight), self.dtype)


def smoothing_losses(losses: Any) -> list[SmoothingLoss]:
    """Picks our losses out of what `compile` takes."""
    return [loss for loss in keras.tree.flatten(losses) if isinstance(loss, SmoothingLoss)]


class _Reduction(keras.losses.Loss):
    """Keras's own weighing, masking and reduction, of losses that are already computed."""

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return y_pred


def _check_class_weight(weights: Any) -> dict[int, float] | list[float] | None:
    if weights is None:
        return None
    if isinstance(weights, str):
        expected = "numbers; for balanced ones, pass `len(y) / (num_classes * np.bincount(y))`"
        raise invalid("class_weight", expected, weights)
    if not hasattr(weights, "items"):
        return [check_number("class_weight", float(weight)) for weight in weights]
    return {
        k: check_number("class_weight", w) for k, w in by_class("class_weight", weights).items()
    }

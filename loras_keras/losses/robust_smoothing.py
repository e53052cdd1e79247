"""Label smoothing for labels of which some may be wrong, as a loss."""

from typing import Any

import keras
import numpy as np
from keras import ops

from loras_keras import backend
from loras_keras.backend import Tensor, Tensors, private_api
from loras_keras.losses.label_noise import LabelNoise
from loras_keras.losses.smoothing_loss import ClassWeight, LossInputs, SmoothingLoss
from loras_keras.ops.arguments import check_integer, check_number, invalid
from loras_keras.ops.crossentropy import uniform_loss
from loras_keras.ops.embeddings import ShowsNoise
from loras_keras.ops.labels import check_labels, nan_where
from loras_keras.ops.robust import VALUE_EXPONENT, Verdicts, robust_loss, verdicts_on

_STRONGEST = 4  # beyond it, p / π to that power could overflow


@keras.saving.register_keras_serializable(package="loras_keras.losses")
class RobustSmoothing(SmoothingLoss, ShowsNoise):
    """Trains on the chance of each true class, so that wrong labels are not learned.

    It needs no noise rate and no clean rows. It counts which labels are given to rows that the
    model surely takes for class k, which gives the noise n(y | k), and trains towards

    ```
    q[k] ∝ p[k] · (p[k] / π[k])^d · (1 if k = y, else 3/7 · d · n(y | k))
    ```

    π is how often the model predicts each class, divided by how often it is the label. The doubt d
    rises from 0 to 1 with the `wrong_share`, and with how well the label's own class has been
    learned. So clean labels, and those of a class that the model has yet to learn, are not doubted.

    While the `wrong_share` is under 2%, it smooths instead: in a row that is predicted right, it
    flattens the chances of the other classes, rare ones aside. Unlike α, that needs no annealing.
    It does nothing with two classes or with soft labels.

    The value is `(1 − p[y]^0.7) / 0.7`, whatever has been learned. A wrong label adds a bounded
    amount to it, so it can choose the best epoch on wrong validation labels too.

    On TensorFlow and PyTorch the loss learns in each backward pass, so `compile` and `fit` are all
    it takes. On JAX it needs `lk.attach`.

    Args:
        num_classes: The number of classes, K, which is 2 for one sigmoid output. `None` reads it
            from the model's output.
        alpha: The share of the target that is uniform noise on top of q, in [0, 1). It makes the
            model less sure, and so lets it learn more of the wrong labels.
        strength: Multiplies d, by up to 4. Below 1 it also lessens the flattening, and at 0 the
            loss is uniform smoothing, in its value too.
        anneal: Whether an attached model's `fit` anneals an α above 0 as `AlphaSchedule()` does,
            unless you pass a schedule of your own.
        from_logits, ignore_class, axis, class_weight, reduction, name, dtype: As in
            `UniformSmoothing`.

    Example:

    >>> model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(3, "softmax")])
    >>> loss = lk.losses.RobustSmoothing(3)
    >>> model.compile(keras.optimizers.Adam(0.1), loss)
    >>> x, y = np.repeat(np.eye(3), 100, axis=0), np.repeat([0, 1, 2], 100)
    >>> y[:30] = 2
    >>> _ = model.fit(x, y, epochs=10, verbose=0)
    >>> loss.nearest_labels(0, count=1)[0][0]
    2
    """

    noise_axes = "true class", "wrong label that it is given"

    def __init__(
        self,
        num_classes: int | None = None,
        alpha: float = 0.0,
        *,
        strength: float = 1.0,
        anneal: bool = True,
        from_logits: bool = False,
        ignore_class: int | None = None,
        axis: int = -1,
        class_weight: ClassWeight = None,
        reduction: str | None = "sum_over_batch_size",
        name: str | None = "robust_smoothing",
        dtype: Any = None,
    ) -> None:
        super().__init__(
            alpha,
            from_logits=from_logits,
            ignore_class=ignore_class,
            axis=axis,
            class_weight=class_weight,
            reduction=reduction,
            name=name,
            dtype=dtype,
            embeddings_shape=(),
        )
        self.strength = check_number("strength", strength)
        if self.strength > _STRONGEST:
            raise invalid("strength", f"a number from 0 to {_STRONGEST}", strength)
        self.anneal = bool(anneal)
        self._stored: dict[str, Any] = {}  # what was loaded before the number of classes was known
        if num_classes is not None:
            self.num_classes = max(2, check_integer("num_classes", num_classes, minimum=1))
            self._use_state(self._new_state(self.num_classes))

    @property
    def wrong_share(self) -> float:
        """The share of wrong labels among the recent rows that the model was surest of.

        It estimates that among all rows. It is too low if hard rows are wrong more often, or if
        the mistakes follow a rule, and too high while the model itself is often wrong.

        Example:

        >>> lk.losses.RobustSmoothing(3).wrong_share
        0.0
        """
        return float(self._learned.wrong_share())

    @backend.without_autograph
    def noise(self, labels: Any) -> Tensor:
        """Returns which labels the wrongly labelled rows of each class were found to get.

        Args:
            labels: The true classes, as integers.

        Returns:
            A distribution over the labels for each class, of shape `(len(labels), num_classes)`.

        Example:

        >>> keras.ops.convert_to_numpy(lk.losses.RobustSmoothing(3).noise([0])).round(2)
        array([[0. , 0.5, 0.5]], dtype=float32)
        """
        table, size = self._learned.table(), self._learned.num_classes
        labels = ops.cast(ops.convert_to_tensor(labels), self._maths_dtype)
        checked = check_labels(labels, False, size, None, None)
        chances = table.chances(ops.arange(size, dtype="int32"), checked.values[..., None])
        return nan_where(checked.bad[..., None], chances / ops.sum(chances, -1, keepdims=True))

    @property
    def _learned(self) -> LabelNoise:
        if self.num_classes is None:
            raise ValueError("There is no noise yet: call the loss once, or pass `num_classes`.")
        return self._state

    @backend.without_autograph
    def call(self, y_true: Any, y_pred: Any) -> Tensor:
        self._build_for(y_true, y_pred)
        return self._sample_losses(y_true, y_pred, self._rows)

    def row_losses(self, rows: LossInputs) -> Tensor:
        return self._losses_and_verdicts(rows)[0]

    def _losses_and_verdicts(self, rows: LossInputs) -> tuple[Tensor, Verdicts]:
        labels, logits, alpha, table = rows[:4]
        if self.strength:
            exponent = VALUE_EXPONENT * min(self.strength, 1)
            return robust_loss(labels, logits, table, alpha, exponent, rows.candidate_ids)
        losses = uniform_loss(labels, logits, alpha, candidates=rows.candidate_ids)
        return losses, verdicts_on(labels, logits, rows.candidate_ids)

    def _embeddings_at(self, step: Tensor | None) -> Tensor:
        return self._learned.table(self.strength).packed()

    def _training_losses(self, rows: LossInputs) -> Tensor:
        losses, verdicts = self._losses_and_verdicts(rows)
        if not backend.ON_JAX:
            return self._observing(losses, verdicts)
        if not self.strength or (self._state.attached and private_api.nearest_caller(keras.Model)):
            return losses
        return backend.on_backward(losses, _refuse_to_train)

    def _observing(
        self,
        losses: Tensor,
        verdicts: Tensors,
        counted: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        state = self._learned

        def observe(upstream: Tensor) -> None:
            state.observe(Verdicts(*verdicts), ops.abs(ops.reshape(upstream, [-1])) > 0)

        if not backend.ON_JAX:
            return backend.on_backward(losses, observe)
        if training:
            state.observe(Verdicts(*verdicts), counted)
        return losses

    def _observe_batch(self, y_true: Any, y_pred: Any, sample_weight: Any) -> None:
        logits, labels = self._read_inputs(y_true, y_pred)
        counted = ~labels.bad if labels.counted is None else ~labels.bad & labels.counted
        weights = self._weighed_and_masked(
            ops.cast(counted, logits.dtype), labels, logits.shape[-1]
        )
        if sample_weight is not None:
            shape = (*ops.shape(sample_weight), *[1] * weights.ndim)[: weights.ndim]
            weights *= ops.reshape(sample_weight, shape)
        self._state.observe(verdicts_on(labels.values, logits), ops.reshape(weights, [-1]) > 0)

    def _read_variables(self, logits: Tensor | None) -> list[Tensor]:
        return [*super()._read_variables(logits), self._embeddings_at(None)]

    def _new_state(self, num_classes: int) -> LabelNoise:
        return LabelNoise(num_classes, dtype=self._maths_dtype)

    def save_own_variables(self, store: Any) -> None:
        self._state.save_own_variables(store)

    def load_own_variables(self, store: Any) -> None:
        """A file cannot tell the number of classes, since it may be loaded under a new head."""
        if self.num_classes:
            self._state.load_own_variables(store)
        elif "pairs" in store.keys():  # noqa: SIM118 (not a dict)
            self._stored = {key: np.array(store[key]).tolist() for key in store.keys()}  # noqa: SIM118

    def _initialise(self) -> None:
        stored, self._stored = self._stored, {}
        if len(stored.get("pairs", ())) == self.num_classes:
            self._state.load_own_variables({key: np.array(x) for key, x in stored.items()})

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "num_classes": self.num_classes,
            "strength": self.strength,
            "anneal": self.anneal,
        }


def _refuse_to_train(_: Tensor) -> None:
    raise ValueError(
        "On JAX, `RobustSmoothing` can only learn as a part of the model. Write "
        "`model = lk.attach(model, loss)` before `model.compile(loss=loss)`. In a training loop of "
        "your own, call that model's `stateless_compute_loss`."
    )

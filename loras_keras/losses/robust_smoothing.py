"""Label smoothing for labels of which some may be wrong, as a loss."""

import warnings
from typing import Any

import keras
from keras import ops

from loras_keras import backend
from loras_keras.backend import Tensor
from loras_keras.losses.smoothing_loss import ClassWeight, LossInputs, SmoothingLoss
from loras_keras.losses.teacher import TrustState, teacher_of
from loras_keras.ops.arguments import check_integer, check_number
from loras_keras.ops.crossentropy import uniform_loss
from loras_keras.ops.labels import Labels
from loras_keras.ops.robust import agreement, exponent_scale, robust_loss

_EXPONENT_ALONE = 0.7


@keras.saving.register_keras_serializable(package="loras_keras.losses")
class RobustSmoothing(SmoothingLoss):
    """Uniform smoothing that stops learning from the labels that look wrong.

    It needs no noise rate and no clean rows. A teacher, which is a running average of the model's
    weights, predicts t for each batch, and a row's gradient is weighed by

    ```
    trust = (t[y] / max t)^q, relative to the mean of its class
    ```

    The exponent q rises with the share of the teacher's confident predictions that the labels
    contradict, so clean labels train much as they do under `UniformSmoothing`. Trust shapes only
    the gradients: the value is that of uniform smoothing.

    `lk.attach` adds the teacher, which costs a copy of the trainable weights and one more forward
    pass in each step. Without it, and in a `FusedHead`, the model judges its own labels, which
    protects it less. A training loop of your own gets the teacher through the attached model's
    `compute_loss`; calling this loss directly gives plain uniform smoothing there.

    Args:
        num_classes: The number of classes, K, which is 2 for one sigmoid output. `None` reads it
            from the model's output.
        alpha: The share of the target that is noise, in [0, 1).
        strength: Multiplies q. At 0 the loss is uniform smoothing.
        anneal: Whether the attached model's `fit` anneals α as `AlphaSchedule()` does, unless you
            pass a schedule of your own.
        from_logits, ignore_class, axis, class_weight, reduction, name, dtype: As in
            `UniformSmoothing`.

    Example:

    >>> model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, "softmax")])
    >>> loss = lk.losses.RobustSmoothing(3)
    >>> model = lk.attach(model, loss)
    >>> model.compile("adam", loss)
    >>> model.fit(np.eye(4), np.array([0, 1, 2, 0]), epochs=2, verbose=0).history["alpha"]
    [0.2, 0.005]
    """

    has_teacher = True

    def __init__(
        self,
        num_classes: int | None = None,
        alpha: float = 0.2,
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
        )
        self.strength = check_number("strength", strength)
        self.anneal = bool(anneal)
        if num_classes is not None:
            self.num_classes = max(2, check_integer("num_classes", num_classes, minimum=1))
            if backend.can_make_variables():
                self._build(self.num_classes)

    @backend.without_autograph
    def call(self, y_true: Any, y_pred: Any) -> Tensor:
        state = self._state
        if state is None or not state.attached:
            warnings.warn(
                "`RobustSmoothing` has no teacher, and so protects the model less. Write "
                "`model = lk.attach(model, loss)` before `model.compile(loss=loss)`.",
                stacklevel=2,
            )
            return super().call(y_true, y_pred)
        teacher = teacher_of(y_pred)

        def row_losses(labels: Labels, rows: LossInputs) -> Tensor:
            if teacher is None:
                return uniform_loss(rows.labels, rows.logits, rows.alpha)
            logits = ops.stop_gradient(self._read_inputs(y_true, teacher)[0])
            trust, suspicion = state.judge(labels.values, logits, labels.counted, self.strength)
            return robust_loss(rows.labels, rows.logits, rows.alpha, trust, suspicion)

        return self._sample_losses(y_true, y_pred, self._rows, row_losses)

    def row_losses(self, rows: LossInputs) -> Tensor:
        scale = ops.cast(exponent_scale(ops.shape(rows.logits)[-1]), rows.logits.dtype)
        ratio = agreement(rows.labels, rows.logits)
        trust = ops.power(ratio, self.strength * _EXPONENT_ALONE * scale)
        return robust_loss(rows.labels, rows.logits, rows.alpha, trust, 1, rows.candidate_ids)

    def _build(self, num_classes: int | None) -> None:
        if not isinstance(self._state, TrustState):
            self.num_classes = self.num_classes or self._known(num_classes)
            self._use_state(TrustState(self.num_classes, dtype=self._maths_dtype))

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "num_classes": self.num_classes,
            "strength": self.strength,
            "anneal": self.anneal,
        }

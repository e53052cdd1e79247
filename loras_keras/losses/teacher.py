"""A model's running average, which judges the labels for `RobustSmoothing`, and its verdicts."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import keras
from keras import ops

from loras_keras.backend import Tensor, private_api
from loras_keras.losses.state import LossState
from loras_keras.ops.crossentropy import summarise
from loras_keras.ops.labels import is_dense
from loras_keras.ops.robust import agreement, exponent_scale

_RATE = 6  # divided by the step's number, so the average lags by a seventh of the run so far
_taught = threading.local()  # each replica has its own thread
# A sum moves by this much divided by the step's number, so it covers a fixed share of the run.
_SUM_RATE, _CONFIDENCE_RATE = 8, 32
_CLEAN, _NOISY = 0.005, 0.06  # shares of contradicted labels, at which suspicion is 0 and 1
_MILDEST, _STRICTEST = 0.5, 2.5  # the exponents at those two
_MOST_TRUST = 3


@keras.saving.register_keras_serializable(package="loras_keras")
class Teacher(keras.layers.Layer):
    """Averages the weights that were trainable when it first saw the model.

    `shapes` has an entry for each weight of the model, which is `None` if it is not averaged.
    """

    def __init__(self, shapes: Sequence[Sequence[int] | None] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.autocast = False
        self.supports_masking = True
        self._student = SimpleNamespace(model=None)  # which this layer must not own
        self.steps = self._zeros((), "steps", "int")
        self.averages: list[keras.Variable] = []
        self._make_averages(shapes)
        self.built = True  # which leaves it open to new weights

    def follow(self, model: keras.Model) -> None:
        """A model that is not built yet needs another call once it is."""
        self._student.model = model
        if not self.shapes:
            self._make_averages([w.shape if w.trainable else None for w in model.weights])

    def call(self, inputs: Any) -> Any:
        """Moves the averages one step, and returns the outputs of the model at those weights."""
        model = self._student.model
        variables = model.variables + model.metrics_variables
        values = {id(variable): variable for variable in variables}
        rate = _RATE / (ops.cast(self.steps, "float32") + _RATE)
        shapes = zip(model.weights, self.shapes, strict=True)
        weights = (weight for weight, shape in shapes if shape is not None)
        for weight, average in zip(weights, self.averages, strict=True):
            with private_api.without_autocast():
                current = ops.cast(ops.stop_gradient(ops.convert_to_tensor(weight)), average.dtype)
            values[id(weight)] = average + ops.cast(rate, average.dtype) * (current - average)
            average.assign(values[id(weight)])
        self.steps.assign_add(1)
        # The moving statistics of batch normalisation lag, and belong to other weights.
        training = any(
            isinstance(layer, keras.layers.BatchNormalization) and layer.trainable
            for layer in private_api.all_layers(model)
        )
        with private_api.without_autocast():
            scope = keras.StatelessScope([(v, values[id(v)]) for v in variables])
        with scope:
            return model(inputs, training=training)

    def _make_averages(self, shapes: Sequence[Sequence[int] | None]) -> None:
        self._student.shapes = [None if shape is None else list(shape) for shape in shapes]
        for index, shape in enumerate(self.shapes):
            if shape is not None:
                self.averages.append(self._zeros(tuple(shape), f"average_{index}"))

    @property
    def shapes(self) -> list[list[int] | None]:
        return self._student.shapes

    def _zeros(self, shape: tuple[int, ...], name: str, dtype: str | None = None) -> keras.Variable:
        options = {"trainable": False, "autocast": False, "aggregation": "only_first_replica"}
        return self.add_weight(shape, "zeros", dtype, name=name, **options)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "shapes": self.shapes}


@contextlib.contextmanager
def teaching(outputs: Any, teachers: Any) -> Iterator[None]:
    """Lets a loss that is given one of the model's `outputs` find the teacher's."""
    _taught.pairs = list(zip(*map(keras.tree.flatten, (outputs, teachers)), strict=True))
    try:
        yield
    finally:
        _taught.pairs = []


def teacher_of(output: Tensor) -> Tensor | None:
    return next((theirs for ours, theirs in getattr(_taught, "pairs", []) if ours is output), None)


@keras.saving.register_keras_serializable(package="loras_keras")
class TrustState(LossState):
    """Holds α and running sums over the batches. Only the ratios of those sums are used.

    A batch is judged by the sums from before it, so the result does not depend on how many replicas
    share it.
    """

    def __init__(self, num_classes: int, shape: None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_classes = num_classes
        options = {"initializer": "zeros", "trainable": False, "autocast": False}
        self.steps = self.add_weight(
            (), dtype="int", aggregation="only_first_replica", name="steps", **options
        )
        # Each holds a number of rows, and then a sum over those rows.
        self.confidence, self.contradicted, self.by_class = (
            self.add_weight(size, aggregation="mean", name=name, **options)
            for name, size in [
                ("confidence", (2,)),
                ("contradicted", (2,)),
                ("by_class", (2, num_classes)),
            ]
        )

    @property
    def layout(self) -> str:
        return f"trust in {self.num_classes} classes"

    def judge(
        self, labels: Tensor, teacher: Tensor, counted: Tensor | None, strength: float
    ) -> tuple[Tensor, Tensor]:
        """Returns each row's trust and the batch's suspicion, and adds the batch to the sums."""
        confidence, contradicted, by_class = map(ops.convert_to_tensor, self._sums())
        suspicion = ops.clip((_mean(contradicted, 0) - _CLEAN) / (_NOISY - _CLEAN), 0, 1)
        scale = strength * ops.cast(exponent_scale(self.num_classes), self.dtype)
        ratio = agreement(labels, teacher)
        weight = ops.power(ratio, scale * (_MILDEST + suspicion * (_STRICTEST - _MILDEST)))
        classes = ops.cast(ops.argmax(labels, -1) if is_dense(labels, teacher) else labels, "int32")
        # Without this, a class that is learned late would lose its rows and never be learned.
        overall = _mean(ops.sum(by_class, axis=1), 1)
        usual = ops.take(ops.maximum(_mean(by_class, overall), 1e-30), classes)
        trust = ops.minimum(weight * overall / usual, _MOST_TRUST)

        best = ops.cast(ops.argmax(teacher, axis=-1), "int32")
        chance = ops.exp(summarise(best, teacher).label)
        kept = ops.isfinite(chance) if counted is None else ops.isfinite(chance) & counted
        is_sure = kept & (chance > _mean(confidence, 0))
        step = ops.cast(self.steps, self.dtype) + 1
        self._add(self.confidence, _CONFIDENCE_RATE / step, self._summed(kept, chance))
        self._add(self.contradicted, _SUM_RATE / step, self._summed(is_sure, ratio < 1))
        self._add(self.by_class, _SUM_RATE / step, self._summed(kept, weight, classes))
        self.steps.assign_add(1)
        return trust, suspicion

    def _sums(self) -> list[keras.Variable]:
        return [self.confidence, self.contradicted, self.by_class]

    def _summed(self, rows: Tensor, values: Tensor, classes: Tensor | None = None) -> Tensor:
        pair = ops.cast(rows, self.dtype), ops.where(rows, ops.cast(values, self.dtype), 0)
        if classes is None:
            return ops.stack([ops.sum(part) for part in pair])
        ids = ops.reshape(classes, [-1])
        sums = [ops.segment_sum(ops.reshape(part, [-1]), ids, self.num_classes) for part in pair]
        return ops.cast(ops.stack(sums), self.dtype)

    @staticmethod
    def _add(sums: keras.Variable, rate: Tensor, batch: Tensor) -> None:
        sums.assign(sums + ops.minimum(rate, 1) * (batch - sums))

    def save_own_variables(self, store: Any) -> None:
        for variable in self.steps, *self._sums():
            store[variable.name] = variable

    def load_own_variables(self, store: Any) -> None:
        for variable in self.steps, *self._sums():
            variable.assign(store[variable.name][...])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "num_classes": self.num_classes}


def _mean(sums: Tensor, otherwise: Tensor) -> Tensor:
    return ops.where(sums[0] > 0, sums[1] / ops.maximum(sums[0], 1e-30), otherwise)

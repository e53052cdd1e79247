"""A model's running average, which judges the labels for `RobustSmoothing`."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import keras
from keras import ops

from loras_keras.backend import Tensor, private_api

_RATE = 6  # divided by the step's number, so the average lags by a seventh of the run so far
_taught = threading.local()  # each replica has its own thread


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

"""Runs a model over labelled data, and keeps the logits of the rows that count."""

from collections.abc import Iterable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import keras
import numpy as np

from loras_keras import backend
from loras_keras.backend import private_api
from loras_keras.calibration import checks
from loras_keras.calibration.outputs import Reading, in_order_of, readings
from loras_keras.calibration.rows import Collector, Output
from loras_keras.losses.attached import Attached
from loras_keras.losses.inputs import check_is_one_array, logits_behind
from loras_keras.ops.arguments import invalid


def batches(data: Any, batch_size: int, name: str) -> Iterator[tuple[Any, Any, Any]]:
    """Yields inputs, labels and sample weights, from a tuple of arrays or a data set of batches."""
    expected = "a tuple `(x, y)`, or a data set of such batches"
    if holds_arrays(data):
        data = keras.tree.map_structure(checks.as_array, as_inputs_and_labels(data))
        sizes = [len(array) for array in keras.tree.flatten(data)]
        if len(set(sizes)) != 1:
            raise ValueError(f"Expected equally many rows in `{name}`. Received: {sizes} rows")
        source: Iterable[Any] = (
            keras.tree.map_structure(lambda array, i=first: array[i : i + batch_size], data)
            for first in range(0, sizes[0], batch_size)
        )
    elif isinstance(data, keras.utils.PyDataset):
        source = (data[index] for index in range(len(data)))
    elif isinstance(data, Iterable) and not (hasattr(data, "shape") or isinstance(data, Mapping)):
        if hasattr(data, "cardinality") and data.cardinality() == -1:
            raise ValueError(f"Expected `{name}` to end. Received: a data set that repeats forever")
        source = data
    else:
        raise invalid(name, expected, type(data).__name__)
    for batch in source:
        if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
            raise ValueError(f"Expected `{name}` to be {expected}. Received: data without labels")
        x, y, weights = keras.utils.unpack_x_y_sample_weight(tuple(batch))
        if not backend.ON_TENSORFLOW:  # a data set may come from another framework
            x = keras.tree.map_structure(checks.as_array, x)
        yield x, _arrays(y), weights


def holds_arrays(data: Any) -> bool:
    """Tells `(x, y)` from a list of two or three batches."""
    if not (isinstance(data, tuple | list) and len(data) in (2, 3)) or isinstance(data[1], str):
        return False
    return not isinstance(data[1], tuple) or (isinstance(data, tuple) and hasattr(data[0], "shape"))


def as_inputs_and_labels(data: Any) -> tuple[Any, ...]:
    """Makes arrays of texts, labels and weights that were given as lists."""
    x = data[0]
    if isinstance(x, list) and all(map(np.isscalar, x)):
        x = np.array(x, object if x and isinstance(x[0], str) else None)
    return x, *(_arrays(array, x) for array in data[1:] if array is not None)


def _arrays(values: Any, x: Any = None) -> Any:
    """Keeps a dict, or a list of arrays that are not rows, as the labels of several outputs."""
    if isinstance(values, Mapping):
        return {key: _arrays(part, x) for key, part in values.items()}
    if isinstance(values, list | tuple) and values and getattr(values[0], "shape", ()):
        rows = len(values[0] if x is None else keras.tree.flatten(x)[0])
        if isinstance(values, tuple) or rows != len(values) or x is None:
            return [_arrays(part) for part in values]
    check_is_one_array(y=values)
    return checks.as_array(values)


def single_output(outputs: Any) -> Any:
    if len(tensors := keras.tree.flatten(outputs)) != 1:
        raise ValueError(f"Expected a model with one output. Received: {len(tensors)} outputs")
    return tensors[0]


def predict(model: keras.Model, data: Any, name: str, given: Reading, batch_size: int) -> Output:
    """Is `predict_each` for a model with one output."""
    outputs = predict_each(model, data, name, given, batch_size)
    if len(outputs) != 1 or outputs[0] is None:
        raise ValueError(f"Expected a model with one output. Received: {len(outputs)} outputs")
    return outputs[0]


def predict_each(
    model: keras.Model, data: Any, name: str, given: Reading, batch_size: int
) -> list[Output | None]:
    """Leaves out the rows that are masked, have `ignore_class`, or have the sample weight 0.

    An output that has no labels gives `None`.
    """
    if not isinstance(model, keras.Model):
        raise invalid("model", "a `keras.Model`", model)
    probe = _Probe(model.model if isinstance(model, Attached) else model)
    collectors: list[Collector] = []
    for x, y, weights in batches(data, batch_size, name):
        outputs = probe.predict_on_batch(x)
        structure = probe.seen.structure
        if not collectors:
            each = readings(model, len(outputs), structure, given)
            collectors = [Collector(reading, name) for reading in each]
        labels = in_order_of(model, structure, y, "the labels")
        if len(labels) != len(outputs):
            raise ValueError(
                f"Expected labels for each of the model's {len(outputs)} outputs, as a list or a "
                f"dict. Received: labels for {len(labels)}"
            )
        weights = None if weights is None else _arrays(weights)
        each_weights = in_order_of(model, structure, weights, "the sample weights")
        each_weights *= len(outputs) if len(each_weights) == 1 else 1
        parts = zip(collectors, outputs, labels, each_weights, strict=True)
        for index, (collector, *batch) in enumerate(parts):
            try:
                if batch[1] is not None:
                    collector.add(*batch)
            except ValueError as error:
                if len(outputs) > 1:
                    error.add_note(
                        f"This is about output {index}. If it is no classifier, give the labels "
                        "as a dict that leaves it out."
                    )
                raise
    if not any(collector.cells for collector in collectors):
        raise ValueError(f"Expected `{name}` to have rows that count. Received: empty input")
    return [collector.result() if collector.cells else None for collector in collectors]


class _Probe(keras.Model):
    """Also returns what `predict` drops: the mask, and the logits behind an activation."""

    def __init__(self, model: keras.Model) -> None:
        super().__init__(autocast=False, name="probe")
        self.model, self.seen = model, SimpleNamespace(structure=None)
        self.built = model.built

    def call(self, inputs: Any) -> list[dict[str, Any]]:
        outputs = self.model(inputs, training=False)
        self.seen.structure = keras.tree.map_structure(lambda _: 0, outputs)
        return [self._of(output) for output in keras.tree.flatten(outputs)]

    @staticmethod
    def _of(output: Any) -> dict[str, Any]:
        check_is_one_array(output=output)
        parts = output, logits_behind(output), private_api.get_keras_mask(output)
        pairs = zip(("scores", "logits", "mask"), parts, strict=True)
        return {key: keras.ops.cast(part, "float32") for key, part in pairs if part is not None}

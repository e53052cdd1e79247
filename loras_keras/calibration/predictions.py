"""Runs a model over labelled data, and keeps the logits of the rows that count."""

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import keras
import numpy as np

from loras_keras import backend
from loras_keras.backend import private_api
from loras_keras.calibration import checks
from loras_keras.layers.temperature_scaling import unclipped_logits
from loras_keras.ops.arguments import invalid

_MOST_CELLS = 2**30  # 4 GB of logits
_LOG_OF_ZERO = math.log(np.finfo("float32").tiny)


class Predictions(NamedTuple):
    logits: np.ndarray  # (N, K)
    labels: np.ndarray
    examples: np.ndarray  # the sequence or image that each row is part of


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
        yield x, checks.as_array(y), weights


def holds_arrays(data: Any) -> bool:
    return (
        isinstance(data, tuple | list)
        and len(data) in (2, 3)
        and not isinstance(data[1], tuple | str)
    )


def as_inputs_and_labels(data: Any) -> tuple[Any, ...]:
    """Makes arrays of labels and weights that were given as lists."""
    return data[0], *(checks.as_array(array) for array in data[1:] if array is not None)


def single_output(outputs: Any) -> Any:
    if len(tensors := keras.tree.flatten(outputs)) != 1:
        raise ValueError(f"Expected a model with one output. Received: {len(tensors)} outputs")
    return tensors[0]


def predict(
    model: keras.Model,
    data: Any,
    *,
    name: str,
    from_logits: bool,
    ignore_class: int | None,
    axis: int,
    batch_size: int,
) -> Predictions:
    """Leaves out the rows that are masked, have `ignore_class`, or have the sample weight 0."""
    probe = _Probe(model, from_logits, axis)
    parts, seen, cells = [], 0, 0
    for x, y, weights in batches(data, batch_size, name):
        outputs = probe.predict_on_batch(x)
        logits, shape = outputs["logits"], outputs["logits"].shape
        y = np.moveaxis(y, axis, -1) if y.ndim == logits.ndim else y
        labels = checks.integer_labels(y, shape, ignore_class)
        counted = outputs["mask"].ravel() & (labels != ignore_class) & _kept(weights, shape[:-1])
        if counted.any() and not from_logits:
            checks.check_probabilities(outputs["probabilities"].reshape(-1, shape[-1])[counted])
        examples = seen + np.arange(len(labels)) // math.prod(shape[1:-1])
        parts.append((logits.reshape(-1, shape[-1])[counted], labels[counted], examples[counted]))
        seen, cells = seen + shape[0], cells + parts[-1][0].size
        if cells > _MOST_CELLS:
            raise ValueError(
                f"The logits of `{name}` pass the limit of {_MOST_CELLS:,} numbers at example "
                f"{seen:,}. Pass a sample of it."
            )
    if not cells:
        raise ValueError(f"Expected `{name}` to have rows that count. Received: empty input")
    logits, labels, examples = map(np.concatenate, zip(*parts, strict=True))
    checks.check_labels(labels, logits.shape[1])
    checks.check_logits(logits)
    labels = labels.astype(np.int64)
    if (
        not from_logits
        and (abs(logits[np.arange(len(labels)), labels] - _LOG_OF_ZERO) < 1e-5).any()
    ):
        warnings.warn(
            f"The model gives some labels of `{name}` the probability 0, which hides how wrong it "
            "is and skews the temperature. Use a model that returns logits.",
            stacklevel=2,
        )
    return Predictions(logits, labels, examples)


def _kept(weights: Any, shape: tuple[int, ...]) -> Any:
    if weights is None:
        return True
    weights = checks.as_array(weights)
    if (others := weights[(weights != 0) & (weights != 1)]).size:
        raise ValueError(f"Expected sample weights of 0 or 1, as a mask. Received: {others[0]:g}")
    weights = weights.reshape((*weights.shape, *[1] * len(shape))[: len(shape)])
    return np.broadcast_to(weights, shape).ravel() == 1


class _Probe(keras.Model):
    """Also returns what `predict` drops: the mask, and the logits behind a softmax."""

    def __init__(self, model: keras.Model, from_logits: bool, axis: int) -> None:
        super().__init__(autocast=False, name="probe")
        self.model, self.from_logits, self.axis = model, from_logits, axis
        self.built = model.built

    def call(self, inputs: Any) -> dict[str, Any]:
        output = single_output(self.model(inputs, training=False))
        scores = {"logits": output}
        if not self.from_logits:
            scores = {"logits": unclipped_logits(output, "float32"), "probabilities": output}
        mask = private_api.get_keras_mask(output)
        scores = {
            key: keras.ops.moveaxis(keras.ops.cast(value, "float32"), self.axis, -1)
            for key, value in scores.items()
        }
        everywhere = keras.ops.ones_like(scores["logits"][..., 0], "bool")
        return {**scores, "mask": everywhere if mask is None else everywhere & mask}

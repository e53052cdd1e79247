"""`find_label_errors`, from a model that it trains or from predictions that the user has."""

from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np

from loras_keras import backend
from loras_keras.classifier.batches import Batches, for_keras, take
from loras_keras.classifier.inference import Runner
from loras_keras.classifier.labels import (
    are_strings,
    as_labels,
    check_names,
    encode,
    read_labels,
    string_classes,
)
from loras_keras.classifier.predictions import Output, predict
from loras_keras.classifier.saved import lifted, read_source
from loras_keras.comparison.user_model import built, check_attachable, check_finite, inspect_output
from loras_keras.label_errors.estimate import is_beaten, most_suspect, true_class_chances
from loras_keras.label_errors.result import LabelErrors, Layout
from loras_keras.label_errors.training import Search
from loras_keras.losses.compiled import Reading
from loras_keras.ops.arguments import check_integer, invalid
from loras_keras.utils.progress import Progress


def find_label_errors(
    build_model: Any,
    data: Any,
    *,
    epochs: int = 20,
    batch_size: int = 32,
    folds: int = 3,
    names: Sequence[Any] | None = None,
    from_logits: bool | None = None,
    ignore_class: int | None = None,
    multi_label: bool | None = None,
    seed: int = 0,
    verbose: bool = True,
) -> LabelErrors:
    """Ranks the labels by how probably they are wrong, flags about as many as are, and mends those.

    Given a function, it trains that model with `RobustSmoothing` once without each fold. Up to ten
    epochs of each run predict all rows, and the geometric mean of those predictions judges the
    labels. If it doubts a label in favour of a class with over twice its rows, the runs are
    repeated with all classes weighing the same, and those can clear it. The labels of tokens and
    of several sigmoids are judged by the run that has not seen them. Training seeds the global
    random generators.

    Args:
        build_model: Returns a new classifier with one output, as in `lk.compare`. Or the
            probabilities or logits of any framework, from models that did not train on those rows,
            with the classes on the last axis.
        data: `(x, y)`, or a data set of such batches in a fixed order, which is read into memory.
            Beside predictions, it is `y` alone. A label is an integer, a string or a one-hot row,
            and strings stand for the outputs in sorted order. A row may also have an integer for
            each token, or a 0 or 1 for each of several sigmoids.
        epochs: The length of each run. Take what you would train the model for.
        batch_size: The size of the training batches.
        folds: The number of runs. With 1, the one run trains on all rows.
        names: A name for each class, for printing and plotting. If the labels are these strings,
            they stand for the outputs in this order.
        from_logits: Whether the model returns logits. By default, whether its outputs are not
            probabilities.
        ignore_class, multi_label: As in `lk.calibration.calibrate`.
        seed: Fixes the folds and the starting weights.
        verbose: Whether to show progress, on standard error.

    Returns:
        A `LabelErrors`, which prints the rows to look at first.

    Example:

    >>> x, y = np.repeat(np.eye(3), 20, axis=0), np.repeat([0, 1, 2], 20)
    >>> y[7] = 2
    >>> def build_model():
    ...     model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(3, "softmax")])
    ...     model.compile(keras.optimizers.Adam(0.2))
    ...     return model
    >>> found = lk.find_label_errors(build_model, (x, y), epochs=10, verbose=False)
    >>> found.rows.tolist(), int(found.suggested[7])
    ([7], 0)
    """
    reading = Reading(from_logits, ignore_class, None, multi_label, names)
    if not callable(build_model):
        _, source, (output,) = read_source(build_model, data, "data", batch_size, reading)
        assert isinstance(output, Output)
        return _of_predictions(output, as_labels(data), np.shape(build_model), source.index)
    for name, value in {"epochs": epochs, "batch_size": batch_size, "folds": folds}.items():
        check_integer(name, value, minimum=1)
    source = Batches(data, "data")
    x, given = _arrays(source)
    check_finite(build_model, source)
    first, batch = built(build_model, seed), take(x, slice(batch_size))
    if backend.ON_JAX:
        check_attachable(first, "the search")
    if len(given) < max(2, folds):
        raise ValueError(f"Expected at least {max(2, folds)} rows. Received: {len(given)}")
    with Progress(verbose) as progress:
        search = Search(build_model, x, epochs, batch_size, folds, seed, progress)
        scores = Runner(first).one_output(batch).values
        shape = len(given), *scores.shape[1:]
        if scores.ndim > 2 or ignore_class is not None or multi_label or _is_multi_hot(given):
            untrained = predict(first, Batches((x, given), "data", batch_size), reading)
            if are_strings(given) or untrained.axis not in (-1, None):
                raise ValueError("Expected integer labels, and the classes on the last axis.")
            return _of_predictions(
                search.cross_validate(given, untrained), given, shape, source.index
            )
        size, from_logits = inspect_output(first, batch, from_logits)
        names = None if names is None else check_names(names, size)
        ids, classes = _encoded(given, size, names)
        chances, count = search.vote(ids, size, from_logits)
    return LabelErrors(
        chances,
        ids,
        classes,
        names,
        source.index,
        most_suspect(chances, ids, count, is_beaten(chances, ids)),
    )


def _of_predictions(output: Output, y: np.ndarray, shape: Sequence[int], index: Any) -> LabelErrors:
    """`shape` is that of the predictions. Each of several sigmoids is judged by itself."""
    rows = lifted(output.rows)
    if rows.labels.ndim > 1:
        raise ValueError("Expected hard labels. Received: soft ones")
    assert rows.positions is not None
    columns = np.zeros_like(rows.labels) if rows.columns is None else rows.columns
    chances, flagged = np.empty(rows.logits.shape), np.empty(len(columns), bool)
    for own in np.split(np.argsort(columns, kind="stable"), np.bincount(columns).cumsum()[:-1]):
        if own.size:
            logits, labels = rows.logits[own], rows.labels[own]
            chances[own], count = true_class_chances(logits, labels)
            flagged[own] = most_suspect(chances[own], labels, count, is_beaten(logits, labels))
    size = output.rows.logits.shape[-1]
    classes = np.array(output.names) if are_strings(y) else np.arange(size)
    if output.sigmoids <= 1 and output.axis is not None:
        shape = shape[:-1]
    given = y.reshape(shape) if y.size == np.prod(shape) else np.where(y.any(-1), y.argmax(-1), -1)
    if given.ndim == 1 and len(given) == len(chances):
        return LabelErrors(chances, rows.labels, classes, output.names, index, flagged)
    layout = Layout(given, rows.examples, rows.positions, rows.columns)
    return LabelErrors(chances, rows.labels, classes, output.names, index, flagged, layout)


def _is_multi_hot(y: np.ndarray) -> bool:
    is_table = y.ndim == 2 and y.shape[1] > 1
    return bool(is_table and np.isin(y, (0, 1)).all() and (y.sum(1) != 1).any())


def _encoded(given: np.ndarray, size: int, names: Sequence[Any] | None) -> tuple[np.ndarray, ...]:
    labels, classes = read_labels(given, size)
    if are_strings(labels) and names is not None and {*classes} <= {*map(str, names)}:
        classes = string_classes(labels, size, names)
    if len(classes) != size:
        raise ValueError(
            f"Expected labels of the model's {size} classes. Received: {len(classes)} classes"
        )
    return encode(labels, classes), classes


def _arrays(data: Batches) -> tuple[Any, np.ndarray]:
    if isinstance(data.data, Iterator):
        raise invalid("data", "arrays, or a data set that can be read twice", "a generator")
    data.check_order()
    batches = list(data) if data.arrays is None or not data.count else [data.arrays]
    if data.arrays is not None and data.arrays.weights is not None:
        raise ValueError("Expected `data` to hold pairs `(x, y)`. Received: sample weights too")
    parts = [(for_keras(x), y) for x, y, _ in batches]
    return parts[0] if len(parts) == 1 else keras.tree.map_structure(_joined, *parts)


def _joined(*parts: np.ndarray) -> np.ndarray:
    return np.concatenate(parts)

"""Lets predictions that were saved, by any framework, stand in for a model and its data."""

import warnings
from typing import Any, NamedTuple

import keras
import numpy as np
from scipy.special import softmax

from loras_keras.classifier.batches import Batches, own_index
from loras_keras.classifier.inference import Scores, are_logits
from loras_keras.classifier.labels import (
    are_probabilities,
    are_strings,
    as_array,
    as_labels,
    check_logits,
    check_range,
)
from loras_keras.classifier.predictions import LOG_OF_ZERO, Output, Predictions, predict_each
from loras_keras.losses.compiled import Reading
from loras_keras.ops.arguments import check_integer

_MOST_LIFT = 0.005  # that all the classes of a row may gain together
_MOST_ROUNDING = 0.25  # of a row's sum
_FEWEST_ROWS, _MOST_CELLS = 20, 2**22  # to compare with a guess
_LOGITS, _PROBABILITIES = "saved_logits", "saved_probabilities"  # the names of the stand-ins


class Source(NamedTuple):
    model: keras.Model
    data: Batches
    outputs: list[Output | Reading]


def read_source(
    model: Any, data: Any, name: str, batch_size: int, reading: Reading, lifts: bool = False
) -> Source:
    """Takes a model and its data, or predictions and their labels. `name` is that of `data`.

    For predictions, the model only passes them on. With `lifts`, it adds their `least_probability`.
    """
    batch_size = check_integer("batch_size", batch_size, minimum=1)
    if isinstance(model, keras.Model):
        rows = Batches(data, name, batch_size)
        return Source(model, rows, predict_each(model, rows, reading))
    scores, labels = _checked_scores(model), as_labels(data)
    if labels.shape[:1] != scores.shape[:1]:
        raise ValueError(
            f"Expected a label for each of the {len(scores):,} predictions. "
            f"Received: labels of shape {labels.shape}"
        )
    axis = (-1 if reading.axis is None else reading.axis) % scores.ndim
    shape = [size if i == axis else None for i, size in enumerate(scores.shape)][1:]
    passing = keras.Sequential([keras.Input(shape), keras.layers.Identity(dtype="float32")])
    reading = reading._replace(names=_names(model, data, labels, reading.names))
    scores = _without_padding(scores, labels, axis, reading.ignore_class)
    if not reading.from_logits and axis and scores.shape[axis] > 1:
        scores = _normalised_if_rounded(scores, axis)
    if reading.from_logits is None:
        if axis and are_probabilities(np.moveaxis(scores, axis, -1) / 100):
            raise ValueError(
                "Expected probabilities in [0, 1]. Received: percentages; divide by 100"
            )
        reading = reading._replace(from_logits=are_logits(passing, Scores(scores), axis))
    rows = Batches((scores, labels), name)
    rows.index = shared_index(model, data)
    if lifts and not reading.from_logits:
        least = least_probability(
            np.r_[scores.ravel(), 1 - scores.ravel()], scores.shape[axis] if axis else 2
        )
        lift = keras.layers.Rescaling(1 - 2 * least, least, dtype="float32")
        passing = keras.Sequential([keras.Input(shape), lift]) if least else passing
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The model gives some labels")
        (output,) = predict_each(passing, rows, reading)
    passing.name = _LOGITS if reading.from_logits else _PROBABILITIES
    if isinstance(output, Output) and output.sigmoids <= 1:
        sample = slice(None, None, 1 + output.rows.logits.size // _MOST_CELLS)
        check_not_reversed(softmax(output.rows.logits[sample], 1), output.rows.classes[sample])
    return Source(passing, rows, [output])


def check_like_fitted(model: keras.Model, scores: Any, readings: list[dict[str, Any]]) -> None:
    """If `model` stands in for saved predictions, refuses those of another kind or order."""
    if model.name not in (_LOGITS, _PROBABILITIES) or not hasattr(scores, "shape"):
        return
    _check_column_order(scores, "the classes that were calibrated", readings[0]["names"])
    if len(scores.shape) > 2:  # padding may hold anything
        return
    values = _checked_scores(scores)
    if model.name == _PROBABILITIES:
        check_range("probabilities", values)
    elif values.ndim == 2 and values.shape[1] > 1:
        check_logits(values, may_be_probabilities=readings[0]["multi_label"])


def check_not_reversed(chances: np.ndarray, labels: np.ndarray) -> None:
    """Refuses chances (N, K) that are clearly worse than a guess, as those of other classes are."""
    gains = chances[np.arange(len(labels)), labels] - chances.mean(0)[labels]
    counts = np.bincount(labels)
    weights = 1 / (counts[labels] * np.count_nonzero(counts))  # so that a rare class counts
    error = gains.std() * np.linalg.norm(weights)
    if len(gains) >= _FEWEST_ROWS and weights @ gains < -0.01 - 5 * error:
        raise ValueError(
            "Expected the predictions' columns in the order of the labels' ids, or one column for "
            "the label 1; scikit-learn's are in the order of `model.classes_`. Received: "
            "predictions that are clearly worse than a guess"
        )


def least_probability(chances: np.ndarray, num_classes: int) -> float:
    """Returns what an exact 0 stands for, as a forest or a rounded file gives it, or else 0."""
    if chances.all():
        return 0.0
    return min(float(chances[chances > 0].min()) / 2, _MOST_LIFT / max(num_classes, 2))


def lifted(rows: Predictions) -> Predictions:
    """Puts the `least_probability` in place of each 0, whose logarithm would ruin any fit."""
    if not (is_zero := abs(rows.logits - LOG_OF_ZERO) < 1e-4).any():
        return rows
    least = least_probability(np.where(is_zero, 0, np.exp(rows.logits)), rows.logits.shape[1])
    return rows._replace(logits=np.where(is_zero, np.float32(np.log(least)), rows.logits))


def _checked_scores(values: Any) -> np.ndarray:
    expected = "Expected a `keras.Model`, or an array of its probabilities or logits"
    try:
        scores = as_array(values.detach().cpu() if hasattr(values, "detach") else values)
        if scores.dtype == object and scores.ndim:  # as pandas holds lists, and nullable numbers
            scores = np.array(scores.tolist())
    except ValueError:
        raise ValueError(
            f"{expected}. Received: rows of unequal length; pad them, and pass `ignore_class`"
        ) from None
    if scores.dtype.kind in "iub" and scores.ndim:
        raise ValueError(f"{expected}. Received: whole numbers, which look like predicted classes")
    if scores.dtype.kind != "f" or not scores.ndim:
        raise ValueError(f"{expected}. Received: a {type(values).__name__} that is not all numbers")
    if not scores.size:
        raise ValueError(f"{expected}. Received: empty input")
    return scores.astype(np.float32, copy=False)


def _without_padding(
    scores: np.ndarray, labels: np.ndarray, axis: int, ignored: int | None
) -> np.ndarray:
    """Fills the ignored rows with a real one, so that they cannot make it all look like logits."""
    rows = np.moveaxis(scores, axis, -1) if axis else scores
    if ignored is None or are_strings(labels) or labels.shape != rows.shape[: labels.ndim]:
        return scores
    if ignored in (0, 1) and labels.shape == scores.shape:  # the cells of one-hot rows
        return scores
    if not (is_padding := labels == ignored).any() or is_padding.all():
        return scores
    rows = rows.copy()
    rows[is_padding] = rows[~is_padding][0]
    return np.moveaxis(rows, -1, axis) if axis else rows


def _normalised_if_rounded(scores: np.ndarray, axis: int) -> np.ndarray:
    """Rounding to two or three decimals takes a sum of many probabilities well away from 1."""
    sums = scores.sum(axis, keepdims=True)
    for step in 1e-2, 1e-3:
        is_rounded = np.allclose(scores / step, np.rint(scores / step), rtol=0, atol=1e-3)
        most = min(step * scores.shape[axis] / 2, _MOST_ROUNDING) + 1e-6
        if is_rounded and scores.min() >= 0 and abs(sums - 1).max() <= most:
            return scores if are_probabilities(np.moveaxis(scores, axis, -1)) else scores / sums
    return scores


def _names(scores: Any, data: Any, labels: np.ndarray, given: Any) -> Any:
    """A table's columns name the classes that strings stand for, and may contradict nothing."""
    columns = [*map(str, getattr(scores, "columns", []))]
    orders = {"`names`": given, "the labels' columns": getattr(data, "columns", None)}
    orders["the class ids"] = range(len(columns))
    for title, order in orders.items():
        _check_column_order(scores, title, order)
    is_named = are_strings(labels) and {*labels.flat} <= {*columns}
    is_named |= [*map(str, getattr(data, "columns", []))] == columns
    return columns if given is None and len(columns) > 1 and is_named else given


def _check_column_order(scores: Any, title: str, order: Any) -> None:
    """Refuses a table that has the columns of `order`, but in other places."""
    columns = [*map(str, getattr(scores, "columns", []))]
    theirs = columns if order is None else [*map(str, order)]
    if theirs != columns and sorted(theirs) == sorted(columns):
        raise ValueError(
            f"Expected the predictions' columns in the order of {title}, {theirs[:5]}. "
            f"Received: {columns[:5]}"
        )


def shared_index(scores: Any, labels: Any) -> Any:
    """Returns the pandas index of the rows. One that only counts them says nothing of the other."""
    first, second = own_index([scores]), own_index([labels])
    if (
        hasattr(scores, "iloc")
        and hasattr(labels, "iloc")
        and not scores.index.equals(labels.index)
    ):
        are_both_own = all(index is not None for index in (first, second))
        if are_both_own or (first is not None and {*first} == {*labels.index}):
            raise ValueError(
                "Expected the predictions and the labels to have one index, since rows are matched "
                "by their places. Received: two that differ"
            )
    return second if first is None else first

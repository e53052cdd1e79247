"""The one reader of labels and scores for NumPy, which names what is wrong with them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops
from scipy import sparse

from loras_keras.ops.arguments import invalid

_ROUNDING = 0.02  # of a row's sum in half precision
_MOST_CLASSES = 10_000_000


def as_array(values: Any) -> np.ndarray:
    """Takes lists, arrays, sparse matrices and any tensor, and widens half precision."""
    if hasattr(values, "ragged_rank"):
        raise ValueError(
            "Expected dense arrays; pad them with `.to_tensor()`. Received: ragged rows"
        )
    values = values.toarray() if sparse.issparse(values) else values
    array = ops.convert_to_numpy(values) if ops.is_tensor(values) else np.asarray(values)
    return array.astype(np.float32) if "float16" in array.dtype.name else array


def as_labels(values: Any) -> np.ndarray:
    """Returns numbers or strings, whatever kind of object held them."""
    labels = as_array(values)
    if labels.dtype.kind not in "OST":
        return labels
    flat = [label.decode() if isinstance(label, bytes) else label for label in labels.flat]
    is_text = any(isinstance(label, str) for label in flat)
    for place, label in enumerate(flat):
        if not isinstance(label, str if is_text else int | float | np.number | np.bool_):
            raise ValueError(
                f"Expected labels that are all strings or all numbers. Received: {label!r} "
                f"in row {place * len(labels) // len(flat)}"
            )
    return np.array(flat).reshape(labels.shape)


def are_strings(labels: np.ndarray) -> bool:
    return labels.dtype.kind == "U"


def string_classes(labels: np.ndarray, size: int, names: Sequence[Any] | None = None) -> np.ndarray:
    """Returns the string for each of a model's `size` outputs: `names`, or the labels, sorted."""
    if names is not None:
        return np.array([str(name) for name in check_names(names, size)])
    if len(classes := np.unique(labels)) != size:
        raise ValueError(
            f"Expected strings for exactly the model's {size} classes, since they stand for its "
            "outputs in sorted order; otherwise pass class ids, or `names` where it is an "
            f"argument. Received: {len(classes)} classes, such as {classes[0].item()!r}"
        )
    return classes


def check_names(names: Any, size: int) -> list[Any]:
    if isinstance(names, dict | set | str) or len(names) != size:
        raise invalid("names", f"a list of {size} names", names)
    return list(names)


def read_labels(y: Any, num_classes: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Returns a vector of integers or strings, and the classes that it suggests."""
    labels = as_labels(y)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
        if num_classes not in (None, labels.shape[1]):
            raise ValueError(
                f"Expected one-hot labels for {num_classes} classes. Received: {labels.shape[1]}"
            )
        return labels.argmax(1), np.arange(labels.shape[1])
    if labels.ndim != 1:
        raise ValueError(
            "Expected one label for each row: an integer, a string or a one-hot row, and not a "
            f"soft one. Received: labels of shape {labels.shape}"
        )
    if are_strings(labels):
        return labels, np.unique(labels)
    labels = labels.astype(np.float64)
    wrong = np.flatnonzero(~((labels >= 0) & (labels < _MOST_CLASSES) & (labels == labels.round())))
    if wrong.size:
        raise ValueError(
            f"Expected labels that are strings, or class ids in [0, {_MOST_CLASSES:,}). "
            f"Received: {labels[wrong[0]]:g} in row {wrong[0]}"
        )
    return labels.astype(np.int64), np.arange(num_classes or int(labels.max()) + 1)


def encode(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Returns each label's place among the `classes`. An integer is its own place."""
    if are_strings(labels):
        order = np.argsort(texts := classes.astype(str))
        ids = order[np.searchsorted(texts, labels, sorter=order) % len(classes)]
        unknown = (texts[ids] != labels) | (not are_strings(classes))
    else:
        ids, unknown = labels, labels >= len(classes)
    if unknown.any():
        place = np.unravel_index(unknown.argmax(), unknown.shape)
        raise ValueError(
            f"Expected one of the {len(classes):,} classes, from {classes[0].item()!r} to "
            f"{classes[-1].item()!r}. Received: {labels[place].item()!r} in row {place[0]}"
        )
    return ids


def with_both_classes(scores: np.ndarray, from_logits: bool) -> np.ndarray:
    """Turns one sigmoid output, or its logit, into the scores of the classes 0 and 1."""
    if scores.shape[-1:] != (1,):
        return scores
    return np.concatenate([np.zeros_like(scores) if from_logits else 1 - scores, scores], axis=-1)


def outcomes(confidences: Any, correct: Any) -> tuple[np.ndarray, np.ndarray]:
    """Returns both as float64 vectors. Either may be a column, as a sigmoid's output is."""
    chances, right = (as_array(array).astype(np.float64) for array in (confidences, correct))
    shapes = chances.shape, (*chances.shape, 1)
    if right.shape not in shapes and chances.shape != (*right.shape, 1):
        raise ValueError(
            "Expected one confidence for each outcome. Received: "
            f"confidences.shape={chances.shape}, correct.shape={right.shape}"
        )
    check_range("confidences", chances)
    if (others := right[(right != 0) & (right != 1)]).size:
        raise ValueError(f"Expected `correct` to hold true or false. Received: {others[0]:g}")
    return chances.ravel(), right.ravel()


def check_weights(values: Any) -> np.ndarray:
    array = as_array(values).astype(np.float64)
    if (wrong := array[~((array >= 0) & (array < np.inf))]).size:
        raise ValueError(f"Expected finite sample weights of 0 or more. Received: {wrong[0]:g}")
    return array


def scored_rows(
    scores: Any, labels: Any, from_logits: bool, ignore_class: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Returns checked scores of shape (N, K) and integer labels, without the ignored rows.

    A column or a vector of sigmoids, or of their logits, gives the two classes 0 and 1.
    """
    scores, labels = as_array(scores), as_labels(labels)
    if not scores.size:
        raise ValueError("Expected at least one prediction. Received: empty input")
    scores = scores[:, None] if scores.ndim == 1 and scores.size == labels.size else scores
    if are_strings(labels) and scores.ndim > 1:
        labels = encode(labels, string_classes(labels, max(2, scores.shape[-1])))
    labels, is_labelled = labels_of(labels, scores.shape, ignore_class)
    if labels.ndim > 1:
        raise ValueError("Expected integer or one-hot labels. Received: soft or empty rows")
    is_binary = scores.shape[-1] == 1
    scores = scores.reshape(-1, scores.shape[-1]).astype(np.result_type(scores, "f4"), copy=False)
    if not is_labelled.all():
        scores, labels = scores[is_labelled], labels[is_labelled]
    scores = with_both_classes(scores, from_logits)
    check_labels(labels, scores.shape[1])
    if from_logits:
        check_logits(scores, may_be_probabilities=is_binary)
    else:
        check_probabilities(scores)
    return scores, labels.astype(np.int64)


def labels_of(
    labels: np.ndarray, shape: tuple[int, ...], ignore_class: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Returns a label for each row of scores of that shape, and whether it is not ignored.

    The labels are class ids or strings, or rows of shape (N, K) if any is soft.
    """
    if ignore_class is not None and not isinstance(ignore_class, int | np.integer):
        raise invalid("ignore_class", "an integer; for a string, its class's place", ignore_class)
    if len(shape) < 2:
        raise ValueError(
            f"Expected scores with the classes on the last axis. Received: shape {shape}"
        )
    if are_strings(labels) and labels.shape in (shape[:-1], (*shape[:-1], 1)):
        return labels.ravel(), np.ones(labels.size, bool)
    if labels.dtype.kind not in "fiub":
        raise ValueError(
            f"Expected a class id or a string for each row of scores of shape {shape}. Received: "
            f"labels of shape {labels.shape}, such as {labels.flat[0]!r}"
        )
    size = max(2, shape[-1])
    if labels.shape == (*shape[:-1], size + 1) and (labels[..., -1] < 0).all():
        labels = labels[..., :-1]  # the clusters of `StructuralSmoother.targets`
    if labels.shape == (*shape[:-1], size):
        return _of_dense_rows(labels.reshape(-1, size), ignore_class)
    if labels.shape not in (shape[:-1], (*shape[:-1], 1)):
        raise ValueError(
            "Expected one label for each row of scores. "
            f"Received: labels of shape {labels.shape} and scores of shape {shape}"
        )
    labels = labels.ravel().astype(np.float64 if labels.dtype.kind == "f" else np.int64)
    is_labelled = labels != ignore_class
    if shape[-1] == 1 and ((labels > 0) & (labels < 1)).any():
        labels = np.where(is_labelled, labels, 0)
        check_range("the labels of a sigmoid", labels)
        return _of_dense_rows(np.c_[1 - labels, labels], None)[0], is_labelled
    return labels, is_labelled


def _of_dense_rows(rows: np.ndarray, ignore_class: int | None) -> tuple[np.ndarray, np.ndarray]:
    sums = rows.sum(1)
    is_blank = ~rows.any(1) & (ignore_class is not None)
    if not (is_blank | ((abs(sums - 1) <= _ROUNDING) & (rows >= 0).all(1))).all():
        raise ValueError(
            "Expected integer, one-hot or soft labels that sum to 1; for several sigmoids, "
            "`calibrate` takes `multi_label=True`. Received: multi-hot or empty rows"
        )
    is_hard = ((rows == 0) | (rows == 1)).all(1)
    is_labelled = ~is_blank & ~(is_hard & (rows.argmax(1) == ignore_class))
    return rows.argmax(1) if is_hard.all() else rows / np.maximum(sums, 0.5)[:, None], is_labelled


def check_labels(labels: np.ndarray, num_classes: int) -> None:
    wrong = labels[~((labels >= 0) & (labels < num_classes) & (labels == labels // 1))]
    if wrong.size:
        raise ValueError(
            f"Expected integer labels in [0, {num_classes}); `ignore_class` skips padding. "
            f"Received: {wrong[0]:g}"
        )


def check_probabilities(rows: np.ndarray, advice: str = "") -> None:
    check_range("probabilities", rows, advice)
    sums = rows.sum(-1)
    if abs(worst := sums[abs(sums - 1).argmax()] - 1) > _ROUNDING:
        raise ValueError(
            "Expected probabilities that sum to 1, not logits or sigmoids. "
            f"Received: a row that sums to {worst + 1:g}"
        )


def check_logits(rows: np.ndarray, may_be_probabilities: bool = False) -> None:
    if not rows.size:
        raise ValueError("Expected at least one prediction. Received: empty input")
    if not np.isfinite(highest := rows.max(-1)).all():
        problem = "NaN" if np.isnan(highest).any() else "inf, or a row that is all −inf"
        raise ValueError(f"Expected finite logits. Received: {problem}")
    if not may_be_probabilities and are_probabilities(rows) and not (highest == 1).all():
        raise ValueError(
            "Expected logits. Received: probabilities, which sum to 1 in every row; take their log"
        )


def are_probabilities(rows: np.ndarray) -> bool:
    return bool(rows.min() >= 0 and abs(rows.sum(-1) - 1).max() <= _ROUNDING)


def check_range(name: str, values: np.ndarray, advice: str = "") -> None:
    if not values.size:
        raise ValueError("Expected at least one prediction. Received: empty input")
    lowest, highest = values.min(), values.max()
    if np.isnan(lowest):
        raise ValueError(f"Expected {name} in [0, 1]. Received: NaN")
    if lowest < 0 or highest > 1 + 1e-6:
        raise ValueError(
            f"Expected {name} in [0, 1], not logits or percentages{advice}. "
            f"Received: values from {lowest:g} to {highest:g}"
        )

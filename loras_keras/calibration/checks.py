"""Brings arrays into the form that the measures take, and names what is wrong with them."""

from typing import Any

import numpy as np
from keras import ops

_ROUNDING = 0.02  # of a row's sum in half precision


def as_array(values: Any) -> np.ndarray:
    """Takes lists, arrays and the tensors of any backend, and widens half precision."""
    array = ops.convert_to_numpy(values) if ops.is_tensor(values) else np.asarray(values)
    return array.astype(np.float32) if "float16" in array.dtype.name else array


def outcomes(confidences: Any, correct: Any) -> tuple[np.ndarray, np.ndarray]:
    """Returns both as float64 vectors."""
    chances, right = (as_array(array).astype(np.float64) for array in (confidences, correct))
    if chances.shape != right.shape:
        raise ValueError(
            "Expected one confidence for each outcome. Received: "
            f"confidences.shape={chances.shape}, correct.shape={right.shape}"
        )
    _check_range("confidences", chances)
    if (others := right[(right != 0) & (right != 1)]).size:
        raise ValueError(f"Expected `correct` to hold true or false. Received: {others[0]:g}")
    return chances.ravel(), right.ravel()


def scored_rows(
    scores: Any, labels: Any, from_logits: bool, ignore_class: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Returns checked scores of shape (N, K) and integer labels, without the ignored rows."""
    scores, labels = as_array(scores), as_array(labels)
    if not scores.size:
        raise ValueError("Expected at least one prediction. Received: empty input")
    labels = integer_labels(labels, scores.shape, ignore_class)
    scores = scores.reshape(-1, scores.shape[-1]).astype(np.result_type(scores, "f4"), copy=False)
    if ignore_class is not None:
        scores, labels = scores[labels != ignore_class], labels[labels != ignore_class]
    check_labels(labels, scores.shape[1])
    (check_logits if from_logits else check_probabilities)(scores)
    return scores, labels.astype(np.int64)


def integer_labels(
    labels: np.ndarray, shape: tuple[int, ...], ignore_class: int | None
) -> np.ndarray:
    """Returns a vector with a label for each row of scores of that shape."""
    if len(shape) < 2 or shape[-1] < 2:
        raise ValueError(
            f"Expected scores for 2 or more classes on the last axis. Received: shape {shape}"
        )
    if labels.dtype.kind not in "fiub":
        raise ValueError(f"Expected labels that are class ids. Received: {labels.flat[0]!r}")
    if labels.shape == (*shape[:-1], shape[-1] + 1) and (labels[..., -1] < 0).all():
        labels = labels[..., :-1]  # the clusters of `StructuralSmoother.targets`
    if labels.shape == shape:
        ones = (labels == 1).sum(-1)
        blank = (ones == 0) & (ignore_class is not None)
        if not (((labels == 0) | (labels == 1)).all() and ((ones == 1) | blank).all()):
            raise ValueError("Expected integer or one-hot labels. Received: soft or empty rows")
        return np.where(blank, ignore_class or 0, labels.argmax(-1)).ravel()
    if labels.shape not in (shape[:-1], (*shape[:-1], 1)):
        raise ValueError(
            "Expected one label for each row of scores. "
            f"Received: labels of shape {labels.shape} and scores of shape {shape}"
        )
    return labels.ravel()


def check_labels(labels: np.ndarray, num_classes: int) -> None:
    wrong = labels[~((labels >= 0) & (labels < num_classes) & (labels == labels // 1))]
    if wrong.size:
        raise ValueError(
            f"Expected integer labels in [0, {num_classes}); `ignore_class` skips padding. "
            f"Received: {wrong[0]:g}"
        )


def check_probabilities(rows: np.ndarray) -> None:
    _check_range("probabilities", rows)
    sums = rows.sum(-1)
    if abs(worst := sums[abs(sums - 1).argmax()] - 1) > _ROUNDING:
        raise ValueError(
            "Expected probabilities that sum to 1, not logits or sigmoids. "
            f"Received: a row that sums to {worst + 1:g}"
        )


def check_logits(rows: np.ndarray) -> None:
    if not rows.size:
        raise ValueError("Expected at least one prediction. Received: empty input")
    if not np.isfinite(highest := rows.max(-1)).all():
        problem = "NaN" if np.isnan(highest).any() else "inf, or a row that is all −inf"
        raise ValueError(f"Expected finite logits. Received: {problem}")
    if are_probabilities(rows) and not (highest == 1).all():
        raise ValueError(
            "Expected logits. Received: probabilities, which sum to 1 in every row; take their log"
        )


def are_probabilities(rows: np.ndarray) -> bool:
    return bool(rows.min() >= 0 and abs(rows.sum(-1) - 1).max() <= _ROUNDING)


def _check_range(name: str, values: np.ndarray) -> None:
    if not values.size:
        raise ValueError("Expected at least one prediction. Received: empty input")
    lowest, highest = values.min(), values.max()
    if np.isnan(lowest):
        raise ValueError(f"Expected {name} in [0, 1]. Received: NaN")
    if lowest < 0 or highest > 1 + 1e-6:
        raise ValueError(
            f"Expected {name} in [0, 1], not logits or percentages. "
            f"Received: values from {lowest:g} to {highest:g}"
        )

"""Turns integers, strings and one-hot rows into class ids."""

from typing import Any

import numpy as np

from loras_keras.calibration.checks import as_array

_MOST_CLASSES = 10_000_000


def read_labels(y: Any, num_classes: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Returns a vector of integers or strings, and the classes that it suggests."""
    labels = as_array(y)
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
    if labels.dtype.kind in "OST":
        labels = _one_type(labels)
    if labels.dtype.kind == "U":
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
    """Returns each label's place among the sorted `classes`. An integer is its own place."""
    if labels.dtype.kind == "U":
        ids = np.searchsorted(classes.astype(str), labels)
        unknown = (classes[ids % len(classes)].astype(str) != labels) | (classes.dtype.kind != "U")
    else:
        ids, unknown = labels, labels >= len(classes)
    if unknown.any():
        row = unknown.argmax()
        raise ValueError(
            f"Expected one of the {len(classes):,} classes, from {classes[0].item()!r} to "
            f"{classes[-1].item()!r}. Received: {labels[row].item()!r} in row {row}"
        )
    return ids


def _one_type(labels: np.ndarray) -> np.ndarray:
    values = [label.decode() if isinstance(label, bytes) else label for label in labels.tolist()]
    kind = str if any(isinstance(label, str) for label in values) else int | float | np.number
    for row, label in enumerate(values):
        if not isinstance(label, kind):
            raise ValueError(
                f"Expected labels that are all strings or all numbers. Received: {label!r} "
                f"in row {row}"
            )
    return np.array(values)

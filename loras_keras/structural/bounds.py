"""Bounds on the Bayes error, from the edges of a spanning tree that join different classes."""

import warnings
from typing import Any

import numpy as np

from loras_keras.classifier.batches import Batches
from loras_keras.classifier.labels import encode, read_labels
from loras_keras.structural.points import features, gather
from loras_keras.structural.spanning_tree import minimum_spanning_tree


def bayes_error_bounds(x: Any, y: Any) -> tuple[float, float]:
    """Estimates bounds on the Bayes error, which is the error of the best possible classifier.

    Let E of the edges in the Euclidean minimum spanning tree of N points join different classes,
    and let K be the number of distinct labels. Then (Li, Dasarathy and Berisha, 2020):

    ```
    lower = (K−1)/K · (1 − sqrt(max(0, 1 − K/(K−1) · E/N)))
    upper = E/N
    ```

    Both hold as N grows, and run high in many dimensions. The time grows with N².

    Args:
        x: A row of numbers for each point. Further axes are flattened.
        y: Integers, strings or one-hot rows.

    Returns:
        The lower and the upper bound, as fractions.

    Example:

    >>> x, y = [0, 1, 2, 10, 11, 12], ["a", "a", "a", "b", "b", "b"]
    >>> np.round(lk.structural.bayes_error_bounds(x, y), 3)
    array([0.092, 0.167])
    """
    points, labels = gather(Batches.of(x, y, labelled=True), features)
    ids = encode(*read_labels(labels))
    pairs, duplicates = crossings(points, ids)
    warn_of_duplicates(duplicates, len(points))
    share = len(pairs) / len(points)
    return float(lower_bound(share, max(2, len(np.unique(ids))))), share


def crossings(points: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, int]:
    """Returns the sorted classes of each edge that joins two, and the number of duplicates."""
    edges, duplicates = minimum_spanning_tree(points)
    pairs = np.sort(labels[edges], axis=1)
    return pairs[pairs[:, 0] != pairs[:, 1]], duplicates


def lower_bound(share: Any, num_classes: int) -> np.ndarray:
    chance = (num_classes - 1) / num_classes
    return chance * (1 - np.sqrt(np.maximum(0, 1 - share / chance)))


def warn_of_duplicates(duplicates: int, total: int) -> None:
    if duplicates:
        warnings.warn(
            f"{duplicates:,} of {total:,} points are duplicates. They stay, joined by edges of "
            "length 0, so copies of a row lower the estimate of the Bayes error.",
            stacklevel=3,
        )

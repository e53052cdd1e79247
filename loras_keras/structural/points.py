"""Turns a user's rows into points: finite numbers, for all the rows or for a sample of them."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from scipy import sparse

from loras_keras.classifier.batches import Batches, take
from loras_keras.classifier.labels import as_array


def gather(
    rows: Batches, function: Callable[[Any], Any], advance: Callable[[int], Any] = lambda _: None
) -> tuple[np.ndarray, Any]:
    """Returns `function` of every batch, joined, and the labels in the same order."""
    parts, labels, done = [], [], 0
    for x, y, _ in rows:
        try:
            parts.append(function(x))
        except NotFinite as error:
            raise NotFinite(error.where, done + error.row) from None
        labels.append(y)
        done += len(parts[-1])
        advance(len(parts[-1]))
    return np.concatenate(parts), np.concatenate(labels) if rows.labelled else None


def sample(
    rows: Batches, size: int, seed: int | None, function: Callable[[Any], Any] | None = None
) -> tuple[Any, np.ndarray]:
    """Returns `function` of up to `size` random rows, and their labels, in the rows' order."""
    generator = np.random.default_rng(seed)
    if function is None and rows.arrays is not None:  # a table stays a table
        chosen = np.sort(np.argsort(generator.random(len(rows.arrays.y)))[:size])
        return take(rows.arrays[:2], chosen)
    kept: list[tuple[Any, ...]] = []
    done = held = 0
    for x, y, _ in rows:
        try:
            kept.append((generator.random(len(y)), x if function is None else function(x), y))
        except NotFinite as error:
            raise NotFinite(error.where, done + error.row) from None
        done, held = done + len(y), held + len(y)
        if held > 1.5 * size:
            kept, held = [_lowest_keys(kept, size)], size
    return _lowest_keys(kept, size)[1:]


class NotFinite(ValueError):
    def __init__(self, where: str, row: int) -> None:
        super().__init__(where, row)
        self.where, self.row = where, row

    def __str__(self) -> str:
        return (
            f"Expected finite numbers in {self.where}; an `embedder` with scikit-learn's "
            f"`SimpleImputer` fills gaps. Received: NaN or inf in row {self.row}"
        )


def numbers(x: Any, where: str = "`x`") -> np.ndarray:
    """Returns a batch as finite floats."""
    if keras.tree.is_nested(x):
        raise ValueError(
            f"Expected one array in {where}; several inputs need a Keras model with one output as "
            f"the `embedder`. Received: a {type(x).__name__} of {len(x)}"
        )
    array = x.toarray() if sparse.issparse(x) else as_array(x)
    try:
        array = array.astype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Expected numbers in {where}, none missing; text needs an `embedder` that reads it, "
            f"and categories one such as scikit-learn's `ColumnTransformer`. Received: {error}"
        ) from None
    if not array.size:
        raise ValueError(f"Expected features in {where}. Received: shape {array.shape}")
    if not (finite := np.isfinite(array).reshape(len(array), -1).all(1)).all():
        raise NotFinite(where, int(finite.argmin()))
    return array


def features(x: Any, where: str = "`x`") -> np.ndarray:
    """Returns a batch as finite floats of shape (N, D)."""
    array = numbers(x, where)
    return array.reshape(len(array), -1)


def _lowest_keys(parts: list[tuple[Any, ...]], size: int) -> tuple[Any, ...]:
    columns = zip(*map(keras.tree.flatten, parts), strict=True)
    joined = keras.tree.pack_sequence_as(parts[0], list(map(np.concatenate, columns)))
    return take(joined, np.sort(np.argsort(joined[0])[:size]))

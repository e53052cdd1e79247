"""Reads arrays, memory maps, tables and data sets alike, one batch at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import keras
import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing  # public in spite of its name

from loras_keras.calibration.checks import as_array
from loras_keras.ops.arguments import invalid

_BATCH_CELLS, _BATCH_ROWS = 2**22, 4096


class Rows:
    """Inputs `x` with labels `y`, or a data set of batches that are `x` or `(x, y)`.

    An `x` is an array, a table or a list of rows, or a dict or tuple of arrays.
    """

    def __init__(self, x: Any, y: Any = None, *, labelled: bool) -> None:
        self.labelled, self.x, self.y = labelled, x, y
        self.count: int | None = None  # unknown for a data set
        if isinstance(x, Iterator | str) or not (hasattr(x, "__len__") or isinstance(x, Iterable)):
            raise invalid("x", "arrays, or a data set that can be read twice", type(x).__name__)
        if hasattr(x, "shape") or isinstance(x, list | tuple | Mapping):
            if labelled and y is None:
                raise ValueError("Expected labels `y` beside the array `x`. Received: y=None")
            self.x, self.y = _arrays(x), as_array(y) if labelled else None
            self.count = _length(self.x, self.y)
        elif y is not None:
            raise ValueError("Expected a data set to hold its own labels. Received: a `y` too")
        elif hasattr(x, "cardinality") and x.cardinality() == -1:
            raise ValueError("Expected `x` to end. Received: a data set that repeats forever")

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        empty = True
        for batch in self._batches():
            empty = False
            yield batch
        if empty:
            raise ValueError("Expected `x` to have rows. Received: empty input")

    def gather(
        self, function: Callable[[Any], Any], advance: Callable[[int], Any] = lambda _: None
    ) -> tuple[np.ndarray, Any]:
        """Returns `function` of every batch, joined, and the labels in the same order."""
        parts, labels, done = [], [], 0
        for x, y in self:
            try:
                parts.append(function(x))
            except NotFinite as error:
                raise NotFinite(error.where, done + error.row) from None
            labels.append(y)
            done += len(parts[-1])
            advance(len(parts[-1]))
        return np.concatenate(parts), np.concatenate(labels) if self.labelled else None

    def sample(
        self, size: int, seed: int | None, function: Callable[[Any], Any] | None = None
    ) -> tuple[Any, np.ndarray]:
        """Returns `function` of up to `size` random rows, and their labels, in the rows' order."""
        generator = np.random.default_rng(seed)
        if function is None and self.count is not None:  # a table stays a table
            chosen = np.sort(np.argsort(generator.random(self.count))[:size])
            return take(self.x, chosen), self.y[chosen]
        kept: list[tuple[Any, ...]] = []
        done = held = 0
        for x, y in self:
            try:
                kept.append((generator.random(len(y)), x if function is None else function(x), y))
            except NotFinite as error:
                raise NotFinite(error.where, done + error.row) from None
            done, held = done + len(y), held + len(y)
            if held > 1.5 * size:
                kept, held = [_lowest_keys(kept, size)], size
        return _lowest_keys(kept, size)[1:]

    def check_order(self) -> None:
        """Results for the rows of a data set are of no use if it shuffles them."""
        if self.count is not None:
            return
        for first, second in zip(self, self, strict=False):
            pairs = zip(*(keras.tree.flatten(x) for x, _ in (first, second)), strict=True)
            if not all(np.array_equal(a, b, equal_nan=a.dtype.kind == "f") for a, b in pairs):
                raise ValueError(
                    "Expected a data set that gives the same rows in the same order each time. "
                    "Received: one that shuffles or augments; do that after this step"
                )

    def _batches(self) -> Iterator[tuple[Any, Any]]:
        if self.count is not None:
            cells = sum(int(np.prod(array.shape[1:])) for array in keras.tree.flatten(self.x))
            size = min(max(1, _BATCH_CELLS // max(1, cells)), _BATCH_ROWS)
            for first in range(0, self.count, size):
                part = slice(first, first + size)
                yield take(self.x, part), self.y[part] if self.labelled else None
            return
        source = self.x
        if isinstance(source, keras.utils.PyDataset):
            source = map(source.__getitem__, range(len(source)))
        for batch in source:
            x, y = batch[:2] if isinstance(batch, tuple | list) and batch[1:] else (batch, None)
            if self.labelled and y is None:
                raise ValueError("Expected a data set of batches `(x, y)`. Received: no labels")
            x = keras.tree.map_structure(as_array, x)
            y = as_array(y) if self.labelled else None
            if _length(x, y):
                yield x, y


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


def take(x: Any, rows: Any) -> Any:
    return keras.tree.map_structure(lambda array: _safe_indexing(array, rows), x)


def _arrays(x: Any) -> Any:
    if isinstance(x, Mapping):
        return {key: _arrays(value) for key, value in x.items()}
    if isinstance(x, tuple) and x and all(getattr(array, "shape", ()) for array in x):
        return tuple(map(_arrays, x))
    if sparse.issparse(x):
        return x.tocsr()
    return as_array(x) if keras.ops.is_tensor(x) or not hasattr(x, "shape") else x


def _length(x: Any, y: Any) -> int:
    shapes = [array.shape for array in keras.tree.flatten([x, y]) if array is not None]
    if not all(shapes) or len({shape[0] for shape in shapes}) != 1:
        raise ValueError(
            "Expected equally many rows in the inputs and the labels; a data set must be batched. "
            f"Received: shapes {' and '.join(map(str, shapes))}"
        )
    return shapes[0][0]


def _lowest_keys(parts: list[tuple[Any, ...]], size: int) -> tuple[Any, ...]:
    columns = zip(*map(keras.tree.flatten, parts), strict=True)
    joined = keras.tree.pack_sequence_as(parts[0], list(map(np.concatenate, columns)))
    return take(joined, np.sort(np.argsort(joined[0])[:size]))

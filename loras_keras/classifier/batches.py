"""Reads arrays, memory maps, tables and data sets alike, one batch at a time."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import keras
import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing  # public in spite of its name

from loras_keras.backend import private_api
from loras_keras.classifier.labels import as_array, as_labels
from loras_keras.ops.arguments import invalid
from loras_keras.ops.labels import check_is_one_array

_BATCH_CELLS, _BATCH_ROWS = 2**22, 4096
_EXPECTED = "a tuple `(x, y)`, or a data set of such batches"


class Batch(NamedTuple):
    """`x` is an array or a table, or a dict or a list of them. Several outputs nest `y` alike."""

    x: Any
    y: Any = None
    weights: Any = None


class Batches:
    """A user's rows, which iterate as `Batch`es.

    Attributes:
        arrays: All the rows, unless they come from a data set.
        count: Their number, which is unknown for a data set.
        index: The pandas index by which the user knows the rows, if they have one of their own.
    """

    def __init__(self, data: Any, name: str, size: int | None = None, labelled: bool = True):
        """Takes `(x, y)`, `(x, y, sample_weight)` or a data set. `name` is the user's argument."""
        self.data, self.name, self.size, self.labelled = data, name, size, labelled
        self.arrays: Batch | None = None
        self.count: int | None = None
        self.index = None
        if _holds_arrays(data):
            x = _inputs(data[0], data[1])
            rows = keras.tree.flatten(x)[0].shape[:1]
            self.arrays = Batch(x, *(_by_output(values, rows) for values in data[1:]))
            self.count, self.index = self._length(self.arrays), own_index(data[:2])
        elif not isinstance(data, Iterable | keras.utils.PyDataset) or _is_array(data):
            raise invalid(name, _EXPECTED, type(data).__name__)
        elif hasattr(data, "cardinality") and data.cardinality() == -1:
            raise ValueError(f"Expected `{name}` to end. Received: a data set that repeats forever")

    @classmethod
    def of(cls, x: Any, y: Any = None, *, labelled: bool) -> Self:
        """Takes `x` and `y` as scikit-learn does, where `x` may be a data set."""
        if isinstance(x, Iterator | str) or not (hasattr(x, "__len__") or isinstance(x, Iterable)):
            raise invalid("x", "arrays, or a data set that can be read twice", type(x).__name__)
        if _is_array(x) or isinstance(x, list | tuple):
            if labelled and y is None:
                raise ValueError("Expected labels `y` beside the array `x`. Received: y=None")
            return cls((x, as_labels(y) if labelled else None), "x", labelled=labelled)
        if y is not None:
            raise ValueError("Expected a data set to hold its own labels. Received: a `y` too")
        return cls(x, "x", labelled=labelled)

    def __iter__(self) -> Iterator[Batch]:
        is_empty = True
        for batch in self._read_data_set() if self.arrays is None else self._slice(self.arrays):
            is_empty = False
            yield batch
        if is_empty:
            raise ValueError(f"Expected `{self.name}` to have rows. Received: empty input")

    def check_order(self) -> None:
        """Results for the rows of a data set are of no use if it shuffles them."""
        if not self._repeats_itself():
            raise ValueError(
                "Expected a data set that gives the same rows in the same order each time. "
                "Received: one that shuffles or augments; do that after this step"
            )

    def row_names(self, places: np.ndarray) -> list[Any] | None:
        """Returns what the user calls the rows at these places, unless a shuffle has lost that."""
        if self.index is not None:
            return self.index[places].tolist()
        hook = getattr(type(self.data), "on_epoch_end", keras.utils.PyDataset.on_epoch_end)
        may_shuffle = hook is not keras.utils.PyDataset.on_epoch_end
        if may_shuffle or private_api.has_shuffle_step(self.data) or not self._repeats_itself():
            return None
        return places.tolist()

    def _repeats_itself(self) -> bool:
        if self.arrays is not None or isinstance(self.data, Iterator):
            return self.arrays is not None
        for first, second in zip(self, self, strict=False):
            for a, b in zip(keras.tree.flatten(first), keras.tree.flatten(second), strict=True):
                is_array = isinstance(a, np.ndarray)
                if is_array and not np.array_equal(a, b, equal_nan=a.dtype.kind == "f"):
                    return False
        return True

    def _slice(self, arrays: Batch) -> Iterator[Batch]:
        cells = sum(math.prod(array.shape[1:]) for array in keras.tree.flatten(arrays.x))
        size = self.size or min(max(1, _BATCH_CELLS // max(1, cells)), _BATCH_ROWS)
        for first in range(0, self.count or 0, size):
            yield take(arrays, slice(first, first + size))

    def _read_data_set(self) -> Iterator[Batch]:
        source = self.data
        if isinstance(source, keras.utils.PyDataset):
            source = map(source.__getitem__, range(len(source)))
        for parts in source:
            has_labels = isinstance(parts, tuple | list) and len(parts) in (2, 3)
            if self.labelled and not has_labels:
                raise ValueError(f"Expected `{self.name}` to be {_EXPECTED}. Received: no labels")
            x, *others = parts if has_labels else [parts]
            x = keras.tree.map_structure(lambda part: part if _stays(part) else as_array(part), x)
            batch = Batch(x, *map(_by_output, others if self.labelled else []))
            if self._length(batch):
                yield batch

    def _length(self, batch: Batch) -> int:
        shapes = [tuple(array.shape) for array in keras.tree.flatten(batch) if array is not None]
        if not all(shapes) or len({shape[0] for shape in shapes}) != 1:
            raise ValueError(
                f"Expected equally many rows in the inputs and the labels of `{self.name}`; a data "
                f"set must be batched. Received: shapes {' and '.join(map(str, shapes))}"
            )
        return shapes[0][0]


def take(arrays: Any, rows: Any) -> Any:
    """Picks rows by their place. A table stays a table."""
    return keras.tree.map_structure(
        lambda array: None if array is None else _safe_indexing(array, rows), arrays
    )


def for_keras(x: Any) -> Any:
    """Turns tables, sparse matrices and strings into the arrays that a model takes."""

    def convert(part: Any) -> Any:
        if _stays(part):
            return part
        array = as_array(part)
        return array.astype(object) if array.dtype.kind == "U" else array

    return keras.tree.map_structure(convert, x)


def _stays(part: Any) -> bool:
    """An optional input, and TensorFlow's ragged and sparse tensors, have no NumPy form."""
    return part is None or hasattr(part, "ragged_rank") or hasattr(part, "dense_shape")


def _is_array(values: Any) -> bool:
    return hasattr(values, "shape") or isinstance(values, Mapping | str)


def _holds_arrays(data: Any) -> bool:
    """Tells `(x, y)` from a list of two or three batches."""
    if not (isinstance(data, tuple | list) and len(data) in (2, 3)) or isinstance(data[1], str):
        return False
    return not isinstance(data[1], tuple) or (isinstance(data, tuple) and _is_array(data[0]))


def _inputs(x: Any, y: Any = None) -> Any:
    if isinstance(x, Mapping):
        return {key: _inputs(value) for key, value in x.items()}
    if isinstance(x, list | tuple) and x and all(getattr(part, "shape", ()) for part in x):
        labels = next(filter(np.ndim, keras.tree.flatten(y)), y)
        rows = None if labels is None else len(labels)
        if isinstance(x, tuple) or x[0].shape[0] == rows != len(x):  # and not a list of rows
            return type(x)(map(_inputs, x))
    if sparse.issparse(x):
        return x.tocsr()
    return as_array(x) if keras.ops.is_tensor(x) or not hasattr(x, "shape") else x


def _by_output(values: Any, rows: tuple[int, ...] = ()) -> Any:
    """Keeps a dict, or a list of arrays that are not the rows, as the labels of several outputs."""
    if values is None:
        return None
    if isinstance(values, Mapping):
        return {key: _by_output(part, rows) for key, part in values.items()}
    is_nested = isinstance(values, list | tuple) and values and getattr(values[0], "shape", ())
    if is_nested and (isinstance(values, tuple) or rows != (len(values),)):
        return [_by_output(part) for part in values]
    check_is_one_array(y=values)
    return as_labels(values)


def own_index(parts: Any) -> Any:
    for part in parts:
        for table in part.values() if isinstance(part, Mapping) else [part]:
            if hasattr(table, "iloc") and table.index.tolist() != list(range(len(table))):
                return table.index
    return None

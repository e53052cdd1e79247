"""`find_label_errors`: what several robustly trained models make of each label."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
from scipy.special import log_softmax, softmax

from loras_keras.classifier.batches import Batches, for_keras, take
from loras_keras.classifier.inference import predict_rows, single_output
from loras_keras.classifier.labels import (
    are_strings,
    check_names,
    encode,
    read_labels,
    string_classes,
    with_both_classes,
)
from loras_keras.comparison.user_model import (
    Restartable,
    built,
    check_attachable,
    check_finite,
    inspect_output,
)
from loras_keras.label_errors.result import LabelErrors
from loras_keras.losses import RobustSmoothing
from loras_keras.ops.arguments import check_integer, invalid
from loras_keras.utils.progress import Progress

_LOOKS = 10  # how many of a model's epochs vote
_RARE = 2  # how many times as many rows the likeliest class has, where a label is called rare
_LOWEST = -30.0  # a log-probability; one vote may not outweigh all the others


def find_label_errors(
    build_model: Callable[[], keras.Model],
    data: Any,
    *,
    epochs: int = 20,
    batch_size: int = 32,
    folds: int = 3,
    names: Sequence[Any] | None = None,
    from_logits: bool | None = None,
    seed: int = 0,
    verbose: bool = True,
) -> LabelErrors:
    """Ranks the rows by how probably their label is wrong, and suggests a label for each.

    It trains the model with `RobustSmoothing` once without each fold. Up to ten epochs of each run
    predict all rows, and the geometric mean of those predictions judges the labels. If it doubts
    a label in favour of a class with over twice its rows, the runs are repeated with all classes
    weighing the same, and those can clear it. The function seeds the global random generators.

    Args:
        build_model: Returns a new classifier with one output, as in `lk.compare`.
        data: `(x, y)`, or a data set of such batches in a fixed order, which is read into memory.
            A label is an integer, a string or a one-hot row. Strings stand for the model's outputs
            in sorted order.
        epochs: The length of each run. Take what you would train the model for.
        batch_size: The size of the training batches.
        folds: The number of runs. With 1, the one run trains on all rows.
        names: A name for each class, for printing and plotting. If the labels are these strings,
            they stand for the outputs in this order.
        from_logits: Whether the model returns logits. By default, whether its outputs are not
            probabilities.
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
    for name, value in {"epochs": epochs, "batch_size": batch_size, "folds": folds}.items():
        check_integer(name, value, minimum=1)
    source = Batches(data, "data")
    x, given = _arrays(source)
    check_finite(build_model, source)
    batch = take(x, slice(batch_size))
    check_attachable(first := built(build_model, seed), "the search")
    size, from_logits = inspect_output(first, batch, from_logits)
    labels, classes = read_labels(given, size)
    names = None if names is None else check_names(names, size)
    if are_strings(labels) and names is not None and {*classes} <= {*map(str, names)}:
        classes = string_classes(labels, size, names)
    if len(classes) != size or len(labels) < max(2, folds):
        raise ValueError(
            f"Expected labels of the model's {size} classes, on at least {max(2, folds)} rows. "
            f"Received: {len(labels)} labels of {len(classes)} classes"
        )
    ids = encode(labels, classes)
    trainings = Restartable(build_model, RobustSmoothing(size, from_logits=from_logits), batch)
    fold_of, sizes = _deal(ids, folds, seed), np.bincount(ids, minlength=size)

    def judge(title: str, weights: np.ndarray) -> np.ndarray:
        votes = _Votes(x, from_logits, epochs)
        progress.begin(title, folds * epochs)
        advance = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: progress.advance())
        for fold in range(folds):
            if not progress.shows_bar:
                progress.say(f"{title}: training {fold + 1} of {folds}")
            rows = np.flatnonzero((fold_of != fold) | (folds == 1))
            own_x, own_ids, own_weights = take((x, ids, weights), rows)
            trainings.start(seed + fold).fit(
                own_x, own_ids, batch_size, epochs, 0, [votes, advance], sample_weight=own_weights
            )
        return softmax(votes.mean(), axis=1)

    with Progress(verbose) as progress:
        chances = judge("Looking for wrong labels", np.ones(len(ids), np.float32))
        # A model learns to doubt a rare class everywhere, and robust training then drops it.
        if (is_outnumbered := sizes[chances.argmax(1)] > _RARE * sizes[ids]).any():
            weights = len(ids) / np.count_nonzero(sizes) / sizes[ids]
            balanced = judge("Checking the rare classes", weights.astype(np.float32))
            balanced *= np.minimum(sizes / sizes[ids, None], 1)  # no help for still rarer classes
            cleared = is_outnumbered & (balanced.argmax(1) == ids)
            chances[cleared] = balanced[cleared] / balanced[cleared].sum(1, keepdims=True)
    return LabelErrors(chances, ids, classes, names, source.index)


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


def _deal(ids: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Spreads each class evenly over the folds."""
    order = np.lexsort([np.random.default_rng(seed).random(len(ids)), ids])
    return np.argsort(order) % folds


class _Votes(keras.callbacks.Callback):
    """Adds up the log-probabilities of all rows after some of the epochs, the last among them."""

    def __init__(self, x: Any, from_logits: bool, epochs: int) -> None:
        super().__init__()
        self.x, self.from_logits = x, from_logits
        self.epochs = range(epochs - 1, -1, -math.ceil(epochs / _LOOKS))
        self.total: Any = 0
        self.count = 0

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if epoch not in self.epochs:
            return
        scores = single_output(predict_rows(self.model, self.x))
        if scores.ndim != 2:
            raise ValueError(
                f"Expected one prediction for each row. Received: outputs of shape {scores.shape}"
            )
        if np.isnan(scores).any():
            raise ValueError(
                f"Expected finite predictions. Received: NaN after epoch {epoch + 1}; scale the "
                "inputs, or lower the learning rate"
            )
        scores = with_both_classes(scores, self.from_logits)
        log_p = log_softmax(scores, axis=1) if self.from_logits else np.log(scores + 1e-30)
        self.total, self.count = self.total + np.maximum(log_p, _LOWEST), self.count + 1

    def mean(self) -> np.ndarray:
        return self.total.astype(np.float64) / self.count

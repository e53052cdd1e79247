"""Runs a model over labelled data, and keeps the logits of the rows that count."""

import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from scipy.optimize import linear_sum_assignment

from loras_keras.classifier import labels as reader
from loras_keras.classifier.batches import Batches
from loras_keras.classifier.inference import Runner, Scores, are_logits
from loras_keras.classifier.wrapper import Wrapper
from loras_keras.losses.compiled import Reading, compiled_losses, compiled_readings, in_order_of
from loras_keras.ops.arguments import invalid
from loras_keras.ops.labels import MASKED

_MOST_CELLS = 2**30  # 4 GB of logits
_MOST_CLASSES_TO_MATCH = 2000
_TINY, _EPSILON = float(np.finfo("float32").tiny), float(np.finfo("float32").eps)
LOG_OF_ZERO = math.log(_TINY)


class Predictions(NamedTuple):
    """One output's rows. A single sigmoid has the logits of two classes."""

    logits: np.ndarray  # (N, K)
    labels: np.ndarray  # integers, or soft rows (N, K)
    examples: np.ndarray  # the sequence or image that each row is part of
    weights: np.ndarray | None = None
    columns: np.ndarray | None = None  # which of a multi-label model's sigmoids each row is
    positions: np.ndarray | None = None  # where in its flattened sequence or image each row is

    def take(self, rows: np.ndarray | slice) -> "Predictions":
        return Predictions(*(None if field is None else field[rows] for field in self))  # type: ignore[arg-type]

    @property
    def classes(self) -> np.ndarray:
        return self.labels if self.labels.ndim == 1 else self.labels.argmax(1)

    @property
    def row_weights(self) -> np.ndarray:
        return np.ones(len(self.labels)) if self.weights is None else self.weights

    def position_of(self, row: int) -> int | None:
        """Returns where a row is in its example, if an example has several."""
        has_several = self.positions is not None and self.positions.any()
        return int(self.positions[row]) if has_several else None  # type: ignore[index]

    def share_of(self, k: int) -> np.ndarray:
        """Returns how much of each row's label is class k."""
        return self.labels[:, k] if self.labels.ndim == 2 else (self.labels == k).astype(float)


class Output(NamedTuple):
    """The predictions of one output, and how they were read."""

    rows: Predictions
    from_logits: bool
    axis: int | None  # of the classes; None for a vector with one sigmoid for each row
    sigmoids: int  # how many, or 0 for a softmax
    ignore_class: int | None = None
    names: list[str] | None = None  # of the classes, if the user gave any
    loss: Any = None  # that the output is compiled with

    @property
    def reading(self) -> Reading:
        return Reading(
            self.from_logits, self.ignore_class, self.axis, self.sigmoids > 1, self.names
        )


def predict(model: keras.Model, data: Batches, given: Reading) -> Output:
    """Returns the model's one output for every row of `data` that counts."""
    outputs = predict_each(model, data, given)
    if len(outputs) != 1 or not isinstance(outputs[0], Output):
        raise ValueError(f"Expected a model with one output. Received: {len(outputs)} outputs")
    return outputs[0]


def predict_each(model: keras.Model, data: Batches, given: Reading) -> list[Output | Reading]:
    """Returns each output for every row of `data` that counts.

    A row does not count if it is masked, has `ignore_class`, or has the sample weight 0. Of an
    output without labels, there is only how it would be read.
    """
    runner = Runner(model)
    collectors: list[_OutputCollector] = []
    for batch in data:
        outputs, (_, y, weights) = runner.run(batch)
        if not collectors:
            if given.names is not None and len(outputs) > 1:
                raise invalid("names", "none, for a model with several outputs", given.names)
            known = known_readings(model, runner.structure)
            collectors = [_OutputCollector(model, given, each, data.name) for each in known]
        labels = in_order_of(model, runner.structure, y, "the labels")
        if len(labels) != len(outputs):
            raise ValueError(
                f"Expected labels for each of the model's {len(outputs)} outputs, as a list or a "
                f"dict. Received: labels for {len(labels)}"
            )
        each_weights = in_order_of(model, runner.structure, weights, "the sample weights")
        if len(each_weights) == 1:
            each_weights *= len(outputs)
        parts = zip(collectors, outputs, labels, each_weights, strict=True)
        for index, (collector, scores, own_labels, own_weights) in enumerate(parts):
            try:
                if own_labels is not None:
                    collector.add(scores, own_labels, own_weights)
            except ValueError as error:
                if len(outputs) > 1:
                    error.add_note(
                        f"This is about output {index}. If it is no classifier, give the labels "
                        "as a dict that leaves it out."
                    )
                raise
    if not any(collector.cells for collector in collectors):
        raise ValueError(f"Expected `{data.name}` to have rows that count. Received: empty input")
    pairs = zip(collectors, known_losses(model, runner.structure), strict=True)
    return [
        each.result()._replace(loss=loss) if each.cells else each.reading for each, loss in pairs
    ]


def known_losses(model: keras.Model, outputs: Any) -> list[Any]:
    """Returns each output's compiled loss, which for an uncompiled wrapper is the inner model's."""
    own = compiled_losses(model, outputs)
    return (
        known_losses(model.model, outputs) if isinstance(model, Wrapper) and not any(own) else own
    )


def known_readings(model: keras.Model, outputs: Any) -> list[Reading]:
    """Returns what the compiled losses say of each output, or else what a wrapper has kept."""
    own = compiled_readings(model, outputs)
    if not isinstance(model, Wrapper):
        return own
    kept = model.kept_readings() or known_readings(model.model, outputs)
    return [first.filled_from(second) for first, second in zip(own, kept, strict=True)]


class _OutputCollector:
    """Checks one output and its labels batch by batch. The first batch settles how to read them."""

    def __init__(self, model: keras.Model, given: Reading, known: Reading, name: str) -> None:
        self.model, self.given, self.name = model, given, name
        self.reading = given.filled_from(known)
        self.parts: list[tuple[np.ndarray, ...]] = []
        self.examples = self.cells = 0

    def add(self, output: Scores, y: np.ndarray, weights: Any) -> None:
        is_vector = output.values.ndim == 1
        axis = -1 if is_vector or self.reading.axis is None else self.reading.axis
        axis = -1 if axis == output.values.ndim - 1 else axis
        if not self.parts and self.given.from_logits is None:
            from_logits = are_logits(self.model, output, axis, self.reading.from_logits)
            self.reading = self.reading._replace(from_logits=from_logits)
        from_logits = bool(self.reading.from_logits)
        scores, behind = (
            np.moveaxis(x[:, None] if is_vector else x, axis, -1)
            for x in (output.values, output.values if output.logits is None else output.logits)
        )
        y = np.moveaxis(y, axis, -1) if y.ndim == scores.ndim else y
        if not self.parts:
            self.axis, self.sigmoids = None if is_vector else axis, self._sigmoids(scores, y)
        counted = _spread(1 if output.mask is None else output.mask, scores.shape[:-1]) != 0
        weights = 1 if weights is None else reader.check_weights(weights)
        weights = _spread(weights, scores.shape[:-1])
        examples, positions = np.divmod(np.arange(counted.size), math.prod(scores.shape[1:-1]))
        examples, columns = self.examples + examples, np.zeros_like(examples)
        self.examples += len(scores)
        if self.sigmoids > 1:
            if y.shape != scores.shape:
                raise ValueError(
                    f"Expected a label of 0 or 1 for each output. Received: labels of shape "
                    f"{y.shape} and outputs of shape {scores.shape}"
                )
            columns = np.tile(np.arange(self.sigmoids), counted.size)
            counted, weights, examples, positions = (
                np.repeat(x, self.sigmoids) for x in (counted, weights, examples, positions)
            )
            scores, behind, y = (x[..., None] for x in (scores, behind, y))
        labels, is_labelled = reader.labels_of(y, scores.shape, self.reading.ignore_class)
        counted = counted & is_labelled & (weights > 0)
        scores, behind = (x.reshape(-1, x.shape[-1])[counted] for x in (scores, behind))
        logits = reader.with_both_classes(scores if from_logits else behind, True)
        if counted.any() and not from_logits:
            advice = "; for a model that returns logits, pass `from_logits=True`"
            reader.check_probabilities(reader.with_both_classes(scores, False), advice)
            logits = _log(scores) if output.logits is None else logits
        logits[logits <= MASKED] = -np.inf
        self.parts.append(
            (logits, *(x[counted] for x in (labels, examples, weights, columns, positions)))
        )
        self.cells += logits.size
        if self.cells > _MOST_CELLS:
            raise ValueError(
                f"The logits of `{self.name}` pass the limit of {_MOST_CELLS:,} numbers at example "
                f"{self.examples:,}. Pass a sample of it."
            )

    def result(self) -> Output:
        logits, labels, *others = zip(*self.parts, strict=True)
        self.parts, size, names = [], logits[0].shape[1], None
        if self.reading.names is not None:
            names = [*map(str, reader.check_names(self.reading.names, max(size, self.sigmoids)))]
        if has_strings := reader.are_strings(labels[0]):
            classes = reader.string_classes(np.concatenate(labels), size, names)
            labels, names = (reader.encode(np.concatenate(labels), classes),), classes.tolist()
        reader.check_labels(np.concatenate([y for y in labels if y.ndim == 1] or [[0]]), size)
        if any(y.ndim == 2 for y in labels):
            labels = tuple(y if y.ndim == 2 else np.eye(size)[y.astype(int)] for y in labels)
        z, y, examples, weights, columns, positions = map(np.concatenate, (logits, labels, *others))
        del logits
        reader.check_logits(z, may_be_probabilities=self.sigmoids > 0)
        y = y.astype(np.int64 if y.ndim == 1 else np.float64, copy=False)
        relative = None if (weights == 1).all() else weights / weights.mean()
        rows = Predictions(
            z, y, examples, relative, columns if self.sigmoids > 1 else None, positions
        )
        from_logits, ignored = bool(self.reading.from_logits), self.reading.ignore_class
        if has_strings and ignored is not None:
            rows = rows.take(y != ignored)
        if names and self.reading.names is None:
            _check_string_order(rows, names)
        of_labels = rows.logits[np.arange(len(rows.labels)), rows.classes]
        if not from_logits and (abs(of_labels - LOG_OF_ZERO) < 1e-5).any():
            warnings.warn(
                f"The model gives some labels of `{self.name}` the probability 0, which hides how "
                "wrong it is and skews the calibration. Use a model that returns logits.",
                stacklevel=2,
            )
        return Output(rows, from_logits, self.axis, self.sigmoids, ignored, names)

    def _sigmoids(self, scores: np.ndarray, y: np.ndarray) -> int:
        """Without a loss that says so, several sigmoids show in outputs and multi-hot labels."""
        size, multi_label = scores.shape[-1], self.reading.multi_label
        sums_to_one = not self.reading.from_logits and reader.are_probabilities(scores)
        if multi_label is None and y.shape == scores.shape and y.dtype.kind in "fiub":
            has_several = (y.sum(-1) > 1.05).any()
            multi_label = has_several or not (self.reading.from_logits or sums_to_one)
        return size if size == 1 or (multi_label and not sums_to_one) else 0


def _check_string_order(rows: Predictions, names: Sequence[str]) -> None:
    """Strings are taken in sorted order, which is a guess about how the model was trained."""
    if (size := len(names)) > _MOST_CLASSES_TO_MATCH:
        return
    pairs = rows.labels * size + rows.logits.argmax(1)
    counts = np.bincount(pairs, minlength=size * size).reshape(size, size)
    labels, outputs = linear_sum_assignment(counts, maximize=True)
    best, now = counts[labels, outputs], counts.diagonal()
    gains = best - now
    if best.sum() > len(pairs) / 2 and gains.sum() > 4 * math.sqrt((best + now)[gains != 0].sum()):
        label = int(gains.argmax())
        raise ValueError(
            f"The strings were matched to the model's outputs in sorted order, but the rows of "
            f"{names[label]!r} look like output {outputs[label]} and not {label}. Find the order "
            "of the model's outputs, and pass it as `names`."
        )


def _log(probabilities: np.ndarray) -> np.ndarray:
    """A float32 sigmoid rounds to 1 far sooner than it rounds to 0."""
    if probabilities.shape[1] == 1:
        probabilities = np.c_[np.maximum(1 - probabilities, _EPSILON / 2), probabilities]
    return np.log(np.maximum(probabilities, _TINY))


def _spread(values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Lets one value stand for a whole sequence or image."""
    values = np.reshape(values, (*np.shape(values), *[1] * len(shape))[: len(shape)])
    return np.broadcast_to(values, shape).ravel()

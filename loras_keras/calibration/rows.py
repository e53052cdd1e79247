"""One output's logits, labels and weights, collected from the batches and checked."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np

from loras_keras.calibration import checks
from loras_keras.calibration.outputs import Reading
from loras_keras.ops.crossentropy import MASKED

_MOST_CELLS = 2**30  # 4 GB of logits
_TINY, _EPSILON = float(np.finfo("float32").tiny), float(np.finfo("float32").eps)


class Predictions(NamedTuple):
    """One output's rows. A single sigmoid has the logits of two classes."""

    logits: np.ndarray  # (N, K)
    labels: np.ndarray  # integers, or soft rows (N, K)
    examples: np.ndarray  # the sequence or image that each row is part of
    weights: np.ndarray | None = None
    columns: np.ndarray | None = None  # which of a multi-label model's sigmoids each row is

    def take(self, rows: np.ndarray) -> "Predictions":
        return Predictions(*(None if field is None else field[rows] for field in self))  # type: ignore[arg-type]

    @property
    def classes(self) -> np.ndarray:
        return self.labels if self.labels.ndim == 1 else self.labels.argmax(1)


class Output(NamedTuple):
    rows: Predictions
    from_logits: bool
    axis: int | None  # of the classes; None for a vector with one sigmoid for each row
    sigmoids: int  # how many, or 0 for a softmax


class Collector:
    def __init__(self, reading: Reading, name: str) -> None:
        self.reading, self.name = reading, name
        self.parts: list[tuple[np.ndarray, ...]] = []
        self.examples = self.cells = 0

    def add(self, output: dict[str, np.ndarray], y: np.ndarray, weights: Any) -> None:
        if "logits" in output and not self.reading.is_stated:  # Keras's losses see through it too
            self.reading = self.reading._replace(from_logits=False)
        from_logits, ignored = bool(self.reading.from_logits), self.reading.ignore_class
        is_vector = output["scores"].ndim == 1
        axis = -1 if is_vector or self.reading.axis is None else self.reading.axis
        scores, behind = (
            np.moveaxis(x[:, None] if is_vector else x, axis, -1)
            for x in (output["scores"], output.get("logits", output["scores"]))
        )
        y = np.moveaxis(y, axis, -1) if y.ndim == scores.ndim else y
        if not self.parts:
            self.axis, self.sigmoids = None if is_vector else axis, self._sigmoids(scores, y)
        counted = _spread(output.get("mask", 1), scores.shape[:-1]) != 0
        weights = _spread(1 if weights is None else checks.weights(weights), scores.shape[:-1])
        examples = self.examples + np.arange(counted.size) // math.prod(scores.shape[1:-1])
        columns = np.zeros_like(examples)
        self.examples += len(scores)
        if self.sigmoids > 1:
            if y.shape != scores.shape:
                raise ValueError(
                    f"Expected a label of 0 or 1 for each output. Received: labels of shape "
                    f"{y.shape} and outputs of shape {scores.shape}"
                )
            columns = np.tile(np.arange(self.sigmoids), counted.size)
            counted, weights, examples = (
                np.repeat(x, self.sigmoids) for x in (counted, weights, examples)
            )
            scores, behind, y = (x[..., None] for x in (scores, behind, y))
        labels, is_labelled = checks.labels_of(y, scores.shape, ignored)
        counted = counted & is_labelled & (weights > 0)
        scores, behind = (x.reshape(-1, x.shape[-1])[counted] for x in (scores, behind))
        logits = checks.with_both_classes(scores if from_logits else behind, True)
        if counted.any() and not from_logits:
            advice = "; for a model that returns logits, pass `from_logits=True`"
            checks.check_probabilities(checks.with_both_classes(scores, False), advice)
            logits = logits if "logits" in output else _log(scores)
        self.parts.append((logits, *(x[counted] for x in (labels, examples, weights, columns))))
        self.cells += logits.size
        if self.cells > _MOST_CELLS:
            raise ValueError(
                f"The logits of `{self.name}` pass the limit of {_MOST_CELLS:,} numbers at example "
                f"{self.examples:,}. Pass a sample of it."
            )

    def result(self) -> Output:
        logits, labels, *others = zip(*self.parts, strict=True)
        size = logits[0].shape[1]
        checks.check_labels(np.concatenate([y for y in labels if y.ndim == 1] or [[0]]), size)
        if any(y.ndim == 2 for y in labels):
            labels = tuple(y if y.ndim == 2 else np.eye(size)[y.astype(int)] for y in labels)
        z, y, examples, weights, columns = map(np.concatenate, (logits, labels, *others))
        checks.check_logits(z, may_be_probabilities=self.sigmoids > 0)
        z[z <= MASKED] = -np.inf
        y = y.astype(np.int64 if y.ndim == 1 else np.float64)
        relative = None if (weights == 1).all() else weights / weights.mean()
        rows = Predictions(z, y, examples, relative, columns if self.sigmoids > 1 else None)
        of_labels = z[np.arange(len(y)), rows.classes]
        if not self.reading.from_logits and (abs(of_labels - math.log(_TINY)) < 1e-5).any():
            warnings.warn(
                f"The model gives some labels of `{self.name}` the probability 0, which hides how "
                "wrong it is and skews the calibration. Use a model that returns logits.",
                stacklevel=2,
            )
        return Output(rows, bool(self.reading.from_logits), self.axis, self.sigmoids)

    def _sigmoids(self, scores: np.ndarray, y: np.ndarray) -> int:
        """Without a loss that says so, several sigmoids show in outputs and multi-hot labels."""
        size, multi_label = scores.shape[-1], self.reading.multi_label
        sums_to_one = not self.reading.from_logits and checks.are_probabilities(scores)
        if multi_label is None and y.shape == scores.shape and y.dtype.kind in "fiub":
            has_several = (y.sum(-1) > 1.05).any()
            multi_label = has_several or not (self.reading.from_logits or sums_to_one)
        return size if size == 1 or (multi_label and not sums_to_one) else 0


def _log(probabilities: np.ndarray) -> np.ndarray:
    """A float32 sigmoid rounds to 1 far sooner than it rounds to 0."""
    if probabilities.shape[1] == 1:
        probabilities = np.c_[np.maximum(1 - probabilities, _EPSILON / 2), probabilities]
    return np.log(np.maximum(probabilities, _TINY))


def _spread(values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Lets one value stand for a whole sequence or image."""
    values = np.reshape(values, (*np.shape(values), *[1] * len(shape))[: len(shape)])
    return np.broadcast_to(values, shape).ravel()

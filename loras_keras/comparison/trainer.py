"""Builds, trains and scores the user's model, one run at a time."""

import copy
import functools
import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from loras_keras.backend import private_api
from loras_keras.callbacks import AlphaSchedule
from loras_keras.classifier.batches import Batches, for_keras
from loras_keras.classifier.inference import single_output
from loras_keras.classifier.labels import are_probabilities, are_strings, encode, string_classes
from loras_keras.classifier.predictions import Predictions, predict
from loras_keras.comparison.log import Run, digest
from loras_keras.comparison.methods import Method, Task
from loras_keras.comparison.scores import halves, of_classes, score
from loras_keras.comparison.user_model import (
    built,
    check_attachable,
    check_finite,
    compiled,
    inspect_output,
    needs_attaching,
)
from loras_keras.losses.compiled import Reading, reading_of
from loras_keras.metrics import NegativeLogLikelihood
from loras_keras.metrics.accuracy import Accuracy
from loras_keras.ops.arguments import by_class, invalid
from loras_keras.structural import StructuralSmoother

_UNSIGNED = "uint16", "uint32", "uint64"  # which PyTorch lacks
_ALLOWED = "class_weight", "callbacks", "shuffle", "steps_per_epoch", "validation_freq"


class Trainer:
    """Checks the model and the data with an untrained model, so that mistakes show at once."""

    def __init__(
        self,
        build_model: Callable[[], keras.Model],
        data: dict[str, Any],
        *,
        epochs: int,
        batch_size: int,
        from_logits: bool | None,
        ignore_class: int | None,
        axis: int | None,
        fit: Any,
    ) -> None:
        self.first = model = built(build_model, 0)
        for name, rows in data.items():
            if isinstance(rows, Iterator):
                raise ValueError(
                    f"Expected `{name}` to be readable many times, as arrays and data sets are. "
                    f"Received: a {type(rows).__name__}"
                )
        self.build_model = build_model
        self.data = {name: Batches(rows, name, batch_size) for name, rows in data.items()}
        self.epochs, self.batch_size = epochs, batch_size
        self.smoothers: dict[str, StructuralSmoother | None] = {}
        for rows in self.data.values():
            check_finite(build_model, rows)
        batch = next(iter(self.data["train"]))
        of_loss = reading_of(keras.tree.flatten(getattr(model, "loss", None))[0])
        given = Reading(None, ignore_class, axis).filled_from(of_loss)
        ignore_class, axis = given.ignore_class, -1 if given.axis is None else given.axis
        size, from_logits = inspect_output(model, batch.x, from_logits, axis)
        self.classes = None  # the string of each output, if the labels are strings
        if are_strings(single_output(batch.y)):
            strings = [np.unique(single_output(batch.y)) for batch in self.data["train"]]
            self.classes = string_classes(np.concatenate(strings), size)
        arguments = {"from_logits": from_logits, "ignore_class": ignore_class, "axis": axis}
        self.task = Task(size, arguments, functools.cache(self._label_counts))
        self.options = FitOptions(fit, self.task.label_counts, self.classes)
        validation, test = self._predict(model)
        if test is None:
            halves(validation)
        labels = (test or validation).labels
        commonest = np.full_like(labels, self.task.label_counts().argmax())
        self.baseline = of_classes(labels, commonest)
        optimizer = getattr(model, "optimizer", None)
        self.network = digest(
            [tuple(weight.shape) for weight in model.weights],
            optimizer and keras.optimizers.serialize(optimizer),
        )

    def describe(self) -> dict[str, Any]:
        """Returns what must be equal for runs to be compared. Of data sets, only their counts."""
        data = {
            name: [sum(1 for _ in rows), self._label_counts(name).round()]
            if rows.arrays is None
            else (for_keras(rows.arrays.x), *(a for a in rows.arrays[1:] if a is not None))
            for name, rows in self.data.items()
        }
        return {
            "epochs": self.epochs,
            "batch_size": self.batch_size,
            **self.task.arguments,
            "network": self.network,
            "data": digest(data),
            "fit": self.options.describe() and digest(self.options.describe()),
        }

    def run(
        self, method: Method, alpha: float | None, seed: int, *callbacks: Any
    ) -> tuple[Run, keras.Model]:
        """Returns the scores, and the user's model."""
        smoother = self._smoother(method)
        began = time.monotonic()
        inner = built(self.build_model, seed, self.first)
        loss, schedules = method.start(self.task, alpha, smoother)
        feed = self._feed(smoother, "train") | self.options.for_a_run()
        if isinstance(feed["x"], Iterator) and "class_weight" in feed:  # Keras refuses that pair
            feed["x"] = _weighed(feed["x"], feed.pop("class_weight"))
        feed["callbacks"] = [*schedules, *feed["callbacks"], *callbacks]
        metrics = None
        if self.options.has_callbacks or any(schedule.patience for schedule in schedules):
            metrics = self._metrics(inner)
            feed |= self._validation(smoother)
        model = compiled(inner, loss, metrics)
        keras.utils.set_random_seed(seed)  # the same batches, whatever the loss has drawn
        model.fit(**feed, epochs=self.epochs, verbose=0)
        scores = score(*self._predict(inner)) | {"seconds": round(time.monotonic() - began, 1)}
        return {"method": method.name, "alpha": alpha, "seed": seed, **scores}, inner

    def prepare(self, method: Method, alphas: Sequence[float | None]) -> str | None:
        """Shows a method's mistakes before any training. Returns what a smoother found."""
        smoother = self._smoother(method)
        for alpha in alphas:
            if needs_attaching(method.start(self.task, alpha, smoother)[0]):
                check_attachable(self.first, f"the method {method.name!r}")
        return None if smoother is None else smoother._headline()

    def _smoother(self, method: Method) -> StructuralSmoother | None:
        """Fits a structural method's smoother once, for all its runs."""
        if method.name not in self.smoothers:
            smoother, rows = method.new_smoother(self.task), self.data["train"]
            if smoother is not None:
                smoother.fit(*([rows.data] if rows.arrays is None else rows.arrays[:2]))
            self.smoothers[method.name] = smoother
        return self.smoothers[method.name]

    def _metrics(self, model: keras.Model) -> list[Any]:
        """Gives callbacks the model's own metrics to watch, and `accuracy` and `nll`."""
        own = [metric for metric in private_api.compiled_metrics(model) if metric != "accuracy"]
        names = [getattr(metric, "name", metric) for metric in own]
        ours = (kind(**self.task.arguments) for kind in (Accuracy, NegativeLogLikelihood))
        return own + [metric for metric in ours if metric.name not in names]

    def _validation(self, smoother: StructuralSmoother | None) -> dict[str, Any]:
        feed = self._feed(smoother, "validation")
        arrays = tuple(feed[key] for key in ("x", "y", "sample_weight") if key in feed)
        return {
            "validation_data": arrays if "y" in feed else feed["x"],
            "validation_steps": feed.get("steps_per_epoch"),
        }

    def _feed(self, smoother: StructuralSmoother | None, name: str) -> dict[str, Any]:
        """Returns the arguments that would give `fit` those rows to train on."""

        def converted(x: Any, y: Any, weights: Any) -> tuple[Any, ...]:
            y = self._ids(y) if smoother is None else smoother.targets(x, y)
            return keras.utils.pack_x_y_sample_weight(for_keras(x), y, weights)

        rows = self.data[name]
        if rows.arrays is not None:
            feed = zip(("x", "y", "sample_weight"), converted(*rows.arrays), strict=False)
            return dict(feed, batch_size=self.batch_size)
        if smoother is None and self.classes is None:
            return {"x": rows.data, "shuffle": False}
        batches = (converted(*batch) for _ in itertools.count() for batch in rows)
        return {"x": batches, "steps_per_epoch": sum(1 for _ in rows), "shuffle": False}

    def _ids(self, y: Any) -> Any:
        if self.classes is not None:
            return encode(single_output(y), self.classes)
        return y.astype(np.int64) if str(getattr(y, "dtype", "")) in _UNSIGNED else y

    def _predict(self, model: keras.Model) -> tuple[Predictions, Predictions | None]:
        def rows_of(name: str) -> Predictions:
            reading = Reading(**self.task.arguments, multi_label=False, names=self.classes)
            rows = predict(model, self.data[name], reading).rows
            if rows.labels.ndim > 1 or rows.weights is not None:
                raise ValueError(
                    f"Expected `{name}` to have hard labels, and sample weights of 0 or 1. "
                    f"Received: {'soft labels' if rows.labels.ndim > 1 else 'other weights'}"
                )
            return rows

        return rows_of("validation"), rows_of("test") if "test" in self.data else None

    def _label_counts(self, name: str = "train") -> np.ndarray:
        size, axis = self.task.num_classes, self.task.arguments["axis"]
        counts = np.zeros(size)
        for batch in self.data[name]:
            y = single_output(self._ids(batch.y))
            rows = np.moveaxis(y, axis, -1) if y.ndim > 1 and y.shape[axis] == size else None
            if rows is not None and (y.dtype.kind == "f" or are_probabilities(rows)):
                counts += rows.reshape(-1, size).sum(0)
            else:
                kept = (y >= 0) & (y < size) & (y != self.task.arguments["ignore_class"])
                counts += np.bincount(y[kept].astype(int), minlength=size)
        return counts


def _weighed(batches: Iterator[Any], class_weight: dict[int, float]) -> Iterator[Any]:
    """Turns class weights into the sample weights of batches that we generate."""
    weights = np.array([class_weight[k] for k in range(len(class_weight))], np.float32)
    for x, targets, *own in batches:
        classes = (
            targets.argmax(1) if targets.ndim > 1 and targets.shape[1] > 1 else targets.ravel()
        )
        yield x, targets, weights[classes] * (np.ravel(own[0]) if own else 1)


class FitOptions:
    """The user's own arguments for `fit`, as each run gets them."""

    def __init__(self, given: Any, label_counts: Callable[[], np.ndarray], classes: Any) -> None:
        if not isinstance(given, Mapping | None) or not {*(given or {})} <= {*_ALLOWED}:
            expected = f"a dict of {', '.join(_ALLOWED)}; the others are arguments of `compare`"
            raise invalid("fit", expected, list(given) if isinstance(given, Mapping) else given)
        self._options = {key: value for key, value in (given or {}).items() if value is not None}
        self._callbacks = keras.tree.flatten(self._options.pop("callbacks", []))
        if any(isinstance(callback, AlphaSchedule) for callback in self._callbacks):
            raise ValueError(
                "Expected an `AlphaSchedule` in `methods`, as `{name: (method, schedule)}`. "
                "Received: one in `fit`, where it would change every method"
            )
        if "class_weight" in self._options:
            weights = self._options["class_weight"]
            if classes is not None and hasattr(weights, "items"):
                ids = {name: k for k, name in enumerate(classes)}
                weights = {ids.get(key, key): weight for key, weight in weights.items()}
            self._options["class_weight"] = _weights(weights, label_counts())

    @property
    def has_callbacks(self) -> bool:
        return bool(self._callbacks)

    def for_a_run(self) -> dict[str, Any]:
        """Callbacks remember their best score, so each run has its own copies."""
        return {**self._options, "callbacks": list(map(copy.copy, self._callbacks))}

    def describe(self) -> Any:
        """Returns what tells these options from others, or `None` if there are none."""
        callbacks = [
            [
                type(c).__name__,
                {k: v for k, v in vars(c).items() if isinstance(v, str | int | float)},
            ]
            for c in self._callbacks
        ]
        return [self._options, callbacks] if self._options or callbacks else None


def _weights(given: Any, counts: np.ndarray) -> dict[int, float]:
    if isinstance(given, str) and given == "balanced":
        given = counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)
    elif isinstance(given, str):
        raise invalid("class_weight", "'balanced', or a weight for each class", given)
    weights = by_class("class_weight", given if hasattr(given, "items") else dict(enumerate(given)))
    if max(weights, default=0) >= len(counts):
        raise invalid("class_weight", f"classes in [0, {len(counts)})", weights)
    return {k: weights.get(k, 1.0) for k in range(len(counts))}

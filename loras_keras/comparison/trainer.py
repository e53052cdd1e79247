"""Builds, trains and scores the user's model, one run at a time."""

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np

from loras_keras.backend import private_api
from loras_keras.calibration import checks, predictions
from loras_keras.calibration.outputs import Reading
from loras_keras.calibration.rows import Predictions
from loras_keras.comparison.accuracy import Accuracy
from loras_keras.comparison.fit_options import FitOptions
from loras_keras.comparison.log import Run, digest
from loras_keras.comparison.methods import Method, Task
from loras_keras.comparison.scores import halves, of_classes, score
from loras_keras.comparison.user_model import built, compiled, inspect_output
from loras_keras.metrics import NegativeLogLikelihood
from loras_keras.structural import StructuralSmoother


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
        axis: int,
        fit: Any,
    ) -> None:
        self.first = model = built(build_model, 0)
        for name, rows in data.items():
            if isinstance(rows, Iterator):
                raise ValueError(
                    f"Expected `{name}` to be readable many times, as arrays and data sets are. "
                    f"Received: a {type(rows).__name__}"
                )
        self.build_model, self.data = build_model, data
        self.epochs, self.batch_size = epochs, batch_size
        self.smoothers: dict[str, StructuralSmoother | None] = {}
        batch = next(predictions.batches(data["train"], batch_size, "train"), None)
        if batch is None:
            raise ValueError("Expected `train` to have rows. Received: empty input")
        size, from_logits = inspect_output(model, batch[0], from_logits, axis)
        arguments = {"from_logits": from_logits, "ignore_class": ignore_class, "axis": axis}
        self.task = Task(size, arguments, functools.cache(self._label_counts))
        self.options = FitOptions(fit, self.task.label_counts)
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
            name: keras.tree.map_structure(checks.as_array, predictions.as_inputs_and_labels(rows))
            if predictions.holds_arrays(rows)
            else [
                sum(1 for _ in predictions.batches(rows, 1, name)),
                self._label_counts(name).round(),
            ]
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
        """Shows a structural method's mistakes before any training. Returns what it found."""
        if (smoother := self._smoother(method)) is None:
            return None
        for alpha in alphas:
            method.start(self.task, alpha, smoother)
        return smoother._headline()

    def _smoother(self, method: Method) -> StructuralSmoother | None:
        """Fits a structural method's smoother once, for all its runs."""
        if method.name not in self.smoothers:
            smoother, rows = method.new_smoother(self.task), self.data["train"]
            if smoother is not None:
                smoother.fit(*(rows[:2] if predictions.holds_arrays(rows) else [rows]))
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
        rows = self.data[name]
        if predictions.holds_arrays(rows):
            arrays = predictions.as_inputs_and_labels(rows)
            feed = dict(zip(("x", "y", "sample_weight"), arrays, strict=False))
            if smoother is not None:
                feed["y"] = smoother.targets(*arrays[:2])
            return feed | {"batch_size": self.batch_size}
        if smoother is None:
            return {"x": rows, "shuffle": False}

        def with_targets() -> Iterator[Any]:
            while True:
                for x, y, weights in predictions.batches(rows, self.batch_size, name):
                    yield keras.utils.pack_x_y_sample_weight(x, smoother.targets(x, y), weights)

        steps = sum(1 for _ in predictions.batches(rows, self.batch_size, name))
        return {"x": with_targets(), "steps_per_epoch": steps, "shuffle": False}

    def _predict(self, model: keras.Model) -> tuple[Predictions, Predictions | None]:
        def rows_of(name: str) -> Predictions:
            reading = Reading(**self.task.arguments, multi_label=False)
            rows = predictions.predict(model, self.data[name], name, reading, self.batch_size).rows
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
        for _, y, _ in predictions.batches(self.data[name], 4096, name):
            y = checks.as_array(predictions.single_output(y))
            if y.dtype.kind == "f" and y.ndim > 1 and y.shape[axis] == size:
                counts += np.moveaxis(y, axis, -1).reshape(-1, size).sum(0)
            else:
                kept = (y >= 0) & (y < size) & (y != self.task.arguments["ignore_class"])
                counts += np.bincount(y[kept].astype(int), minlength=size)
        return counts


def _weighed(batches: Iterator[Any], class_weight: dict[int, float]) -> Iterator[Any]:
    """Turns class weights into the sample weights of batches with a smoother's targets."""
    weights = np.array([class_weight[k] for k in range(len(class_weight))], np.float32)
    for x, targets, *own in batches:
        yield x, targets, weights[targets.argmax(1)] * (np.ravel(own[0]) if own else 1)

"""Builds, trains and scores the user's model, one run at a time."""

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np

from loras_keras import backend
from loras_keras.calibration import checks, predictions
from loras_keras.comparison.log import Run, digest
from loras_keras.comparison.methods import Method, Task
from loras_keras.comparison.scores import halves, score
from loras_keras.losses.attached import attach
from loras_keras.losses.smoothing_loss import SmoothingLoss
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
    ) -> None:
        if isinstance(build_model, keras.Model) or not callable(build_model):
            raise ValueError(
                "Expected `build_model` to be a function that returns a new model. "
                f"Received: a {type(build_model).__name__}"
            )
        for name, rows in data.items():
            if isinstance(rows, Iterator):
                raise ValueError(
                    f"Expected `{name}` to be readable many times, as arrays and data sets are. "
                    f"Received: a {type(rows).__name__}"
                )
        self.build_model, self.data = build_model, data
        self.epochs, self.batch_size = epochs, batch_size
        self.taken: list[keras.Variable] = []
        self.smoothers: dict[str, StructuralSmoother | None] = {}
        model = self._build(0)
        batch = next(predictions.batches(data["train"], batch_size, "train"), None)
        if batch is None:
            raise ValueError("Expected `train` to have rows. Received: empty input")
        output = predictions.single_output(model.predict_on_batch(batch[0]))
        output = np.moveaxis(checks.as_array(output), axis, -1)
        if from_logits is None:
            from_logits = not checks.are_probabilities(output)
            if from_logits and output.min() > 0 and output.max() < 1:
                raise ValueError(
                    "Expected a softmax or logits; for logits pass `from_logits=True`. Received: "
                    "outputs between 0 and 1 that do not sum to 1, as from a sigmoid"
                )
        arguments = {"from_logits": from_logits, "ignore_class": ignore_class, "axis": axis}
        self.task = Task(output.shape[-1], arguments, functools.cache(self._label_counts))
        validation, test = self._predict(model)
        if test is None:
            halves(validation)
        self.taken = model.trainable_weights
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
        }

    def run(self, method: Method, alpha: float | None, seed: int, progress: Any) -> Run:
        smoother = self._smoother(method)
        began = time.monotonic()
        inner = self._build(seed)
        loss, callbacks = method.start(self.task, alpha, smoother)
        attaches = isinstance(loss, SmoothingLoss) and not backend.ON_TENSORFLOW
        model = attach(inner, loss) if attaches else inner
        options = ("jit_compile", "steps_per_execution", "run_eagerly") if inner.compiled else ()
        optimizer = getattr(inner, "optimizer", None) or "adam"
        model.compile(optimizer, loss, **{name: getattr(inner, name) for name in options})
        feed = self._feed(smoother)
        keras.utils.set_random_seed(seed)  # the same batches, whatever the loss has drawn
        model.fit(**feed, epochs=self.epochs, callbacks=[*callbacks, progress], verbose=0)
        scores = score(*self._predict(inner))
        seconds = round(time.monotonic() - began, 1)
        return {"method": method.name, "alpha": alpha, "seed": seed, **scores, "seconds": seconds}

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

    def _feed(self, smoother: StructuralSmoother | None) -> dict[str, Any]:
        """Returns the arguments that give `fit` the training rows."""
        rows = self.data["train"]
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
                for x, y, weights in predictions.batches(rows, self.batch_size, "train"):
                    yield keras.utils.pack_x_y_sample_weight(x, smoother.targets(x, y), weights)

        steps = sum(1 for _ in predictions.batches(rows, self.batch_size, "train"))
        return {"x": with_targets(), "steps_per_epoch": steps, "shuffle": False}

    def _build(self, seed: int) -> keras.Model:
        keras.utils.set_random_seed(seed)
        model = self.build_model()
        if not isinstance(model, keras.Model):
            raise ValueError(
                f"Expected `build_model` to return a Keras model. Received: {type(model).__name__}"
            )
        if {*map(id, model.trainable_weights)} & {*map(id, self.taken)}:
            raise ValueError(
                "Expected `build_model` to make new layers in each call, or to share only frozen "
                "ones. Received: a model with the trainable weights of an earlier one"
            )
        return model

    def _predict(self, model: keras.Model) -> tuple[Any, Any]:
        options = {**self.task.arguments, "batch_size": self.batch_size}
        validation, test = (
            predictions.predict(model, self.data[name], name=name, **options)
            if name in self.data
            else None
            for name in ("validation", "test")
        )
        return validation, test

    def _label_counts(self, name: str = "train") -> np.ndarray:
        size, axis = self.task.num_classes, self.task.arguments["axis"]
        counts = np.zeros(size)
        for _, y, _ in predictions.batches(self.data[name], 4096, name):
            if y.dtype.kind == "f" and y.ndim > 1 and y.shape[axis] == size:
                counts += np.moveaxis(y, axis, -1).reshape(-1, size).sum(0)
            else:
                kept = (y >= 0) & (y < size) & (y != self.task.arguments["ignore_class"])
                counts += np.bincount(y[kept].astype(int), minlength=size)
        return counts

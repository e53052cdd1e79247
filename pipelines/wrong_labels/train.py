"""Trains a task's network with each loss, and keeps the scores in scores/TASK.jsonl."""

import functools
import time
import warnings
from pathlib import Path
from typing import Any

import keras
import numpy as np

import loras_keras as lk
from loras_keras.calibration.calibrators import CALIBRATORS
from loras_keras.calibration.wrong_labels import with_true_classes
from loras_keras.classifier.predictions import Predictions
from loras_keras.comparison.scores import score
from loras_keras.comparison.user_model import Restartable
from pipelines.common.grid import Run
from pipelines.common.params import Values
from pipelines.common.stores import RunLog
from pipelines.wrong_labels import runs
from pipelines.wrong_labels.tasks import Task


class Training:
    """Runs that differ only in α or in their seed share one compiled model."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.models: dict[object, Restartable] = {}

    def __call__(self, run: Run) -> Values:
        task, method = self.task, run["method"]
        key = method, run["alpha"] if method == "generalised" else run.get("beta")
        if key not in self.models:
            self.models[key] = Restartable(task.build_model, self._loss(run))
        model, best = self.models[key].start(run["seed"]), _BestEpoch(task)
        callbacks: list[Any] = []
        if method == "uniform":
            model.loss.alpha = run["alpha"]
            callbacks = [lk.callbacks.AlphaSchedule(), best]
        labels = self.smoother.targets(task.x, task.given) if "beta" in run else task.given
        budget = {name: task.settings[name] for name in ("epochs", "batch_size")}
        began = time.monotonic()
        model.fit(task.x, labels, callbacks=callbacks, verbose=0, **budget)
        scores = self._scores(model) | {"seconds": round(time.monotonic() - began, 1)}
        scores["wrong"] = float(np.mean(task.given != task.right))
        if "beta" in run:
            errors = self.smoother.bayes_errors_
            scores["bayes_errors"] = [float(errors.min()), float(errors.max())]
        if best.weights:
            model.set_weights(best.weights)
            scores["stopped"] = self._scores(model)
        print(run, f"{scores['val_accuracy']:.2%} in {scores['seconds']} s", flush=True)
        return scores

    @functools.cached_property
    def smoother(self) -> Any:
        clusters = self.task.params["structural"]["clusters"]
        return lk.structural.StructuralSmoother(clusters, seed=0).fit(self.task.x, self.task.given)

    def _loss(self, run: Run) -> keras.Loss:
        size = self.task.num_classes
        if run["method"] == "generalised":
            return _Generalised(run["alpha"])
        if run["method"] == "even":
            return _EvenNoise(size, from_logits=True)
        if "beta" not in run:
            return lk.losses.get(run["method"], size, from_logits=True)
        errors = self.smoother.bayes_errors_
        errors = errors if run["beta"] >= 0 else errors.max() + errors.min() - errors
        alphas = lk.structural.smoothing_strengths(
            errors, self.smoother.weights_, run["alpha"], abs(run["beta"]), size
        )
        return lk.losses.StructuralSmoothing(alphas, from_logits=True)

    def _scores(self, model: keras.Model) -> Values:
        validation, test = (
            Predictions(_logits(model, x), y, np.arange(len(y)))
            for x, y in (self.task.validation, self.task.test)
        )
        scores = score(validation, test)
        if (given := self.task.given_validation) is not None:
            rows = validation._replace(labels=given)
            if isinstance(model.loss, lk.losses.RobustSmoothing):
                scores["ece_on_given_as_right"] = score(rows, test)["ece_scaled"]
                with warnings.catch_warnings(action="ignore"):
                    rows = with_true_classes(rows, model.loss)
            chances = CALIBRATORS["bias_corrected"](rows, 0).probabilities(test)
            is_right = chances.argmax(1) == test.labels
            scores["ece_on_given"] = lk.calibration.expected_calibration_error(
                chances.max(1), is_right
            )
        if isinstance(model.loss, lk.losses.RobustSmoothing):
            scores["found_wrong"] = model.loss.wrong_share
        return scores


class _Generalised(keras.losses.CategoricalGeneralizedCrossEntropy):
    """Keras's own loss for wrong labels (Zhang and Sabuncu, 2018), on logits."""

    def call(self, y_true: Any, y_pred: Any) -> Any:
        return super().call(y_true, keras.ops.softmax(y_pred) + 1e-12)  # its gradient at 0 is NaN


class _EvenNoise(lk.losses.RobustSmoothing):
    """The ablation, whose wrong labels follow the labels' frequencies alone."""

    def _read_variables(self, logits: Any) -> list[Any]:
        table = self._learned.table()
        even = table._replace(spread=1 / (1 - table.frequency), pairs=0 * table.pairs)
        return [super()._read_variables(logits)[0], even.packed()]


class _BestEpoch(keras.callbacks.Callback):
    """Keeps the weights at which early stopping on the clean validation rows would end."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.rows, self.accuracy = task.validation, -1.0
        self.weights: list[np.ndarray] = []

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        accuracy = np.mean(_logits(self.model, self.rows[0]).argmax(1) == self.rows[1])
        if accuracy > self.accuracy:
            self.accuracy, self.weights = accuracy, self.model.get_weights()


def _logits(model: keras.Model, x: np.ndarray) -> np.ndarray:
    return np.array(model.predict_on_batch(x))


def main(*names: str) -> None:
    for name in names:
        task = Task(name)
        log = RunLog(Path("scores", f"{name}.jsonl"), task.setup, task.code_of("train"))
        scores_of = log.finishing(Training(task))
        runs.of_losses(scores_of, task.params, task.settings)
        if name in task.params["structural"]["tasks"]:
            runs.of_structure(scores_of, task.params)

"""Trains the runs of a study that are not yet in scores/."""

import functools
import math
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import loras_keras as lk
from loras_keras.classifier.predictions import Predictions
from loras_keras.comparison.log import digest
from loras_keras.comparison.scores import score
from loras_keras.errors import InputError
from pipelines.common.datasets import Rows, Splits
from pipelines.common.grid import Run
from pipelines.common.params import Values
from pipelines.common.provenance import code_of
from pipelines.common.stores import RunLog
from pipelines.structural_paper.clusters import by_cluster, logits_of
from pipelines.structural_paper.study import Study, unsmoothed


class Trainer:
    """Trains and scores runs. It reads the data and fits clusters when a run first needs them."""

    def __init__(self, study: Study, log: RunLog, code: str) -> None:
        self.code = code
        self.study, self.settings, self.log = study, study.settings, log
        self.smoother = functools.cache(self._smoother)
        self.targets = functools.cache(lambda count: self.smoother(count).targets(*self.data.train))

    @functools.cached_property
    def data(self) -> Splits:
        return self.study.task.read(self.settings)

    @functools.cached_property
    def classes(self) -> int:
        return 1 + int(max(labels.max() for _, labels in self.data))

    def __call__(self, run: Run) -> Values:
        settings, (train, validation, test) = self.settings, self.data
        loss, labels = self._loss_and_labels(run)
        began, epochs = time.monotonic(), settings["epochs"]
        steps = math.ceil(len(labels) / settings["batch_size"])
        keras.backend.clear_session()
        keras.utils.set_random_seed(run["seed"])
        model = self.study.task.build(run["network"], settings, self.classes, epochs * steps)
        at_once = math.gcd(steps, settings["steps_per_execution"])
        model.compile(model.optimizer, loss, steps_per_execution=at_once)
        curve: list[float] = []

        def extend_curve(*_: Any) -> None:
            logits = logits_of(model, test[0])
            curve.append(
                round(lk.calibration.negative_log_likelihood(logits, test[1], from_logits=True), 4)
            )

        model.fit(
            _batches((train[0], labels), settings["batch_size"], run["seed"]),
            steps_per_epoch=steps,
            shuffle=False,
            epochs=epochs,
            verbose=0,
            callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=extend_curve)]
            if settings["curves"]
            else [],
        )
        measures: Values = score(_predictions(model, validation), _predictions(model, test))
        if curve:
            measures["curve"] = curve
        if run in map(unsmoothed, settings["correlated"]):
            smoother = self.smoother(self.study.setup["correlated_clusters"])
            measures["by_cluster"] = by_cluster(model, smoother, self.data, settings)
        seconds = round(time.monotonic() - began, 1)
        print(run, f"validation error {1 - measures['val_accuracy']:.2%}, {seconds} s", flush=True)
        return measures | {"seconds": seconds}

    def _smoother(self, clusters: int) -> lk.structural.StructuralSmoother:
        train, options = self.data.train, self.study.task.SMOOTHER
        path = Path(
            "smoothers", f"{self.study.name}-{digest(train, clusters, options, self.code)}.npz"
        )
        if not path.exists():
            if any(
                run["clusters"] == clusters or "by_cluster" in run for run in self.log.earlier_runs
            ):
                raise InputError(
                    f"{self.log.path} holds runs on the clusters of {path}, which is missing, and "
                    "another machine can fit other clusters. Copy that file here, or delete the "
                    "scores."
                )
            options = {"num_classes": self.classes, "seed": 0, **options}
            lk.structural.StructuralSmoother(clusters, **options).fit(*train).save(path)
        return lk.structural.StructuralSmoother.load(path)

    def _loss_and_labels(self, run: Run) -> tuple[keras.losses.Loss, np.ndarray]:
        if run["clusters"] is None:
            loss = lk.losses.UniformSmoothing(run["alpha"] or 0, spread="others", from_logits=True)
            return loss, self.data.train[1]
        smoother = self.smoother(run["clusters"])
        errors = smoother.bayes_errors_
        if run["method"] == "reversed":  # mirrors the strengths, and keeps their mean
            errors = errors.max() + errors.min() - errors
        alphas = lk.structural.smoothing_strengths(
            errors, smoother.weights_, run["alpha"], run["beta"], self.classes
        )
        loss = lk.losses.StructuralSmoothing(alphas, from_logits=True)
        return loss, self.targets(run["clusters"])


def _batches(rows: Rows, batch_size: int, seed: int) -> tf.data.Dataset:
    """Given arrays, `fit` waits for tf.data's autotuner after each epoch, up to as long again."""
    x, y = map(tf.constant, rows)
    options = tf.data.Options()
    options.autotune.enabled = False
    ids = tf.data.Dataset.range(len(y)).shuffle(len(y), seed).batch(batch_size)
    return ids.map(lambda i: (tf.gather(x, i), tf.gather(y, i))).repeat().with_options(options)


def _predictions(model: keras.Model, rows: Rows) -> Predictions:
    return Predictions(logits_of(model, rows[0]), rows[1], np.arange(len(rows[1])))


def main(name: str) -> None:
    tf.get_logger().setLevel("ERROR")  # each run's new model would get a warning about retracing
    study = Study(name)
    log = RunLog(study.log_path, study.setup, code := code_of("structural_paper", "train"))
    scores_of = log.finishing(Trainer(study, log, code["digest"]))
    for network in study.settings["networks"]:
        list(study.table_rows(network, scores_of))
    for network in study.settings["correlated"]:
        scores_of(unsmoothed(network))

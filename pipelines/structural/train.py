"""Trains the runs of a study that are not yet in scores/. Usage: train.py STUDY"""

import functools
import importlib
import math
import sys
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from grid import GRID, key, walk
from scipy.special import log_softmax
from study import Rows, read_settings, sample

import loras_keras as lk
from loras_keras.calibration.predictions import Predictions
from loras_keras.comparison.log import Log, Run, digest
from loras_keras.comparison.scores import score

tf.get_logger().setLevel("ERROR")  # each run's new model would get a warning about retracing
name = sys.argv[1]
settings, study = read_settings(name), importlib.import_module(name)
train, validation, test = study.read(settings)
classes = 1 + int(max(labels.max() for _, labels in (train, validation, test)))
setup = {key: value for key, value in settings.items() if key not in GRID}
log = Log(Path("scores", settings["size"], f"{name}.jsonl"), setup)
earlier = list(log.runs)


@functools.cache
def smoother(clusters: int) -> lk.structural.StructuralSmoother:
    path = Path("smoothers", f"{name}-{digest(train, clusters, study.SMOOTHER)}.npz")
    if not path.exists():
        if any(run["clusters"] == clusters or "by_cluster" in run for run in earlier):
            sys.exit(
                f"{log.path} holds runs on the clusters of {path}, which is missing, and another "
                "machine can fit other clusters. Copy that file here, or delete the scores."
            )
        options = {"num_classes": classes, "seed": 0, **study.SMOOTHER}
        lk.structural.StructuralSmoother(clusters, **options).fit(*train).save(path)
    return lk.structural.StructuralSmoother.load(path)


@functools.cache
def targets(clusters: int) -> np.ndarray:
    return smoother(clusters).targets(*train)


def loss_and_labels(run: dict[str, Any]) -> tuple[keras.losses.Loss, np.ndarray]:
    if run["clusters"] is None:
        alpha = run["alpha"] or 0
        return lk.losses.UniformSmoothing(alpha, spread="others", from_logits=True), train[1]
    found = smoother(run["clusters"])
    errors = found.bayes_errors_
    if run["method"] == "reversed":  # mirrors the strengths, and keeps their mean
        errors = errors.max() - errors
    alphas = lk.structural.smoothing_strengths(
        errors, found.weights_, run["alpha"], run["beta"], classes
    )
    return lk.losses.StructuralSmoothing(alphas, from_logits=True), targets(run["clusters"])


def batches(labels: np.ndarray, seed: int) -> tf.data.Dataset:
    """Given arrays, `fit` waits for tf.data's autotuner after each epoch, up to as long again."""
    arrays, options = (tf.constant(train[0]), tf.constant(labels)), tf.data.Options()
    options.autotune.enabled = False
    ids = tf.data.Dataset.range(len(labels)).shuffle(len(labels), seed)
    found = ids.batch(settings["batch_size"]).map(lambda i: tuple(tf.gather(a, i) for a in arrays))
    return found.repeat().with_options(options)


def predict(model: keras.Model, rows: Rows) -> Predictions:
    x, y = rows
    logits = [model.predict_on_batch(x[i : i + 500]) for i in range(0, len(x), 500)]
    return Predictions(np.concatenate(logits), y, np.arange(len(y)))


def by_cluster(model: keras.Model) -> dict[str, list[float]]:
    """Keeps the clusters that have searched training rows, and test rows."""
    found = smoother(settings["clusters"][0])

    def means(rows: Rows) -> np.ndarray:
        ids, wrong = found.predict(rows[0]), predict(model, rows).logits.argmax(1) != rows[1]
        return np.array([wrong[ids == c].mean() if c in ids else np.nan for c in range(size)])

    x, size = sample(train, settings["searched_rows"])[0], len(found.weights_)
    ratios = lk.structural.critical_sample_ratio(
        model,
        x,
        settings["radius"],
        clusters=found.predict(x),
        steps=settings["search_steps"],
        seed=0,
    )
    ratios = np.pad(ratios, (0, size - len(ratios)), constant_values=np.nan)
    columns = np.stack([found.bayes_errors_, ratios, means(test) - means(train)])
    columns = columns[:, np.isfinite(columns).all(0)].round(4).tolist()
    return dict(zip(("bayes_error", "critical", "gap"), columns, strict=True))


def get(run: dict[str, Any]) -> Run:
    correlated = run == key(run["network"]) and run["network"] in settings["correlated"]
    if found := log.find(**run):
        return found
    loss, labels = loss_and_labels(run)
    began, epochs = time.monotonic(), settings["epochs"]
    steps = math.ceil(len(labels) / settings["batch_size"])
    keras.backend.clear_session()
    keras.utils.set_random_seed(run["seed"])
    model = study.build(run["network"], settings, classes, epochs * steps)
    at_once = math.gcd(steps, settings["steps_per_execution"])
    model.compile(model.optimizer, loss, steps_per_execution=at_once)
    curve: list[float] = []

    def follow(*_: Any) -> None:
        log_p = log_softmax(predict(model, test).logits, axis=1)
        curve.append(round(-float(log_p[np.arange(len(log_p)), test[1]].mean()), 4))

    callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=follow)] if settings["curves"] else []
    feed = {"x": batches(labels, run["seed"]), "steps_per_epoch": steps, "shuffle": False}
    model.fit(**feed, epochs=epochs, verbose=0, callbacks=callbacks)
    found = run | score(predict(model, validation), predict(model, test))
    found |= {"curve": curve} if curve else {}
    found |= {"by_cluster": by_cluster(model)} if correlated else {}
    log.add(found := found | {"seconds": round(time.monotonic() - began, 1)})
    print(
        run, f"validation error {1 - found['val_accuracy']:.2%}", found["seconds"], "s", flush=True
    )
    return found


list(walk(settings, get))
for network in settings["correlated"]:
    get(key(network))

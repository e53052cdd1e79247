"""Trains the parser on a task's training rows alone, and scores it."""

import tempfile
import time
from pathlib import Path

from sklearn.metrics import roc_auc_score

import loras_keras as lk
from pipelines.assistants.tasks import Task
from pipelines.common.params import Values

_PRECISION = 0.9


def parser(task: Task, params: Values, seed: int) -> Values:
    """`params` are settings of `lk.train`. The threshold is chosen without further rows."""
    with tempfile.TemporaryDirectory() as scratch:
        began = time.monotonic()
        trained = lk.train(task.train, Path(scratch, "model"), seed=seed, **params)
        seconds = time.monotonic() - began
        try:
            promised = lk.choose_threshold(trained, precision=_PRECISION)["answered"]
        except lk.InputError:
            promised = None
        scores = lk.evaluate(trained, task.test)
    has_slots = any(row.tree.slots for row in task.test)
    return {
        "intent_accuracy": scores["intent_accuracy"],
        "frame_accuracy": scores["frame_accuracy"] if has_slots else None,
        "ece": scores["tree_ece_calibrated"],
        "scope_auroc": _scope_auroc(trained, task) if task.unrelated else None,
        "promised": promised,
        "answered": scores.get("answered"),
        "answered_accuracy": scores.get("answered_accuracy"),
        "seconds": round(seconds),
    }


def _scope_auroc(trained: lk.Parser, task: Task) -> float:
    parses = trained.parse([row.utterance for row in task.test] + task.unrelated)
    related = [True] * len(task.test) + [False] * len(task.unrelated)
    return float(roc_auc_score(related, [parse.in_scope for parse in parses]))

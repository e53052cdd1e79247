"""Trains the parser on a task's training rows alone, and scores it."""

import statistics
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
        began = time.process_time()
        trained = lk.train(task.train, Path(scratch, "model"), seed=seed, **params)
        seconds = time.process_time() - began
        scores = lk.evaluate(trained, task.test)
        has_slots = any(row.tree.slots for row in task.test)
        return {
            "intent_accuracy": scores["intent_accuracy"],
            "frame_accuracy": scores["frame_accuracy"] if has_slots else None,
            "ece": scores["tree_ece_calibrated"],
            "fell_back": scores["fell_back"],
            **_scope_scores(trained, task),
            **_threshold_scores(trained, task),
            "seconds": round(seconds),
        }


def _scope_scores(trained: lk.Parser, task: Task) -> Values:
    if not task.unrelated:
        return {}
    related = trained.parse(row.utterance for row in task.test)
    unrelated = trained.parse(task.unrelated)
    is_related = [True] * len(related) + [False] * len(unrelated)
    return {
        "scope_auroc": float(roc_auc_score(is_related, [p.in_scope for p in related + unrelated])),
        "unrelated_refused": statistics.fmean(parse.fallback for parse in unrelated),
    }


def _threshold_scores(trained: lk.Parser, task: Task) -> Values:
    """Returns none if the training rows cannot show the precision."""
    try:
        promised = lk.choose_threshold(trained, precision=_PRECISION)["answered"]
    except lk.InputError:
        return {}
    scores = lk.evaluate(trained, task.test)
    return {"promised": promised, **{key: scores[key] for key in ("answered", "answered_accuracy")}}

"""Ranks a task's labels with `lk.find_label_errors` and with cleanlab, on the same network."""

import functools
import time
from importlib.metadata import version
from pathlib import Path

import keras
import numpy as np
from scipy.special import softmax
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

import loras_keras as lk
from loras_keras.comparison.user_model import Restartable
from pipelines.common.grid import Run, combinations
from pipelines.common.params import Values, read_params
from pipelines.common.provenance import Code
from pipelines.common.stores import RunFolder
from pipelines.wrong_labels.tasks import Task

_FIRST, _OUR_FOLDS, _THEIR_FOLDS = 100, 3, 5


def store(params: Values, code: Code | None = None) -> RunFolder:
    def recipe(run: Run) -> Values:
        task = params["defaults"] | params["tasks"][run["task"]]
        return {**task, "share_of_epochs": params["finding"]["systems"][run["system"]]}

    return RunFolder(Path("scores", "finding"), recipe, code)


def runs(params: Values, task: str) -> list[Run]:
    return combinations(
        task=[task], system=params["finding"]["systems"], seed=range(params["seeds"])
    )


def ours(task: Task, seed: int) -> tuple[list[np.ndarray], np.ndarray]:
    found = lk.find_label_errors(
        lambda: task.build_model(1 - 1 / _OUR_FOLDS),
        (task.x, task.given),
        epochs=task.settings["epochs"],
        batch_size=task.settings["batch_size"],
        seed=seed * _OUR_FOLDS,
        verbose=False,
    )
    return [found.scores], found.rows


def cross_validated(task: Task, seed: int, share: float) -> np.ndarray:
    """Returns probabilities as cleanlab's guide makes them, but traces the model only once."""
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    trainings = Restartable(lambda: task.build_model(share * (1 - 1 / _THEIR_FOLDS)), loss)
    epochs = max(1, round(share * task.settings["epochs"]))
    folds = StratifiedKFold(_THEIR_FOLDS, shuffle=True, random_state=seed)
    chances = np.zeros((len(task.x), task.num_classes))
    for fold, (rows, held_out) in enumerate(folds.split(task.x, task.given)):
        model = trainings.start(seed * _THEIR_FOLDS + fold)
        model.fit(task.x[rows], task.given[rows], task.settings["batch_size"], epochs, verbose=0)
        chances[held_out] = softmax(np.float64(model.predict_on_batch(task.x[held_out])), axis=1)
    return chances


def cleanlab(task: Task, chances: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """All three of its scores count."""
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    methods = "self_confidence", "normalized_margin", "confidence_weighted_entropy"
    scores = [-get_label_quality_scores(task.given, chances, method=m) for m in methods]
    return scores, np.flatnonzero(find_label_issues(task.given, chances, n_jobs=1))


def measure(task: Task, run: Run) -> Values:
    """Beside cleanlab's figures are those of our search on the same probabilities."""
    share, began = task.params["finding"]["systems"][run["system"]], time.monotonic()
    if not share:
        return _scores(task, *ours(task, run["seed"]), began)
    chances = cross_validated(task, run["seed"], share)
    theirs = _scores(task, *cleanlab(task, chances), began)
    found = lk.find_label_errors(chances, task.given)
    same = _scores(task, [found.scores], found.rows, began)
    return theirs | {"cleanlab": version("cleanlab"), "same_probabilities": same}


def _scores(task: Task, rankings: list[np.ndarray], flagged: np.ndarray, began: float) -> Values:
    wrong = task.given != task.right
    return {
        "seconds": round(time.monotonic() - began, 1),
        "auroc": max(roc_auc_score(wrong, scores) for scores in rankings),
        "first": max(wrong[np.argsort(-scores)[:_FIRST]].mean() for scores in rankings),
        "flagged": len(flagged) / len(wrong),
        "wrong": wrong.mean(),
        "f1": 2 * wrong[flagged].sum() / (len(flagged) + wrong.sum()),
    }


def main(*names: str) -> None:
    params = read_params()
    for name in names or params["finding"]["tasks"]:
        task = Task(name)
        scores = store(params, task.code_of("finding"))
        finished = scores.finishing(functools.partial(measure, task))
        for run in runs(params, name):
            finished(run)

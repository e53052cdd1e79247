"""Writes table.md from the stored scores."""

import statistics
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pipelines.common.grid import Scores, grouped
from pipelines.common.intervals import over_seeds
from pipelines.common.params import Values, read_params
from pipelines.common.provenance import commits_in, origin
from pipelines.common.reports import spread, without_empty_columns, write_tables
from pipelines.common.stores import RunLog
from pipelines.wrong_labels import finding, runs

ByMethod = dict[str, list[Scores]]

_RIVALS = {
    "uniform": "uniform",
    "stopped": "stopped early",
    "generalised": "generalised",
    "even": "even noise",
}


def _mean(seeds: list[Scores], measure: str) -> float:
    return statistics.fmean(scores[measure] for scores in seeds)


def _percent(seeds: list[Scores], measure: str) -> str:
    return f"{100 * _mean(seeds, measure):.1f}" if measure in seeds[0] else ""


def accuracy_table(tasks: dict[str, ByMethod], params: Values) -> str:
    rivals = [name for name in _RIVALS if all(name in task for task in tasks.values())]
    rows: list[list[str]] = []
    for name, task in tasks.items():
        role = "new" if params["tasks"][name]["data"] in params["new_data"] else "tuning"
        accuracies = (_percent(task[method], "accuracy") for method in ("robust", *rivals))
        gains = (over_seeds(task["robust"], task[rival]) for rival in rivals)
        rows.append([f"`{name}`", role, _percent(task["robust"], "wrong"), *accuracies, *gains])
    means = {
        method: np.array([100 * _mean(task[method], "accuracy") for task in tasks.values()])
        for method in ("robust", *rivals)
    }
    is_new = np.array([row[1] == "new" for row in rows])
    for title, kept in ("mean", is_new | True), ("mean of the new", is_new):
        if kept.any():
            cells = [f"{values[kept].mean():.1f}" for values in means.values()]
            cells += [f"{(means['robust'] - means[rival])[kept].mean():+.2f}" for rival in rivals]
            rows.append([title, "", "", *cells])
    titles = [_RIVALS[rival] for rival in rivals]
    header = ["task", "role", "wrong", "robust", *titles, *(f"robust − {t}" for t in titles)]
    return without_empty_columns(header, rows)


def unbalanced_table(tasks: dict[str, ByMethod]) -> str:
    """Has the tasks on which the mean recall of the classes is well under the accuracy."""
    measure, rivals, rows = "balanced_accuracy", ("uniform", "generalised"), []
    for name, task in tasks.items():
        if _mean(task["uniform"], measure) < _mean(task["uniform"], "accuracy") - 0.05:
            recalls = (_percent(task[method], measure) for method in ("robust", *rivals))
            gains = (over_seeds(task["robust"], task[rival], measure) for rival in rivals)
            rows.append([f"`{name}`", *recalls, *gains])
    header = ["mean recall", "robust", *rivals, *(f"robust − {rival}" for rival in rivals)]
    return without_empty_columns(header, rows)


def calibration_table(tasks: dict[str, ByMethod]) -> str:
    keys = "wrong", "found_wrong", "ece", "ece_scaled", "ece_on_given", "ece_on_given_as_right"
    rows = [
        [
            f"`{name}`",
            *(_percent(task["robust"], key) for key in keys),
            *(_percent(task["uniform"], key) for key in ("ece", "ece_scaled")),
        ]
        for name, task in tasks.items()
    ]
    ours = ["wrong", "`wrong_share`", "robust", "calibrated", "on wrong labels", "taken as right"]
    return without_empty_columns(["task", *ours, "uniform", "calibrated"], rows)


def structural_table(params: Values) -> str:
    rows = []
    for name in params["structural"]["tasks"]:
        task = runs.of_structure(_log(name).require, params)
        first = task["structural"][0]
        errors = "{:.2f} to {:.2f}".format(*first["bayes_errors"])
        accuracies = (_percent(seeds, "accuracy") for seeds in task.values())
        gains = (over_seeds(task["structural"], task[other]) for other in ("uniform", "reversed"))
        rows.append([f"`{name}`", errors, first["beta"], *accuracies, *gains])
    methods = ["uniform", "structural", "reversed", "structural − uniform", "structural − reversed"]
    return without_empty_columns(["task", "Bayes errors", "β", *methods], rows)


def finding_rows(params: Values) -> Iterator[list[str]]:
    store = finding.store(params)
    for name in params["finding"]["tasks"]:
        found = map(store.require, finding.runs(params, name))
        for (system,), seeds in grouped(found, "system").items():
            versions = {system: seeds}
            if "same_probabilities" in seeds[0]:
                versions[f"ours, from those of {system}"] = [s["same_probabilities"] for s in seeds]
            for title, runs_of in versions.items():
                shares = (spread(s[key] for s in runs_of) for key in ("auroc", "first", "f1"))
                counts = (_percent(runs_of, key) for key in ("flagged", "wrong"))
                yield [f"`{name}`", title, *shares, *counts, f"{_mean(runs_of, 'seconds'):.1f}"]


def _log(name: str) -> RunLog:
    return RunLog(Path("scores", f"{name}.jsonl"))


def main() -> None:
    params = read_params()
    tasks = {
        name: runs.of_losses(_log(name).require, params, task)
        for name, task in params["tasks"].items()
    }
    noisy = {name: task for name, task in tasks.items() if runs.is_noisy(params["tasks"][name])}
    clean = {name: task for name, task in tasks.items() if name not in noisy}
    header = ["task", "system", "AUROC", "first 100", "F1", "flagged", "wrong", "seconds"]
    tables = [
        *(accuracy_table(part, params) for part in (noisy, clean) if part),
        unbalanced_table(tasks),
        calibration_table(tasks),
        without_empty_columns(header, finding_rows(params)),
        structural_table(params),
        origin(commits_in(Path("scores"))),
    ]
    write_tables(Path("table.md"), tables)

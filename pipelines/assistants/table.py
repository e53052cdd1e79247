"""Writes table.md from the stored scores."""

from pathlib import Path

from pipelines.assistants.study import open_scores, open_smoothing_scores, runs_of, smoothing_runs
from pipelines.common.grid import Scores, grouped
from pipelines.common.intervals import over_seeds
from pipelines.common.params import Values, read_params
from pipelines.common.provenance import commits_in, origin
from pipelines.common.reports import spread, without_empty_columns, write_tables

_ACCURACY = {
    "intent_accuracy": "Intents, %",
    "frame_accuracy": "Frames, %",
    "ece": "ECE, %",
    "scope_auroc": "Out-of-scope AUROC, %",
}
_FALLBACK = {"fell_back": "Fell back, %", "unrelated_refused": "Unrelated refused, %"}
_THRESHOLD = {
    "promised": "Answered, as reported, %",
    "answered": "Answered on test rows, %",
    "answered_accuracy": "Right among those, %",
}
_SMOOTHING = {
    "intent_accuracy": "Intents, %",
    "frame_accuracy": "Frames, %",
    "tree_ece_raw": "Raw ECE, %",
}


def main() -> None:
    params, accuracy, threshold = read_params(), [], []
    for task, values in params["tasks"].items():
        store = open_scores(params, task)
        for (system,), runs in grouped(runs_of(params, task), "system").items():
            scores = list(map(store.require, runs))
            seconds = spread((run.get("seconds") for run in scores), digits=0, factor=1)
            accuracy.append([values["title"], system, *_cells(scores, _ACCURACY), seconds])
            if all("fell_back" in run for run in scores):
                chosen = f"{sum('promised' in run for run in scores)} of {len(scores)}"
                cells = *_cells(scores, _FALLBACK), chosen, *_cells(scores, _THRESHOLD)
                threshold.append([values["title"], system, *cells])
    tables = (
        without_empty_columns(["Data", "System", *_ACCURACY.values(), "Seconds"], accuracy),
        without_empty_columns(
            ["Data", "System", *_FALLBACK.values(), "Thresholds chosen", *_THRESHOLD.values()],
            threshold,
        ),
        _smoothing_table(params),
        origin(commits_in(Path("scores"))),
    )
    write_tables(Path("table.md"), tables)


def _smoothing_table(params: Values) -> str:
    finished, rows = map(open_smoothing_scores(params).require, smoothing_runs(params)), []
    for (task, method), seeds in (groups := grouped(finished, "task", "method")).items():
        gain = "" if method == "none" else over_seeds(seeds, groups[task, "none"], "frame_accuracy")
        rows.append([params["tasks"][task]["title"], method, *_cells(seeds, _SMOOTHING), gain])
    return without_empty_columns(
        ["Data", "Smoothing", *_SMOOTHING.values(), "Frames − none's"], rows
    )


def _cells(scores: list[Scores], measures: dict[str, str]) -> list[str]:
    return [spread(run.get(measure) for run in scores) for measure in measures]

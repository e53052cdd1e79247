"""Lists the runs of the study, and opens their stored scores."""

from pathlib import Path

from pipelines.common.grid import Run, combinations
from pipelines.common.params import Values
from pipelines.common.provenance import Code
from pipelines.common.stores import RunFolder


def runs_of(params: Values, task: str) -> list[Run]:
    values = params["tasks"][task]
    runs = combinations(task=[task], system=values["systems"], sample=range(values["samples"]))
    return [run for run in runs if not (run["sample"] and run["system"] in params["run_once"])]


def open_scores(params: Values, task: str, code: Code | None = None) -> RunFolder:
    return RunFolder(
        Path("scores", task),
        lambda run: _rows(params, task) | params["systems"][run["system"]],
        code,
    )


def smoothing_runs(params: Values) -> list[Run]:
    values = params["smoothing"]
    return combinations(task=values["tasks"], method=values["methods"], seed=range(values["seeds"]))


def smoothing_settings(params: Values, run: Run) -> Values:
    return params["smoothing"]["settings"] | params["smoothing"]["methods"][run["method"]]


def open_smoothing_scores(params: Values, code: Code | None = None) -> RunFolder:
    return RunFolder(
        Path("scores", "smoothing"),
        lambda run: _rows(params, run["task"]) | smoothing_settings(params, run),
        code,
    )


def _rows(params: Values, task: str) -> Values:
    values = params["tasks"][task]
    return {key: values[key] for key in ("data", "rows", "rows_an_intent") if key in values}

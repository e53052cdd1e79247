"""Lists the runs of the study, and opens their stored scores."""

from pathlib import Path

from pipelines.common.grid import Run, combinations
from pipelines.common.params import Values
from pipelines.common.stores import RunFolder


def runs_of(params: Values, task: str) -> list[Run]:
    values = params["tasks"][task]
    runs = combinations(task=[task], system=values["systems"], sample=range(values["samples"]))
    return [run for run in runs if not (run["sample"] and run["system"] in params["run_once"])]


def open_scores(params: Values, task: str) -> RunFolder:
    def recipe_of(run: Run) -> Values:
        values = params["tasks"][task]
        rows = {key: values[key] for key in ("data", "rows", "rows_an_intent") if key in values}
        return rows | params["systems"][run["system"]]

    return RunFolder(Path("scores", task), recipe_of)

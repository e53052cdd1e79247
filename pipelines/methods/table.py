"""Writes table.md from the runs in scores/, without any training."""

import statistics
from pathlib import Path

import loras_keras as lk
from loras_keras.comparison.scores import SCORES
from loras_keras.utils.tables import markdown_table
from pipelines.common.grid import Scores, each_seed, tuned
from pipelines.common.intervals import over_seeds
from pipelines.common.params import Values, read_params
from pipelines.common.provenance import commits_in, origin
from pipelines.common.reports import spread, write_tables
from pipelines.common.stores import RunLog


def score_column(by_method: dict[str, list[Scores]], score: str) -> list[str]:
    """Marks the best method with `*`, and those within the noise of it with `~`."""
    runs = [run for seeds in by_method.values() for run in seeds]
    comparison = lk.Comparison(runs, [], has_test=True)
    values = {method: [run[score] for run in seeds] for method, seeds in by_method.items()}
    best = (max if score == "accuracy" else min)(values, key=lambda m: statistics.fmean(values[m]))
    cells = []
    for method in by_method:
        gap, noise = comparison.difference(method, best, score)
        mark = " *" if method == best else " ~" if abs(gap) <= noise else ""
        cells.append(spread(values[method], SCORES[score].digits, SCORES[score].factor) + mark)
    return cells


def section(task: str, params: Values) -> str:
    log, by_method = RunLog(Path("scores", f"{task}.jsonl")), {}
    for method in params["methods"]:
        alphas = [None] if log.find({"method": method, "alpha": None}) else params["alphas"]
        run = tuned(log.require, {"method": method}, "alpha", alphas)
        by_method[method] = each_seed(log.require, run, params["seeds"])
    uniform = by_method["uniform"]
    columns = {
        "method": list(by_method),
        "α": [seeds[0]["alpha"] for seeds in by_method.values()],
        **{SCORES[score].title: score_column(by_method, score) for score in SCORES},
        "accuracy against uniform": [
            "" if seeds is uniform else over_seeds(seeds, uniform) for seeds in by_method.values()
        ],
    }
    table = markdown_table(list(columns), zip(*columns.values(), strict=True))
    return f"### `{task}`: {uniform[0]['rows']:,} test rows\n\n{table}"


def main() -> None:
    params = read_params()
    sections = [section(task, params) for task in params["tasks"]]
    write_tables(Path("table.md"), [*sections, origin(commits_in(Path("scores")))])

"""Writes reports/summary.md: a row for every method and α of the sizes in `summaries`."""

from pathlib import Path

from pipelines.common.grid import Scores, grouped
from pipelines.common.params import read_params
from pipelines.common.provenance import commits_in, origin
from pipelines.common.reports import spread, without_empty_columns, write_tables
from pipelines.loras_paper.study import Study
from pipelines.loras_paper.tables import Column

_LABELS_SHOWN = 5


def runs_table(finished: list[Scores]) -> str:
    groups, rows = grouped(finished, "data", "method", "alpha"), []
    for (data, method, alpha), seeds in groups.items():
        domains, noise = seeds[0]["domains"], seeds[0]["noise"] or {}
        by_domain = (
            spread(s["domains"][name]["frame_accuracy"] for s in seeds) for name in domains
        )
        hard = groups.get((data, "none", 0), []) if alpha else []
        rows.append(
            [
                *(data, method, alpha or "", len(seeds), " / ".join(by_domain)),
                Column("frame_accuracy").difference(seeds, hard),
                spread(scores["test"]["step_ece"] for scores in seeds),
                spread([noise.get("movement")], digits=3, factor=1),
                *(
                    spread([share])
                    for share in (noise.get("shares") or {0: None, 1: None}).values()
                ),
            ]
        )
    measures = ["FA", "FA − none's", "step ECE", "L moved", "on the label", "on other candidates"]
    return without_empty_columns(["data", "method", "α", "seeds", *measures], rows)


def neighbours_table(finished: list[Scores]) -> str:
    first = next((scores for scores in finished if scores["method"] == "loras"), None)
    nearest = list(first["noise"]["neighbours"].items()) if first else []
    rows = [[f"`{k}`", ", ".join(f"`{n}`" for n in names)] for k, names in nearest[:_LABELS_SHOWN]]
    return without_empty_columns(["label", "its nearest classes in L"], rows)


def main() -> None:
    tables, commits = [], []
    for size in read_params()["summaries"]:
        study = Study(size)
        finished = [scores for scores in map(study.store.find, study.runs()) if scores]
        tables.append(runs_table(finished))
        commits += commits_in(study.store.path) if finished else []
        if study.plan.get("shows_neighbours"):
            tables.append(neighbours_table(finished))
    write_tables(Path("reports", "summary.md"), [*tables, origin(commits)])

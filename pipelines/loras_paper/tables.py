"""Writes a study's tables from its stored scores, each method at the α that validated best."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipelines.common import intervals
from pipelines.common.grid import Scores
from pipelines.common.params import Values
from pipelines.common.provenance import commits_in, origin
from pipelines.common.reports import spread, without_empty_columns, write_tables
from pipelines.loras_paper.study import Study, best_seed

Chosen = dict[tuple[str, ...], list[Scores]]


class Column(NamedTuple):
    measure: str
    rows: str = "test"  # or "validation", or a domain
    relative: bool = False

    def measures(self, scores: Scores) -> Values:
        """Returns a run's measures on this column's rows, and their resamples."""
        if self.rows == "test":
            return {**scores["test"], "resampled": scores["resampled"]}
        parts = scores if self.rows == "validation" else scores["domains"]
        return {"resampled": {}, **parts[self.rows]}

    def difference(self, first: list[Scores], second: list[Scores]) -> str:
        sides = [list(map(self.measures, seeds)) for seeds in intervals.paired(first, second)]
        return intervals.over_rows(sides[0], sides[1], self.measure, self.relative)


_CALIBRATION_COLUMNS = {
    "validation step ECE": Column("step_ece", "validation"),
    "step ECE": Column("step_ece"),
    "step ECE, relative": Column("step_ece", relative=True),
    "step ECE, scaled": Column("step_ece_scaled"),
    "tree ECE": Column("tree_ece_raw"),
    "tree ECE, scaled": Column("tree_ece_scaled"),
    "`confidence`": Column("tree_ece_calibrated"),
}
_PAIRS = [("loras", "none"), ("loras", "uniform"), ("loras", "uniform_vocabulary")]
_PAIRS += [("uniform", "none"), ("annealed", "none"), ("annealed", "loras")]


def accuracy_table(params: Values, chosen: Chosen) -> str:
    rows = []
    for data in dict.fromkeys(key[0] for key in chosen):
        targets = list(params["data"][data]["target"])
        test_sets = {name: [name] for name in targets} | ({"mean": targets} if targets[1:] else {})
        for name, domains in test_sets.items():
            for (_, system, method), seeds in (x for x in chosen.items() if x[0][0] == data):
                published = _published(
                    [params["published"][d][system].get(method) for d in domains]
                )
                frames = _over_domains(seeds, domains, "frame_accuracy") or "not measured"
                best = _over_domains(
                    [best_seed(seeds)] if seeds[1:] else [], domains, "frame_accuracy"
                )
                semantic = _over_domains(seeds, domains, "semantic_accuracy")
                rows.append(
                    [name, system, method, frames, best, published[0], semantic, published[1]]
                )
    titles = ["FA", "best seed's FA", "published FA", "SA", "published SA"]
    return without_empty_columns(["test set", "system", "method", *titles], rows)


def _over_domains(seeds: list[Scores], domains: Sequence[str], measure: str) -> str:
    by_seed = ([scores["domains"][name].get(measure) for name in domains] for scores in seeds)
    return spread(statistics.fmean(values) for values in by_seed if None not in values)


def _published(by_domain: list[float | list[float]]) -> list[str]:
    """Each domain has its FA, or its FA and its SA. Halves round up, as in the paper."""
    if None in by_domain:
        return ["", ""]
    return [*(f"{mean + 1e-9:.1f}" for mean in np.ravel(np.mean(by_domain, 0))), ""]


def validation_table(chosen: Chosen) -> str:
    rows = [
        [
            *(*key, seeds[0]["alpha"] or "", len(seeds)),
            spread(scores["validation"]["frame_accuracy"] for scores in seeds),
            spread(scores["curve"][-1] for scores in seeds),
            round(statistics.fmean(scores["minutes"] for scores in seeds)),
        ]
        for key, seeds in chosen.items()
        if seeds
    ]
    titles = ["α", "seeds", "validation FA", "in the last epoch", "minutes of training"]
    return without_empty_columns(["data", "system", "method", *titles], rows)


def calibration_table(chosen: Chosen) -> str:
    def cell(column: Column, seeds: list[Scores]) -> str:
        return spread(column.measures(scores).get(column.measure) for scores in seeds)

    columns = {name: column for name, column in _CALIBRATION_COLUMNS.items() if not column.relative}
    rows = [
        [*key, *(cell(column, seeds) for column in columns.values())]
        for key, seeds in chosen.items()
        if seeds
    ]
    return without_empty_columns(["data", "system", "method", *columns], rows)


def difference_table(chosen: Chosen, data: str, columns: dict[str, Column]) -> str:
    rows = []
    for system in dict.fromkeys(key[1] for key in chosen):
        for methods in _PAIRS:
            first, second = (chosen.get((data, system, method)) for method in methods)
            if first and second:
                cells = (column.difference(first, second) for column in columns.values())
                rows.append([system, " − ".join(methods), *cells])
    return without_empty_columns(["system", f"difference on {data}", *columns], rows)


def main() -> None:
    study = Study()
    chosen = study.chosen()
    tables = [
        accuracy_table(study.params, chosen),
        validation_table(chosen),
        calibration_table(chosen),
    ]
    for data, names in study.params["data"].items():
        domains = names["target"] if len(names["target"]) > 1 else []
        accuracies = {"validation FA": Column("frame_accuracy", "validation")}
        accuracies |= {f"{domain} FA": Column("frame_accuracy", domain) for domain in domains}
        accuracies |= {"FA": Column("frame_accuracy"), "SA": Column("semantic_accuracy")}
        tables += [difference_table(chosen, data, c) for c in (accuracies, _CALIBRATION_COLUMNS)]
    write_tables(study.reports / "table.md", [*tables, origin(commits_in(study.store.path))])

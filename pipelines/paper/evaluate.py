"""Chooses α on the validation rows, and writes the tables from the stored scores."""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from paper.study import RESAMPLED_UNIT, Run, Study, Values, best_seed


class Column(NamedTuple):
    measure: str
    rows: str = "test"  # or "validation", or a domain
    relative: bool = False


_ERRORS = {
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

Seeds = dict[Run, Values]


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Leaves out the columns that are empty throughout."""
    columns = [column for column in zip(header, *rows, strict=True) if any(map(str, column[1:]))]
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in zip(*columns, strict=True)]
    return "\n".join([lines[0], "|---" * len(columns) + "|", *lines[1:]]) if lines else ""


def spread(values: Iterable[float | None]) -> str:
    """The mean in percent, and with several seeds their standard deviation."""
    found = [100 * value for value in values if value is not None]
    deviation = f" ± {statistics.stdev(found):.1f}" if len(found) > 1 else ""
    return f"{statistics.fmean(found):.1f}{deviation}" if found else ""


def part(scores: Values, rows: str) -> Values:
    """Returns the measures on those rows, and under `resampled` their resamples."""
    if rows == "test":
        return {**scores["test"], "resampled": scores["resampled"]}
    return {"resampled": {}, **(scores[rows] if rows == "validation" else scores["domains"][rows])}


def over(domains: Sequence[str], scores: Values, measure: str) -> float | None:
    found = [scores["domains"][domain].get(measure) for domain in domains]
    return None if None in found else statistics.fmean(found)


def accuracies(study: Study) -> Iterator[list[object]]:
    chosen = study.chosen()
    for data in dict.fromkeys(key[0] for key in chosen):
        names = list(study.params["data"][data]["target"])
        groups = {name: [name] for name in names} | ({"mean": names} if names[1:] else {})
        for name, domains in groups.items():
            for (_, system, method), seeds in (x for x in chosen.items() if x[0][0] == data):
                figures = [study.params["published"][d][system].get(method) for d in domains]
                published = ["", ""] if None in figures else _published(figures)
                runs, best = seeds.values(), [best_seed(seeds)] if seeds else []
                yield [
                    *(name, system, method),
                    spread(over(domains, s, "frame_accuracy") for s in runs) or "not measured",
                    spread(over(domains, s, "frame_accuracy") for s in best) * (len(runs) > 1),
                    published[0],
                    spread(over(domains, s, "semantic_accuracy") for s in runs),
                    published[1],
                ]


def _published(figures: Sequence[float | list[float]]) -> list[str]:
    """Each domain has its FA, or its FA and its SA. Halves round up, as in the paper."""
    return [*(f"{mean + 1e-9:.1f}" for mean in np.ravel(np.mean(figures, 0))), ""]


def validation(study: Study) -> Iterator[list[object]]:
    for key, seeds in study.chosen().items():
        if runs := seeds.values():
            yield [
                *(*key, next(iter(seeds)).alpha or "", len(runs)),
                spread(scores["validation"]["frame_accuracy"] for scores in runs),
                spread(scores["curve"][-1] for scores in runs),
                round(statistics.fmean(scores["minutes"] for scores in runs)),
            ]


def errors(study: Study) -> str:
    columns = {name: column for name, column in _ERRORS.items() if not column.relative}
    rows = [
        [*key, *(spread(part(s, c.rows).get(c.measure) for s in runs) for c in columns.values())]
        for key, seeds in study.chosen().items()
        if (runs := seeds.values())
    ]
    return table(["data", "system", "method", *columns], rows)


def difference(first: Seeds, second: Seeds, column: Column) -> str:
    """Over the seeds that both have: the mean difference in points, and its 95% interval.

    A `relative` one is in percent of the second.
    """
    shared = {run.seed for run in first} & {run.seed for run in second}
    sides = [
        [part(scores, column.rows) for run, scores in seeds.items() if run.seed in shared]
        for seeds in (first, second)
    ]
    name = column.measure
    if not shared or any(name not in own["resampled"] for side in sides for own in side):
        return ""
    a, b = (
        np.mean([[own[name] / RESAMPLED_UNIT, *own["resampled"][name]] for own in side], 0)
        for side in sides
    )
    mean, *resampled = 100 * (a - b) * (1 / b if column.relative else RESAMPLED_UNIT)
    low, high = np.percentile(resampled, [2.5, 97.5])
    style = "+z.0f" if column.relative else "+z.1f"
    return f"{mean:{style}}{'%' * column.relative} ({low:{style}}, {high:{style}})"


def differences(study: Study, data: str, columns: dict[str, Column]) -> str:
    chosen, rows = study.chosen(), []
    for system in study.plan["systems"]:
        for methods in _PAIRS:
            first, second = (chosen.get((data, system, method)) for method in methods)
            if first and second:
                cells = (difference(first, second, column) for column in columns.values())
                rows.append([system, " − ".join(methods), *cells])
    return table(["system", f"difference on {data}", *columns], rows)


def tables(study: Study) -> str:
    scored = ["FA", "best seed's FA", "published FA", "SA", "published SA"]
    validated = ["α", "seeds", "validation FA", "in the last epoch", "minutes of training"]
    found = [
        table(["test set", "system", "method", *scored], accuracies(study)),
        table(["data", "system", "method", *validated], validation(study)),
        errors(study),
    ]
    for data, parts in study.params["data"].items():
        domains = parts["target"] if len(parts["target"]) > 1 else []
        columns = {"validation FA": Column("frame_accuracy", "validation")}
        columns |= {f"{domain} FA": Column("frame_accuracy", domain) for domain in domains}
        columns |= {"FA": Column("frame_accuracy"), "SA": Column("semantic_accuracy")}
        found += [differences(study, data, columns), differences(study, data, _ERRORS)]
    return "\n\n".join(filter(None, found)) + "\n"


if __name__ == "__main__":
    study = Study()
    study.reports.mkdir(parents=True, exist_ok=True)
    (study.reports / "table.md").write_text(tables(study), "utf-8")

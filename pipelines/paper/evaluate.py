"""Chooses α on the validation rows, and writes the tables from the stored scores."""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from paper.study import RESAMPLED_UNIT, Run, Study, Values, best_seed


class Column(NamedTuple):
    measure: str
    split: str = "test"
    relative: bool = False


_ACCURACY_COLUMNS = {
    "validation FA": Column("frame_accuracy", "validation"),
    "FA": Column("frame_accuracy"),
    "SA": Column("semantic_accuracy"),
}
_ERROR_COLUMNS = {
    "validation step ECE": Column("step_ece", "validation"),
    "step ECE": Column("step_ece"),
    "in percent": Column("step_ece", relative=True),
    "step ECE, scaled": Column("step_ece_scaled"),
    "tree ECE": Column("tree_ece_raw"),
    "tree ECE, scaled": Column("tree_ece_scaled"),
    "`confidence`": Column("tree_ece_calibrated"),
}
_PAIRS = [("loras", "none"), ("loras", "uniform"), ("loras", "uniform_vocabulary")]
_PAIRS += [("uniform", "none"), ("annealed", "none"), ("annealed", "loras")]

Seeds = dict[Run, Values]


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) if lines[1:] else ""


def spread(values: Iterable[float | None]) -> str:
    """The mean in percent, and with several seeds their standard deviation."""
    found = [100 * value for value in values if value is not None]
    deviation = f" ± {statistics.stdev(found):.1f}" if len(found) > 1 else ""
    return f"{statistics.fmean(found):.1f}{deviation}" if found else ""


def accuracies(study: Study) -> Iterator[list[object]]:
    for (data, system, method), seeds in study.chosen().items():
        for domain in study.params["data"][data]["target"]:
            published = study.params["published"][domain][system].get(method, "")
            if not seeds:
                yield [domain, system, method, "", 0, "", "not measured", "", "", published]
                continue
            own = [scores["domains"][domain] for scores in seeds.values()]
            yield [
                *(domain, system, method, next(iter(seeds)).alpha or "", len(seeds)),
                spread(scores["validation"]["frame_accuracy"] for scores in seeds.values()),
                spread(scores["frame_accuracy"] for scores in own),
                spread(scores["semantic_accuracy"] for scores in own),
                spread([best_seed(seeds)["domains"][domain]["frame_accuracy"]]),
                published,
            ]


def errors(study: Study) -> str:
    columns = {name: column for name, column in _ERROR_COLUMNS.items() if not column.relative}
    rows = (
        [
            *key,
            *(spread(s[c.split].get(c.measure) for s in seeds.values()) for c in columns.values()),
        ]
        for key, seeds in study.chosen().items()
        if seeds
    )
    return table(["data", "system", "method", *columns], rows)


def difference(
    first: Seeds, second: Seeds, measure: str, split: str = "test", relative: bool = False
) -> str:
    """Over the seeds that both have: the mean difference in points, and its 95% interval.

    A `relative` one is in percent of the second.
    """
    pairs = list(zip(first.values(), second.values(), strict=False))
    drawn = "resampled" if split == "test" else f"{split}_resampled"
    if any(measure not in scores.get(drawn, ()) for pair in pairs for scores in pair):
        return ""
    a, b = (
        np.mean([[s[split][measure] / RESAMPLED_UNIT, *s[drawn][measure]] for s in side], 0)
        for side in zip(*pairs, strict=True)
    )
    mean, *resampled = 100 * (a - b) * (1 / b if relative else RESAMPLED_UNIT)
    low, high = np.percentile(resampled, [2.5, 97.5])
    return "{:+z.{d}f} ({:+z.{d}f}, {:+z.{d}f})".format(mean, low, high, d=int(not relative))


def differences(study: Study, columns: dict[str, Column]) -> str:
    chosen, rows = study.chosen(), []
    for data, system in dict.fromkeys(key[:2] for key in chosen):
        for methods in _PAIRS:
            first, second = (chosen.get((data, system, method)) for method in methods)
            if first and second:
                cells = (difference(first, second, *column) for column in columns.values())
                rows.append([data, system, " − ".join(methods), *cells])
    return table(["data", "system", "difference", *columns], rows)


def tables(study: Study) -> str:
    scored = ["α", "seeds", "validation FA", "FA", "SA", "best seed's FA", "published FA"]
    found = [
        table(["test set", "system", "method", *scored], accuracies(study)),
        errors(study),
        differences(study, _ACCURACY_COLUMNS),
        differences(study, _ERROR_COLUMNS),
    ]
    return "\n\n".join(filter(None, found)) + "\n"


if __name__ == "__main__":
    study = Study()
    study.reports.mkdir(parents=True, exist_ok=True)
    (study.reports / "table.md").write_text(tables(study), "utf-8")

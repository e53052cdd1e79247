"""The runs that a study's `params.yaml` asks for, and their settings."""

import statistics
from pathlib import Path

from pipelines.common.grid import Run, Scores, combinations, grouped
from pipelines.common.params import Values, at_size, read_params
from pipelines.common.provenance import Code
from pipelines.common.stores import RunFolder


class Study:
    """The study in the current folder, at that size or the one that its parameters name."""

    def __init__(self, size: str | None = None, code: Code | None = None) -> None:
        self.params = read_params()
        size = size or self.params["size"]
        self.plan = at_size(self.params["sizes"], size)
        self.prepared, self.models, self.reports = (
            Path(name, size) for name in ("prepared", "models", "reports")
        )
        self.store = RunFolder(Path("scores", size), self.recipe, code)

    def runs(self) -> list[Run]:
        """The first seed of every method comes first, so that an unfinished study has a table."""
        runs = []
        for grid in self.plan["runs"]:
            first_seed = grid.get("first_seed", 0)
            seeds = range(first_seed, first_seed + grid["seeds"])
            axes = {"data": grid["data"], "system": grid["systems"], "method": grid["methods"]}
            for run in combinations(**axes):
                alphas = [0] if run["method"] == "none" else grid["alphas"]
                runs += [run | trial for trial in combinations(alpha=alphas, seed=seeds)]
        return sorted(runs, key=lambda run: run["seed"])

    def settings(self, run: Run) -> Values:
        system, method = self.plan["systems"][run["system"]], self.params["methods"][run["method"]]
        return {**system, **method, "alpha": run["alpha"], "seed": run["seed"]}

    def shares_source(self, run: Run) -> bool:
        """Says whether the run continues from the one source model that had no smoothing."""
        return self.plan["shares_source"] and run["method"] not in self.plan.get("both_stages", ())

    def source_of(self, run: Run) -> tuple[Run, Values] | None:
        """Returns the run on the source domains that `run` continues from, and its settings."""
        if "source" not in self.params["data"][run["data"]]:
            return None
        if self.shares_source(run):
            run = run | {"method": "none", "alpha": 0, "seed": 0}
        return run, self.settings(run) | self.plan["source"]

    def recipe(self, run: Run) -> Values:
        """What `params.yaml` says of a run. A change in the data files is not seen."""
        source = self.source_of(run)
        return {
            "data": self.params["data"][run["data"]],
            "rows": self.plan["rows"],
            "source": source and source[1],
            "settings": self.settings(run),
        }

    def chosen(self) -> dict[tuple[str, ...], list[Scores]]:
        """For each data set, system and method: the finished seeds of the best validating α."""
        return {
            key: max(
                grouped(filter(None, map(self.store.find, runs)), "alpha").values(),
                key=lambda seeds: statistics.fmean(map(_validation_accuracy, seeds)),
                default=[],
            )
            for key, runs in grouped(self.runs(), "data", "system", "method").items()
        }


def best_seed(seeds: list[Scores]) -> Scores:
    """The paper reports the seed that validated best."""
    return max(seeds, key=_validation_accuracy)


def _validation_accuracy(scores: Scores) -> float:
    return scores["validation"]["frame_accuracy"]

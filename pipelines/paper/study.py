"""The runs that `params.yaml` asks for, and the files of their scores."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML

FORMAT_VERSION = 1
RESAMPLED_UNIT = 1e-4

Values = dict[str, Any]


class Run(NamedTuple):
    data: str
    system: str
    method: str
    alpha: float
    seed: int

    @property
    def name(self) -> str:
        return "-".join(map(str, self))


class Study:
    """One size of the study in the current folder."""

    def __init__(self) -> None:
        self.params = YAML(typ="safe").load(Path("params.yaml"))
        self.size: str = self.params["size"]
        if self.size not in self.params["sizes"]:
            raise SystemExit(
                f"params.yaml: size should be one of {', '.join(self.params['sizes'])}"
            )
        self.plan: Values = self.params["sizes"][self.size]
        self.prepared, self.models, self.scores, self.reports = (
            Path(name, self.size) for name in ("prepared", "models", "scores", "reports")
        )

    def runs(self) -> list[Run]:
        """The first seed of every method comes first, so that an unfinished study has a table."""
        runs = [
            Run(data, system, method, alpha, seed)
            for grid in self.plan["runs"]
            for data in grid["data"]
            for system in grid["systems"]
            for method in grid["methods"]
            for alpha in ([0] if method == "none" else grid["alphas"])
            for seed in range(grid.get("first_seed", 0), grid.get("first_seed", 0) + grid["seeds"])
        ]
        return sorted(runs, key=lambda run: run.seed)

    def settings(self, run: Run) -> Values:
        method = self.params["methods"][run.method]
        return {**self.plan["systems"][run.system], **method, "alpha": run.alpha, "seed": run.seed}

    def source_of(self, run: Run) -> tuple[Run, Values] | None:
        """Returns the run on the source domains that `run` continues from, and its settings."""
        if "source" not in self.params["data"][run.data]:
            return None
        if self.plan["shares_source"]:
            run = run._replace(method="none", alpha=0, seed=0)
        return run, self.settings(run) | self.plan["source"]

    def recipe(self, run: Run) -> Values:
        """What `params.yaml` says of a run. A change in the code or the data files is not seen."""
        source = self.source_of(run)
        return {
            "data": self.params["data"][run.data],
            "rows": self.plan["rows"],
            "source": source and source[1],
            "settings": self.settings(run),
        }

    def read(self, run: Run) -> Values | None:
        """Returns a run's scores, unless there are none for its present recipe."""
        path = self.scores / f"{run.name}.json"
        scores = json.loads(path.read_text("utf-8")) if path.exists() else None
        if scores and scores["format_version"] != FORMAT_VERSION:
            raise SystemExit(f"{path} has format version {scores['format_version']}; upgrade")
        return scores if scores and scores["recipe"] == self.recipe(run) else None

    def write(self, run: Run, scores: Values) -> None:
        fields = {"format_version": FORMAT_VERSION, "recipe": self.recipe(run), **scores}
        lines = (
            f"{json.dumps(k)}: {json.dumps(v, separators=(',', ':'))}" for k, v in fields.items()
        )
        (new := self.models / "scores.json").write_text(
            "{\n" + ",\n".join(lines) + "\n}\n", "utf-8"
        )
        new.replace(self.scores / f"{run.name}.json")

    def chosen(self) -> dict[tuple[str, str, str], dict[Run, Values]]:
        """For each data set, system and method: the seeds of the α that validated best."""
        found: dict[tuple[str, str, str], dict[float, dict[Run, Values]]] = {}
        for run in self.runs():
            by_alpha = found.setdefault(run[:3], {})
            if scores := self.read(run):
                by_alpha.setdefault(run.alpha, {})[run] = scores

        def validated(seeds: dict[Run, Values]) -> float:
            return sum(own["validation"]["frame_accuracy"] for own in seeds.values()) / len(seeds)

        return {key: max(own.values(), key=validated, default={}) for key, own in found.items()}


def best_seed(seeds: dict[Run, Values]) -> Values:
    """The paper reports the seed that validated best."""
    return max(seeds.values(), key=lambda scores: scores["validation"]["frame_accuracy"])

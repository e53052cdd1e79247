"""The settings of a study, and the runs that its table needs."""

from collections.abc import Iterator
from pathlib import Path

from loras_keras.errors import InputError
from pipelines.common.grid import Run, Scores, ScoresOf, each_seed, tuned
from pipelines.common.params import Values, at_size, read_params
from pipelines.structural_paper import images, speech, synthetic

# Each module reads its study's data, builds its networks, and names the options of its smoother.
TASKS = {"synthetic": synthetic, "speech": speech, "images": images}
# These settings choose the runs. Every other setting changes them.
_GRID = ("seeds", "alphas", "betas", "clusters", "reversed", "networks", "correlated")


class Study:
    """One of the three studies, at the size that `params.yaml` names."""

    def __init__(self, name: str) -> None:
        if name not in TASKS:
            raise InputError(f"there is no study {name}; the studies are {', '.join(TASKS)}")
        params = read_params()
        size = params["size"]
        self.name, self.task = name, TASKS[name]
        # A size states only what differs from the paper's.
        self.settings: Values = params[name]["paper"] | at_size(params[name], size) | {"size": size}
        self.setup = {key: value for key, value in self.settings.items() if key not in _GRID}
        if self.settings["correlated"]:
            self.setup["correlated_clusters"] = self.settings["clusters"][0]
        self.log_path = Path("scores", size, f"{name}.jsonl")
        self.reports = Path("reports", size, name)

    def table_rows(self, network: str, scores_of: ScoresOf) -> Iterator[list[Scores]]:
        """Yields the seeds of each row of a network's table. The first seed chooses β."""
        settings, seeds = self.settings, self.settings["seeds"]
        yield each_seed(scores_of, unsmoothed(network), seeds)
        for alpha in settings["alphas"]:
            uniform = unsmoothed(network) | {"method": "uniform", "alpha": alpha}
            yield each_seed(scores_of, uniform, seeds)
            for clusters in settings["clusters"]:
                run = uniform | {"method": "structural", "clusters": clusters}
                run = tuned(scores_of, run, "beta", settings["betas"])
                yield each_seed(scores_of, run, seeds)
                if clusters in settings["reversed"]:
                    yield each_seed(scores_of, run | {"method": "reversed"}, seeds)


def unsmoothed(network: str) -> Run:
    """Returns the first seed's run on hard labels, from which the other runs differ."""
    return {
        "network": network,
        "method": "none",
        "alpha": None,
        "clusters": None,
        "beta": None,
        "seed": 0,
    }

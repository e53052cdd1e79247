"""The runs of a study, and how β is chosen among them."""

from collections.abc import Callable, Iterator
from typing import Any

from study import Settings

from loras_keras.comparison.compare import best_trial
from loras_keras.comparison.log import Run

# These choose the runs. Every other setting changes them.
GRID = ("seeds", "alphas", "betas", "clusters", "reversed", "networks", "correlated")


def key(network: str, method: str = "none", **own: Any) -> dict[str, Any]:
    plain = {"alpha": None, "clusters": None, "beta": None, "seed": 0}
    return {"network": network, "method": method, **plain, **own}


def walk(settings: Settings, get: Callable[[dict[str, Any]], Run]) -> Iterator[list[Run]]:
    """Yields the runs of each row of the table. The first seed's validation accuracy chooses β."""

    def row(network: str, method: str, **own: Any) -> list[Run]:
        return [get(key(network, method, **own, seed=seed)) for seed in range(settings["seeds"])]

    for network in settings["networks"]:
        yield row(network, "none")
        for alpha in settings["alphas"]:
            yield row(network, "uniform", alpha=alpha)
            for count in settings["clusters"]:
                own = {"alpha": alpha, "clusters": count}
                trials = [get(key(network, "structural", **own, beta=b)) for b in settings["betas"]]
                own["beta"] = best_trial(trials)["beta"]
                yield row(network, "structural", **own)
                if count in settings["reversed"]:
                    yield row(network, "reversed", **own)

"""Which runs a task has, whether they are being trained or only read."""

from pipelines.common.grid import Run, Scores, ScoresOf, each_seed, tuned
from pipelines.common.params import Values


def is_noisy(task: Values) -> bool:
    return bool(task.get("noise"))


def of_losses(scores_of: ScoresOf, params: Values, task: Values) -> dict[str, list[Scores]]:
    """The rivals are tuned on the clean validation rows, and `robust` keeps its defaults."""

    def stopped(run: Run) -> Scores:
        scores = scores_of(run)
        return scores | scores["stopped"]

    def seeds(scores_of: ScoresOf, method: str, values: list[float | None]) -> list[Scores]:
        run = tuned(scores_of, {"method": method}, "alpha", values)
        return each_seed(scores_of, run, params["seeds"])

    runs = {"robust": seeds(scores_of, "robust", [None])}
    runs["uniform"] = seeds(scores_of, "uniform", params["alphas"])
    runs["generalised"] = seeds(scores_of, "generalised", params["generalised_q"])
    if is_noisy(task):
        runs["stopped"] = seeds(stopped, "uniform", params["alphas"])
        runs["even"] = seeds(scores_of, "even", [None])
    return runs


def of_structure(scores_of: ScoresOf, params: Values) -> dict[str, list[Scores]]:
    """β = 0 is uniform smoothing, and a negative β is the reversed control."""
    values, seeds = params["structural"], params["seeds"]
    run = {"method": "structural", "alpha": values["alpha"], "clusters": values["clusters"]}
    beta = tuned(scores_of, run, "beta", values["betas"])["beta"]
    betas = {"uniform": 0, "structural": beta, "reversed": -beta}
    return {name: each_seed(scores_of, run | {"beta": b}, seeds) for name, b in betas.items()}

"""Writes a study's tables and figures from scores/, without any training."""

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from loras_keras.utils.tables import markdown_table
from pipelines.common.grid import Scores
from pipelines.common.intervals import over_seeds
from pipelines.common.params import Values, read_params
from pipelines.common.provenance import commits_in, origin
from pipelines.common.reports import spread, write_figure, write_tables
from pipelines.common.stores import RunLog
from pipelines.structural_paper.study import Study, unsmoothed
from pipelines.structural_paper.synthetic import MEANS, VARIANCES, generate

TableRows = list[list[Scores]]  # each row holds the seeds of one method and its settings


def error_table(rows: TableRows, published: Values) -> str:
    uniform = {seeds[0]["alpha"]: seeds for seeds in rows if seeds[0]["method"] == "uniform"}
    cells = []
    for seeds in rows:
        method, alpha, clusters, beta = map(seeds[0].get, ("method", "alpha", "clusters", "beta"))
        title = " ".join(str(part) for part in (method, alpha, clusters) if part)
        cells.append(
            [
                *(method, alpha, clusters, beta),
                spread((1 - run["accuracy"] for run in seeds), digits=2),
                over_seeds(uniform[alpha], seeds) if clusters else None,
                spread((run["nll"] for run in seeds), digits=3, factor=1),
                published.get(title) or published.get(f"{method} {alpha}"),
            ]
        )
    titles = ["test error %", "minus uniform's", "test cross-entropy", "published error %"]
    return markdown_table(["smoothing", "α", "clusters", "β", *titles], cells)


def correlation_table(runs: list[Scores]) -> str:
    columns = {"Bayes error": runs[0]["by_cluster"]["bayes_error"]}
    for measure in ("critical", "gap"):
        columns |= {f"{run['network']} {measure}": run["by_cluster"][measure] for run in runs}
    matrix = np.corrcoef(list(columns.values()))
    rows = [
        [title, f"{np.mean(values):.1%}", *(f"{r:.2f}" for r in correlations)]
        for (title, values), correlations in zip(columns.items(), matrix, strict=True)
    ]
    return markdown_table([f"{len(columns['Bayes error'])} clusters", "mean", *columns], rows)


def curves(by_network: dict[str, TableRows], alphas: list[float]) -> Figure:
    figure = Figure((1 + 4.5 * len(alphas), 3 * len(by_network)), layout="constrained")
    grid = figure.subplots(len(by_network), len(alphas), squeeze=False, sharey="row")
    for (network, rows), axes in zip(by_network.items(), grid, strict=True):
        for alpha, ax in zip(alphas, axes, strict=True):
            shown = [seeds for seeds in rows if seeds[0]["alpha"] in (None, alpha)]
            for seeds, style in zip(shown, ("-", "--", ":", "-."), strict=False):
                curve = np.mean([run["curve"] for run in seeds], axis=0)
                ax.plot(1 + np.arange(len(curve)), curve, style, label=seeds[0]["method"])
            ax.set(title=f"{network}, α {alpha}", xlabel="epoch", ylabel="test cross-entropy")
            ax.legend()
    return figure


def synthetic_data() -> Figure:
    """The supplement's Figure 1: the plane, with the best decision boundary."""
    figure, step = Figure((6, 4.5), layout="constrained"), 0.01
    ax = figure.subplots()
    grid = np.stack(np.meshgrid(np.arange(-2, 2, step), np.arange(-1.6, 1.6, step)), axis=-1)
    densities = [
        np.mean(
            [stats.multivariate_normal(*p).pdf(grid) for p in zip(means, VARIANCES, strict=True)], 0
        )
        for means in MEANS
    ]
    error = np.min(densities, axis=0).sum() * step**2 / 2
    x, y = generate(4000, 0)
    for label, style in enumerate([".k", "+C1"]):
        ax.plot(*x[y == label, :2].T, style, ms=3, alpha=0.6, label=f"class {label}")
    ax.contour(grid[..., 0], grid[..., 1], densities[0] - densities[1], [0], colors="C0")
    ax.set(xlim=(-1.5, 1.6), ylim=(-1, 1.3), title=f"Best boundary: Bayes error {error:.1%}")
    ax.legend()
    return figure


def main(name: str) -> None:
    study, published = Study(name), read_params("published.yaml")[name]
    settings, scores_of = study.settings, RunLog(study.log_path).require
    by_network = {
        network: list(study.table_rows(network, scores_of)) for network in settings["networks"]
    }
    sections = [
        f"### {name}: `{network}`\n\n{error_table(rows, published.get(network, {}))}"
        for network, rows in by_network.items()
    ]
    if runs := [scores_of(unsmoothed(network)) for network in settings["correlated"]]:
        sections.append(f"### {name}: correlations across clusters\n\n{correlation_table(runs)}")
    write_tables(study.reports / "table.md", [*sections, origin(commits_in(study.log_path))])
    if settings["curves"]:
        write_figure(study.reports / "curves.png", curves(by_network, settings["alphas"]))
    if name == "synthetic":
        write_figure(study.reports / "data.png", synthetic_data())

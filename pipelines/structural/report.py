"""Writes a study's tables and figure from scores/, without training. Usage: report.py STUDY"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import synthetic
from grid import key, walk
from matplotlib.figure import Figure
from ruamel.yaml import YAML
from study import read_settings

from loras_keras.comparison.log import Run, read_log
from loras_keras.comparison.result import Comparison

name = sys.argv[1]
settings = read_settings(name)
source, out = Path("scores", settings["size"], f"{name}.jsonl"), Path("reports", settings["size"])
runs = read_log(source)[1]
published = YAML(typ="safe").load(Path("published.yaml"))[name]


def get(wanted: dict[str, Any]) -> Run:
    found = [run for run in runs if wanted.items() <= run.items()]
    return found[0] if found else sys.exit(f"{source} lacks {wanted}; run train.py {name}")


def markdown(header: list[str], rows: list[list[Any]]) -> str:
    lines = header, ["---"] * len(header), *rows
    return "".join(f"| {' | '.join('' if c is None else str(c) for c in r)} |\n" for r in lines)


def spread(values: list[float], digits: int) -> str:
    deviation = f" ± {np.std(values, ddof=1):.{digits}f}" if values[1:] else ""
    return f"{np.mean(values):.{digits}f}{deviation}"


def errors(rows: list[list[Run]]) -> str:
    cells = []
    for row in rows:
        method, alpha, clusters, beta = (row[0][k] for k in ("method", "alpha", "clusters", "beta"))
        against = None
        if clusters:
            uniform = next(r for r in rows if (r[0]["method"], r[0]["alpha"]) == ("uniform", alpha))
            gap, noise = Comparison(uniform + row, [], True).difference("uniform", method)
            against = f"{100 * gap:+.2f} ± {100 * noise:.2f}"
        title = " ".join(str(part) for part in (method, alpha, clusters) if part)
        figures = published.get(row[0]["network"], {})
        paper = figures.get(title) or figures.get(f"{method} {alpha}")
        error = spread([100 - 100 * run["accuracy"] for run in row], 2)
        nll = spread([run["nll"] for run in row], 3)
        cells.append([method, alpha, clusters, beta, error, against, nll, paper])
    titles = ["test error %", "minus uniform's", "test cross-entropy", "published error %"]
    return markdown(["smoothing", "α", "clusters", "β", *titles], cells)


def correlations() -> str:
    found = {network: get(key(network))["by_cluster"] for network in settings["correlated"]}
    columns = {"Bayes error": next(iter(found.values()))["bayes_error"]}
    for column in ("critical", "gap"):
        columns |= {f"{network} {column}": own[column] for network, own in found.items()}
    matrix = np.corrcoef(list(columns.values()))
    rows = [
        [title, f"{np.mean(values):.1%}", *(f"{r:.2f}" for r in row)]
        for (title, values), row in zip(columns.items(), matrix, strict=True)
    ]
    return markdown([f"{len(columns['Bayes error'])} clusters", "mean", *columns], rows)


def curves(figure: Figure, tables: dict[str, list[list[Run]]]) -> None:
    grid = figure.subplots(len(tables), len(settings["alphas"]), squeeze=False, sharey="row")
    for (network, rows), axes in zip(tables.items(), grid, strict=True):
        for alpha, ax in zip(settings["alphas"], axes, strict=True):
            own = [row for row in rows if row[0]["alpha"] in (None, alpha)]
            for row, style in zip(own, ("-", "--", ":", "-."), strict=False):
                curve = np.mean([run["curve"] for run in row], axis=0)
                ax.plot(1 + np.arange(len(curve)), curve, style, label=row[0]["method"])
            ax.set(title=f"{network}, α {alpha}", xlabel="epoch", ylabel="test cross-entropy")
            ax.legend()


tables: dict[str, list[list[Run]]] = {}
for row in walk(settings, get):
    tables.setdefault(row[0]["network"], []).append(row)
parts = [f"### {name}: `{network}`\n\n{errors(rows)}" for network, rows in tables.items()]
if settings["correlated"]:
    parts.append(f"### {name}: correlations across clusters\n\n{correlations()}")
(out / name).mkdir(parents=True, exist_ok=True)
(out / name / "table.md").write_text("\n".join(parts), "utf-8")
if settings["curves"]:
    size = 1 + 4.5 * len(settings["alphas"]), 3 * len(tables)
    curves(figure := Figure(size, layout="constrained"), tables)
    figure.savefig(out / name / "curves.png", dpi=90)
if name == "synthetic":
    synthetic.draw((figure := Figure((6, 4.5), layout="constrained")).subplots())
    figure.savefig(out / name / "data.png", dpi=90)

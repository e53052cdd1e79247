"""Writes table.md from the runs in scores/, without any training."""

from pathlib import Path

from ruamel.yaml import YAML

from loras_keras.comparison.compare import best_trial
from loras_keras.comparison.log import Run, read_log
from loras_keras.comparison.result import Comparison

params = YAML(typ="safe").load(Path("params.yaml"))


def chosen(runs: list[Run], method: str) -> list[Run]:
    own = [r for r in runs if r["method"] == method and r["alpha"] in (None, *params["alphas"])]
    alpha = best_trial([run for run in own if run["seed"] == 0])["alpha"]
    by_seed = {run["seed"]: run for run in own if run["alpha"] == alpha}
    return [by_seed[seed] for seed in range(params["seeds"])]


lines = []
for task in params["tasks"]:
    _, runs = read_log(Path("scores", f"{task}.jsonl"))
    result = Comparison([r for m in params["methods"] for r in chosen(runs, m)], [], has_test=True)
    header, *rows = result._table()
    header.append("accuracy against uniform")
    for row in rows:
        gap, noise = result.difference(row[0], "uniform")
        row.append("" if row[0] == "uniform" else f"{100 * gap:+.2f} ± {100 * noise:.2f}")
    lines += [f"### `{task}`: {runs[0]['rows']:,} test rows", ""]
    lines += [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)] + [""]
Path("table.md").write_text("\n".join(lines), "utf-8")

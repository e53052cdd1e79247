"""Draws reliability diagrams, with a column for each run."""

import json
from pathlib import Path

from matplotlib.figure import Figure

from loras_keras.calibration import plot_reliability
from pipelines.common.reports import write_figure

_ROWS = {
    "step_ece": "decoding steps",
    "tree_ece_raw": "trees, raw",
    "tree_ece_calibrated": "trees, calibrated",
}


def main(out: str, *runs: str) -> None:
    figure = Figure(figsize=(3.4 * len(runs), 3.5 * len(_ROWS)), layout="constrained")
    grid = figure.subplots(len(_ROWS), len(runs), squeeze=False)
    for run, column in zip(map(Path, runs), grid.T, strict=True):
        outcomes = json.loads((run / "outcomes.json").read_text())
        for (key, title), ax in zip(_ROWS.items(), column, strict=True):
            plot_reliability(*outcomes[key], ax=ax).set_title(f"{run.name}: {title}")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    write_figure(Path(out), figure, dpi=110)
    print(f"Drew {out}")

"""Draws reliability diagrams, a column for each run. Usage: plot.py OUT RUN..."""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

from loras_keras.calibration import plot_reliability

ROWS = {
    "step_ece": "decoding steps",
    "tree_ece_raw": "trees, raw",
    "tree_ece_calibrated": "trees, calibrated",
}

out, *runs = map(Path, sys.argv[1:])
figure = Figure(figsize=(3.4 * len(runs), 3.5 * len(ROWS)), layout="constrained")
grid = figure.subplots(len(ROWS), len(runs), squeeze=False)
for run, column in zip(runs, grid.T, strict=True):
    outcomes = json.loads((run / "outcomes.json").read_text())
    for (key, title), ax in zip(ROWS.items(), column, strict=True):
        plot_reliability(*outcomes[key], ax=ax).set_title(f"{run.name}: {title}")
figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
figure.savefig(out, dpi=110)

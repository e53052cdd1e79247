"""Prints the few figures of each method that a newcomer needs, and where the results are."""

import json
from pathlib import Path

from pipelines.common.params import read_params

_COLUMNS = {
    "intent_accuracy": "Intent right",
    "frame_accuracy": "All right",
    "tree_ece_calibrated": "Confidence off by",
}
_LEGEND = """
The models had not seen these {rows:,} rows. "All right" needs the intent and every slot.
"Confidence off by" is the mean gap between the confidence and the share of right answers.
Each method was trained once, so a difference of a few points can be chance.{toy}

The report:        runs/report/index.html
Calibration plots: runs/reliability.png
The SavedModel:    runs/export"""
_TOY = "\nThe network is tiny and not pretrained. `make run DATA=FILE` trains the default parser."


def main() -> None:
    scores, params = {}, read_params()
    print("\nSmoothing ", *_COLUMNS.values(), sep="   ")
    for method in params["methods"]:
        if (path := Path("runs", method, "metrics.json")).exists():
            scores = json.loads(path.read_text("utf-8"))
            cells = (
                ("" if scores[key] is None else f"{scores[key]:.1%}").rjust(len(title))
                for key, title in _COLUMNS.items()
            )
            print(f"{method:10}", *cells, sep="   ")
    toy = _TOY if params["backbone"] == "tiny" else ""
    print(_LEGEND.format(rows=scores.get("rows", 0), toy=toy))

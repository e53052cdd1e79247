"""Scores the model of one run, and writes the scores and the outcomes behind them beside it."""

import json
from pathlib import Path

import loras_keras as lk
from loras_keras.parsing.evaluation.evaluate import overall
from loras_keras.parsing.evaluation.judging import judge, outcomes
from loras_keras.parsing.evaluation.rows import choose_rows
from loras_keras.utils import atomic

_PRINTED = {
    "frame_accuracy": "frame accuracy",
    "step_ece": "step ECE",
    "tree_ece_calibrated": "calibrated tree ECE",
}


def main(run: str) -> None:
    parser = lk.Parser.load(Path(run, "model"))
    rows, _, description, cross_validated = choose_rows(parser)
    print(f"Scoring {len(rows)} rows: {description}", flush=True)
    judged = judge(parser, rows, None, cross_validated)
    scores = overall(judged) | {"rows": len(rows)}
    for name, content in {"metrics": scores, "outcomes": outcomes(judged)}.items():
        atomic.write_text(Path(run, f"{name}.json"), json.dumps(content, indent=1) + "\n")
    shown = (
        f"{title} {scores[key]:.1%}" for key, title in _PRINTED.items() if scores[key] is not None
    )
    print(f"{Path(run).name}: {', '.join(shown)}")

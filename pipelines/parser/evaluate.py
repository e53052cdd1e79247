"""Scores the model of one run, and writes the files beside it. Usage: evaluate.py RUN"""

import json
import sys
from pathlib import Path

import loras_keras as lk
from loras_keras.parsing.evaluation.evaluate import overall
from loras_keras.parsing.evaluation.judging import judge, outcomes
from loras_keras.parsing.evaluation.rows import choose_rows

run = Path(sys.argv[1])
parser = lk.Parser.load(run / "model")
rows, _, scored = choose_rows(parser)
print(f"Scoring {len(rows)} rows: {scored}", file=sys.stderr)
judged = judge(parser, rows)
for name, content in {"metrics": overall(judged), "outcomes": outcomes(judged)}.items():
    (run / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n")

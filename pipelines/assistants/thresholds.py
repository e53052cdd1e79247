"""Writes thresholds.md: whether a threshold keeps its precision on new rows.

Each split chooses a threshold on some of the test rows, as `loras threshold` does, and scores it on
the others.
"""

import tempfile
from pathlib import Path

import numpy as np

import loras_keras as lk
from loras_keras.parsing.evaluation.judging import judge
from loras_keras.parsing.evaluation.rows import distinct, unseen
from loras_keras.parsing.evaluation.threshold import answerable_confidences, safe_threshold
from loras_keras.utils.tables import markdown_table
from pipelines.assistants.tasks import draw
from pipelines.common.params import read_params
from pipelines.common.provenance import code_of, origin
from pipelines.common.reports import write_tables

_SPLITS, _LEVEL = 100, 0.9
_HEADER = ["Data", "Rows", "Asked for", "Refused", "Kept", "Missed", "Precision", "Answered"]


def main() -> None:
    params, table = read_params(), []
    for name in params["thresholds"]["tasks"]:
        task = draw(params["tasks"][name], 0)
        with tempfile.TemporaryDirectory() as scratch:
            parser = lk.train(task.train, Path(scratch, "model"))
            judged = judge(parser, distinct(unseen(parser, task.test)))
        confidences = answerable_confidences([row.parse for row in judged], parser.card)
        correct = np.array([row.correct for row in judged])
        for rows, wanted in params["thresholds"]["cases"]:
            cells = over_splits(confidences, correct, rows, wanted)
            table.append([params["tasks"][name]["title"], f"{rows:,}", f"{wanted:.0%}", *cells])
    commit = code_of("assistants", "thresholds")["commit"]
    write_tables(Path("thresholds.md"), [markdown_table(_HEADER, table), origin([commit])])


def over_splits(
    confidences: np.ndarray, correct: np.ndarray, rows: int, wanted: float
) -> list[str]:
    """Counts the splits that refuse, keep and miss the precision, and averages the last two."""
    precisions, shares = [], []
    for seed in range(_SPLITS):
        own, others = np.split(np.random.default_rng(seed).permutation(len(correct)), [rows])
        try:
            threshold = safe_threshold(confidences[own], correct[own], wanted, _LEVEL)
        except lk.InputError:
            continue
        answered = confidences[others] >= threshold
        precisions.append(correct[others][answered].mean())
        shares.append(answered.mean())
    kept = sum(precision >= wanted for precision in precisions)
    counts = _SPLITS - len(precisions), kept, len(precisions) - kept
    means = (f"{np.mean(values):.1%}" if values else "" for values in (precisions, shares))
    return [*map(str, counts), *means]

"""Reduces a trained model to the scores that the tables and figures need."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import loras_keras as lk
from loras_keras.data import Example
from loras_keras.parsing import storage
from loras_keras.parsing.data.trees.canonical import in_form
from loras_keras.parsing.evaluation.evaluate import overall
from loras_keras.parsing.evaluation.judging import Judged, Outcomes, judge
from loras_keras.parsing.evaluation.scores import matches
from pipelines.common import intervals
from pipelines.common.params import Values
from pipelines.loras_paper import temperature
from pipelines.loras_paper.noise import learned_noise


def score(parser: lk.Parser, rows: Sequence[Example], tests: dict[str, list[Example]]) -> Values:
    """`rows` holds the training and validation rows, and `tests` the test rows of each domain."""
    assert parser.folder is not None
    rows = in_form(rows, parser.card.settings.form)
    validation = [row for row in rows if row.split == "valid"]
    by_domain = {domain: judge(parser, test_rows) for domain, test_rows in tests.items()}
    domains = {domain: _part_scores(part) for domain, part in by_domain.items()}
    judged = [row for part in by_domain.values() for row in part]

    outcomes = {
        "step_ece": [row.steps for row in judged],
        "tree_ece_raw": [_tree_outcome(row, np.exp(row.parse.log_probability)) for row in judged],
        "tree_ece_calibrated": [_tree_outcome(row, row.parse.confidence) for row in judged],
    }
    scale = None
    if temperature.applies_to(parser.network):
        scale = temperature.fit(parser.network, validation)
        outcomes |= _scaled_outcomes(judged, temperature.chances(parser.network, judged, scale))
    accuracies = {"frame_accuracy": [row.correct for row in judged]}
    if all(scores["semantic_accuracy"] is not None for scores in domains.values()):
        accuracies["semantic_accuracy"] = [
            matches(row.example, row.tree, words=False) for row in judged
        ]
    test = intervals.resample(accuracies, outcomes)
    resampled = test.pop("resampled")
    return _rounded(
        {
            **training_summary(parser.folder),
            "temperature": scale,
            "validation": _part_scores(judge(parser, validation)),
            "domains": domains,
            "test": test,
            "step_bins": intervals.bin_sums(outcomes["step_ece"]).sum(1).tolist(),
            "resampled": resampled,
            "noise": learned_noise(parser, [row for row in rows if row.split == "train"]),
        }
    )


def training_summary(folder: Path) -> Values:
    card = storage.read_card(folder)
    return {
        "precision": card.settings.precision,
        "minutes": round(card.history[-1]["seconds"] / 60, 1),
        "curve": [round(epoch["val_frame_accuracy"], 4) for epoch in card.history],
    }


def _part_scores(judged: Sequence[Judged]) -> Values:
    measures = intervals.resample(
        {"frame_accuracy": [row.correct for row in judged]},
        {"step_ece": [row.steps for row in judged]},
    )
    return {"rows": len(judged), **overall(judged), "resampled": measures["resampled"]}


def _scaled_outcomes(
    judged: Sequence[Judged], chances: Sequence[np.ndarray]
) -> dict[str, list[Outcomes]]:
    """Returns the outcomes of the steps and of the trees, given each step's scaled probability."""
    steps, trees = [], []
    for row, by_step in zip(judged, chances, strict=True):
        steps.append(Outcomes(by_step[: len(row.steps.correct)].tolist(), row.steps.correct))
        trees.append(_tree_outcome(row, by_step.prod() if by_step.size else 0))
    return {"step_ece_scaled": steps, "tree_ece_scaled": trees}


def _tree_outcome(row: Judged, chance: float) -> Outcomes:
    return Outcomes([float(chance)], [row.correct])


def _rounded(scores: Values) -> Any:
    return json.loads(json.dumps(scores), parse_float=lambda text: round(float(text), 6))

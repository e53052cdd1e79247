"""Scores a parser."""

import os
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from loras_keras.parsing.data.reading import Data
from loras_keras.parsing.data.trees.logical_form import LogicalForm
from loras_keras.parsing.evaluation import error_file
from loras_keras.parsing.evaluation import label_scores as labels
from loras_keras.parsing.evaluation.judging import Judged, Verdict, judge, outcomes
from loras_keras.parsing.evaluation.rows import (
    choose_rows,
    warn_of_training_rows,
    warn_of_unknown_intents,
)
from loras_keras.parsing.evaluation.scores import tree_scores
from loras_keras.parsing.parser import Parser
from loras_keras.utils.bins import binned


def evaluate(
    parser: Parser,
    data: Data | None = None,
    split: str | None = None,
    *,
    beam: int | None = None,
    errors: str | os.PathLike[str] | None = None,
    format: str | None = None,
    encoding: str | None = None,
    columns: Mapping[str, str] | None = None,
    skip_invalid: bool = False,
) -> dict[str, Any]:
    """Scores a parser, and returns what `loras evaluate --json` prints.

    Args:
        parser: The parser.
        data: What `lk.train` takes. The default is the validation and test rows that were saved
            with the model.
        split: The rows to score. The default is the test rows; without any, the validation rows;
            and without those, all rows.
        beam: The width of the beam. The default is the model's own.
        errors: An `.xlsx`, `.csv` or `.tsv` file for the wrong answers and the fallbacks.
        format, encoding, columns, skip_invalid: As in `lk.data.read`.

    Returns:
        `scored` (the rows, in words), `split` and `rows`. Then fractions, or `None` where the rows
        cannot tell. What the server would do: `answered_rightly`, `answered_wrongly` and
        `fell_back`, which add up to 1; `answered`, `answered_accuracy` and `out_of_scope_refused`.
        How good the best guess is: `frame_accuracy`, `semantic_accuracy`, `intent_accuracy`,
        `slot_f1`, `step_ece`, `tree_ece_raw`, `tree_ece_calibrated`, `slot_ece` and `auroc`.
        `intents` and `slots` give each name's `precision`, `recall`, `f1` and `support`, and
        `confusions` lists the pairs of labels that were mixed up, the most frequent first. If the
        model trained on some of the rows, `unseen` has the others' `rows` and `answered_rightly`.

    Example:

    >>> scores = lk.evaluate(lk.Parser.load("model"))
    >>> scores["split"], scores["intent_accuracy"] > 0.5
    ('test', True)
    """
    path = None if errors is None else error_file.check_destination(errors)
    reading: dict[str, Any] = {"format": format, "encoding": encoding, "columns": columns}
    chosen = choose_rows(parser, data, split, skip_invalid=skip_invalid, **reading)
    seen = warn_of_training_rows(parser, chosen)
    warn_of_unknown_intents(parser, chosen.rows)
    judged = judge(parser, chosen.rows, beam, chosen.cross_validated)
    if path:
        error_file.write_errors(judged, path)
    marks = [row.verdict == Verdict.RIGHT for row in judged if row.example.utterance not in seen]
    return {
        "scored": chosen.description,
        "split": chosen.split,
        "rows": len(judged),
        **overall(judged),
        **by_label(judged),
        **({"unseen": {"rows": len(marks), "answered_rightly": _share(marks)}} if seen else {}),
    }


def overall(judged: Sequence[Judged]) -> dict[str, float | None]:
    by_error = outcomes(judged)
    confidences, correct = by_error["tree_ece_calibrated"]
    answered = [row for row in judged if row.is_answered]
    scores: dict[str, float | None] = {
        **{kind.value: _share(row.verdict == kind for row in judged) for kind in Verdict},
        "answered": len(answered) / len(judged),
        "answered_accuracy": _share(row.verdict == Verdict.RIGHT for row in answered),
        "out_of_scope_refused": _share(row.correct for row in judged if row.is_unrelated),
        **tree_scores([row.example for row in judged], [row.tree for row in judged]),
        **{name: _calibration_error(*each) for name, each in by_error.items()},
        "auroc": _auroc(confidences, correct) if len(set(correct)) > 1 else None,
    }
    if isinstance(judged[0].example.tree, LogicalForm):
        scores |= dict.fromkeys(["semantic_accuracy", "intent_accuracy", "slot_f1"])
    return scores


def by_label(judged: Sequence[Judged]) -> dict[str, Any]:
    intents, slots = labels.intent_pairs(judged), labels.slot_pairs(judged)
    return {
        "intents": labels.label_scores(intents),
        "slots": labels.label_scores(slots),
        "confusions": labels.confusions(intent=intents, slot=slots),
    }


def _share(marks: Iterable[bool]) -> float | None:
    return statistics.fmean(marked) if (marked := list(marks)) else None


def _calibration_error(confidences: Sequence[float], correct: Sequence[bool]) -> float | None:
    return binned(np.array(confidences), np.array(correct)).error if correct else None


def _auroc(confidences: Sequence[float], correct: Sequence[bool]) -> float:
    """Returns the chance that a right answer is surer than a wrong one. A tie counts half."""
    right, wrong = (
        np.compress(correct, confidences),
        np.sort(np.compress(np.logical_not(correct), confidences)),
    )
    beaten = np.searchsorted(wrong, right, "left") + np.searchsorted(wrong, right, "right")
    return float(beaten.mean() / (2 * len(wrong)))

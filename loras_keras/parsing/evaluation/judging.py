"""Runs a parser on labelled rows, and notes what it got right."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from loras_keras.errors import InputError
from loras_keras.parsing import storage
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.folds import NO_FOLD
from loras_keras.parsing.data.holdout import digest
from loras_keras.parsing.data.trees.canonical import in_form
from loras_keras.parsing.data.trees.tree import Tree, meanings
from loras_keras.parsing.evaluation.scores import judged_slots, matches
from loras_keras.parsing.parser import Parse, Parser, model_of
from loras_keras.parsing.scope import means_out_of_scope


class Outcomes(NamedTuple):
    """What a calibration error or a reliability diagram is made from."""

    confidences: list[float]
    correct: list[bool]


class Judged(NamedTuple):
    """One labelled row, and the parser's answer."""

    example: Example
    tree: Tree | None
    parse: Parse
    correct: bool
    steps: Outcomes  # of the steps whose predicted prefix is right, or of the tags


def judge(
    parser: Parser, rows: Sequence[Example], beam: int | None = None, cross_validated: bool = False
) -> list[Judged]:
    """The right trees are put into the form that the parser was trained on."""
    model = model_of(parser)
    if not model.network.grammar.accepts(rows[0].tree):
        raise InputError("of the model and the data, one has logical forms and one has intents")
    judged, rows = [], in_form(rows, model.card.settings.form)
    utterances, folds = [row.utterance for row in rows], None
    if cross_validated:
        trained_on = storage.read_trained_on(model.folder)
        folds = [trained_on.get(digest(utterance), NO_FOLD) for utterance in utterances]
    for row, guess in zip(rows, model.guess(utterances, beam, folds), strict=True):
        right = model.network.judge(guess.choices, row.tree, guess.row)
        steps = Outcomes(np.exp(guess.choice_log_probabilities[: len(right)]).tolist(), right)
        parse = model.describe(row.utterance, guess)
        judged.append(Judged(row, guess.tree, parse, matches(row, guess.tree), steps))
    return judged


def outcomes(judged: Sequence[Judged]) -> dict[str, Outcomes]:
    """Returns the outcomes behind each calibration error, under its name."""
    correct = [row.correct for row in judged]
    # `confidence` is the chance that a message is in scope too.
    in_scope = [row.correct and not means_out_of_scope(row.parse.intent) for row in judged]
    return {
        "step_ece": Outcomes(
            [chance for row in judged for chance in row.steps.confidences],
            [right for row in judged for right in row.steps.correct],
        ),
        "tree_ece_raw": Outcomes([math.exp(row.parse.log_probability) for row in judged], correct),
        "tree_ece_calibrated": Outcomes([row.parse.confidence for row in judged], in_scope),
        "slot_ece": Outcomes(
            [slot.confidence for row in judged for slot in row.parse.slots],
            [
                right
                for row in judged
                if row.tree
                for slot, right in zip(
                    row.tree.slots, judged_slots(row.example, row.tree), strict=True
                )
                for _ in meanings(slot.label)
            ],
        ),
    }


def mistakes(judged: Sequence[Judged]) -> list[Judged]:
    """Returns the wrong rows, the most confident first."""
    return sorted((row for row in judged if not row.correct), key=lambda row: -row.parse.confidence)

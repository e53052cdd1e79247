"""Runs a parser on labelled rows, and notes what it got right."""

import datetime
import math
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from loras_keras.errors import InputError
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.lexicon import Lexicon, key_of
from loras_keras.parsing.data.out_of_scope import means_out_of_scope
from loras_keras.parsing.data.trees.canonical import in_form
from loras_keras.parsing.data.trees.tree import Tree, meanings
from loras_keras.parsing.evaluation.scores import judged_slots, matches
from loras_keras.parsing.parser import Parse, Parser
from loras_keras.parsing.scope import LEAST_IN_SCOPE


class Outcomes(NamedTuple):
    """What a calibration error or a reliability diagram is made from."""

    confidences: list[float]
    correct: list[bool]


class Verdict(StrEnum):
    """What a user would get from the server. Refusing an unrelated message is the right answer."""

    RIGHT = "answered_rightly"
    WRONG = "answered_wrongly"
    FELL_BACK = "fell_back"


VERDICT_TITLES = {verdict: verdict.replace("_", " ").capitalize() for verdict in Verdict}


class Judged(NamedTuple):
    """One labelled row, and the parser's best guess.

    An unrelated row that the parser refuses is `correct`, and has its own tree as `tree`.
    """

    example: Example
    tree: Tree | None
    parse: Parse
    correct: bool
    steps: Outcomes  # of the steps whose predicted prefix is right, or of the tags
    wrong_value: str | None = None  # how a right slot's value differs from the row's canonical one

    @property
    def is_unrelated(self) -> bool:
        return means_out_of_scope(self.example.tree.name)

    @property
    def is_answered(self) -> bool:
        return not _refuses(self.parse)

    @property
    def has_intent(self) -> bool:
        return self.parse.intent == self.example.tree.name

    @property
    def is_guessed(self) -> bool:
        """Whether the best guess is right, whatever a threshold makes of it."""
        if self.is_unrelated:
            return means_out_of_scope(self.parse.intent) or self.parse.in_scope < LEAST_IN_SCOPE
        return self.correct

    @property
    def verdict(self) -> Verdict:
        if self.is_answered or self.is_unrelated:
            return Verdict.RIGHT if self.correct and not self.wrong_value else Verdict.WRONG
        return Verdict.FELL_BACK


def judge(
    parser: Parser,
    rows: Sequence[Example],
    beam: int | None = None,
    cross_validated: bool = False,
    now: datetime.datetime | None = None,
) -> list[Judged]:
    """Parses rows as the server does. Values are resolved if `now` is given.

    The right trees are put into the form that the parser was trained on.
    """
    if not parser.card.rules.accepts(rows[0].tree):
        raise InputError("of the model and the data, one has logical forms and one has intents")
    judged, rows, folds = [], in_form(rows, parser.card.settings.form), None
    if cross_validated:
        folds = [parser.fold_of(row.utterance) for row in rows]
    texts = parser.engine.tokenizer.within_limits([row.utterance for row in rows])
    for row, text, guess in zip(rows, texts, parser.guess(texts, beam, folds), strict=True):
        right = parser.engine.judge(guess.choices, row.tree, guess.row)
        steps = Outcomes(np.exp(guess.choice_log_probabilities[: len(right)]).tolist(), right)
        parse = parser.describe(text, guess, now)
        tree = row.tree if means_out_of_scope(row.tree.name) and _refuses(parse) else guess.tree
        wrong_value = None if _refuses(parse) else _wrong_value(row, parse, parser.card.lexicon)
        judged.append(Judged(row, tree, parse, matches(row, tree), steps, wrong_value))
    return judged


def outcomes(judged: Sequence[Judged]) -> dict[str, Outcomes]:
    """Returns the outcomes behind each calibration error, under its name.

    Of all these confidences, only `confidence` allows for a message that is out of scope.
    """
    related = [row for row in judged if not row.is_unrelated]
    return {
        "step_ece": Outcomes(
            [chance for row in related for chance in row.steps.confidences],
            [right for row in related for right in row.steps.correct],
        ),
        "tree_ece_raw": Outcomes(
            [math.exp(row.parse.log_probability) for row in related],
            [row.correct for row in related],
        ),
        "tree_ece_calibrated": Outcomes(
            [row.parse.confidence for row in judged],
            [row.correct and not row.is_unrelated for row in judged],
        ),
        "slot_ece": Outcomes(
            [slot.confidence for row in related for slot in row.parse.slots],
            [
                right
                for row in related
                if row.tree
                for slot, right in zip(
                    row.tree.slots, judged_slots(row.example, row.tree), strict=True
                )
                for _ in meanings(slot.label)
            ],
        ),
    }


def mistakes(judged: Sequence[Judged]) -> list[Judged]:
    """Returns the wrong answers and then the fallbacks, each with the most confident first."""
    failed = (row for row in judged if row.verdict != Verdict.RIGHT)
    return sorted(failed, key=lambda row: (not row.is_answered, -row.parse.confidence))


def _wrong_value(row: Example, parse: Parse, lexicon: Lexicon) -> str | None:
    """The synonyms that were read with a row say which values the server must give."""
    for slot in parse.slots if row.lexicon else ():
        expected = row.lexicon and row.lexicon.canonical(slot.name, slot.value)
        served = lexicon.canonical(slot.name, slot.value) or slot.value
        if expected and key_of(served) != key_of(expected) and slot.name not in lexicon.kinds:
            return f"{slot.name} is {served}, and not {expected}"
    return None


def _refuses(parse: Parse) -> bool:
    return parse.fallback or means_out_of_scope(parse.intent)

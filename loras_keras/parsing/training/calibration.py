"""Fits the parser's confidences on the validation rows."""

from collections.abc import Sequence
from typing import Any

from loras_keras.parsing.confidence import fit_confidence, fit_intents
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.evaluation.scores import judged_slots, matches
from loras_keras.parsing.grammars.grammar import Grammar
from loras_keras.parsing.predictor import Guess


def calibrate(
    rows: Sequence[Example], guesses: Sequence[Guess], grammar: Grammar
) -> dict[str, Any]:
    """Returns the fields of the model's card that hold its calibration."""
    parsed = [(row, guess) for row, guess in zip(rows, guesses, strict=True) if guess.tree]
    known = [(row, guess) for row, guess in parsed if row.tree.name in grammar.intents]
    return {
        "confidence_weights": fit_confidence(
            [guess.log_probabilities for _, guess in parsed],
            [matches(row, guess.tree) for row, guess in parsed],
        ),
        "slot_weights": fit_confidence(
            [
                guess.log_probabilities[steps]
                for _, guess in parsed
                for steps in grammar.slot_steps(guess.actions)
            ],
            [right for row, guess in parsed for right in judged_slots(row, guess.tree)],
        ),
        "intent_temperature": fit_intents(
            [guess.intents for _, guess in known],
            [grammar.index[row.tree.label] - 1 for row, _ in known],
        ),
    }

"""Fits the parser's confidences and its scope, on rows that the network has not trained on."""

import random
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from loras_keras.parsing.confidence import fit_confidence, fit_intents, steps_after_intent
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.folds import NO_FOLD
from loras_keras.parsing.evaluation.scores import judged_slots, matches
from loras_keras.parsing.grammars.grammar import Grammar
from loras_keras.parsing.predictor import Guess, Predictor
from loras_keras.parsing.scope import LEAST_IN_SCOPE, Scope, ScopeFeatures, means_out_of_scope
from loras_keras.parsing.training.scope_fitting import FILLER, fit_scope, unrelated_messages

_MOST_REMEMBERED = 3000


class Calibration(NamedTuple):
    fields: dict[str, Any]  # of the model's card
    scope: Scope
    cross_validated: list[Example]  # training rows that only one member of an ensemble judged
    correct: list[bool]  # of those, and of the validation rows


class _Answer(NamedTuple):
    row: Example
    guess: Guess
    fold: int


def calibrate(
    predictor: Predictor,
    beam: int,
    training: Sequence[Example],
    folds: Sequence[int],
    validation: Sequence[Example],
) -> Calibration:
    """Training rows that have a fold count as held out, since one member has not seen them."""
    grammar, is_ensemble = predictor.network.grammar, predictor.network.members > 1

    def answers(rows: Sequence[Example], folds: Sequence[int]) -> list[_Answer]:
        guesses = predictor([row.utterance for row in rows], beam, folds)
        return list(map(_Answer, rows, guesses, folds))

    def seen(chosen: Sequence[_Answer], in_scope: bool) -> ScopeFeatures:
        kept = [
            a for a in chosen if a.guess.tree and means_out_of_scope(a.row.tree.name) != in_scope
        ]
        return ScopeFeatures.of(
            [a.guess for a in kept], [a.fold for a in kept], grammar, temperature, width
        )

    sample = _sample(training)
    trained = answers([training[i] for i in sample], [folds[i] for i in sample])
    cross_validated = [answer for answer in trained if answer.fold != NO_FOLD]
    held_out = cross_validated + answers(validation, [NO_FOLD] * len(validation))
    fields = _card_fields([answer for answer in held_out if answer.guess.tree], grammar)

    temperature, width = fields["intent_temperature"], predictor.network.token_embedding.output_dim
    guesses = predictor(messages := unrelated_messages(), beam)
    built_in = ScopeFeatures.of(guesses, [NO_FOLD] * len(guesses), grammar, temperature, width)
    related = seen(trained, in_scope=True)
    unseen = seen(held_out, in_scope=True)
    scope = fit_scope(
        related if related.folds.size else built_in,
        unseen if unseen.folds.size else built_in,
        seen(trained, in_scope=False),
        built_in,
        centred=not is_ensemble,
        is_filler=[bool(FILLER.fullmatch(message)) for message in messages],
    )
    correct = [matches(answer.row, answer.guess.tree) for answer in held_out]
    return Calibration(fields, scope, [answer.row for answer in cross_validated], correct)


def _sample(rows: Sequence[Example]) -> list[int]:
    """Returns a random sample's indices. Each intent's first few rows are always among them."""
    order, counts = random.Random(0).sample(range(len(rows)), len(rows)), Counter[str]()
    is_later = {}
    for index in order:
        counts[rows[index].tree.name] += 1
        is_later[index] = counts[rows[index].tree.name] > 3
    return sorted(sorted(order, key=is_later.__getitem__)[:_MOST_REMEMBERED])


def _card_fields(answers: Sequence[_Answer], grammar: Grammar) -> dict[str, Any]:
    known = [(row, guess) for row, guess, _ in answers if row.tree.name in grammar.intents]
    with_slots, without, settled = [], [], grammar.slotless_intents
    for row, guess, _ in answers:
        if guess.tree and guess.tree.name == row.tree.name:
            outcome = steps_after_intent(guess.log_probabilities, grammar), matches(row, guess.tree)
            if guess.tree.slots:
                with_slots.append(outcome)
            elif guess.tree.name not in settled:
                without.append(outcome)
    weights = fit_confidence([steps for steps, _ in with_slots], [right for _, right in with_slots])
    return {
        "least_in_scope": LEAST_IN_SCOPE,
        "confidence_weights": weights,
        "slotless_weights": fit_confidence(
            [steps for steps, _ in without], [right for _, right in without], weights
        ),
        "slot_weights": fit_confidence(
            [
                guess.log_probabilities[steps]
                for _, guess, _ in answers
                for steps in grammar.slot_steps(guess.actions)
            ],
            [right for row, guess, _ in answers for right in judged_slots(row, guess.tree)],
        ),
        "intent_temperature": fit_intents(
            [guess.intents for _, guess in known],
            [grammar.index[row.tree.label] - 1 for row, _ in known],
        ),
    }

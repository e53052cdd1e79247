"""Fits the parser's confidences and its scope, on rows that the network has not trained on."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax

from loras_keras.parsing.confidence import ConfidencePrior, steps_after_intent
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.folds import NO_FOLD
from loras_keras.parsing.data.out_of_scope import means_out_of_scope
from loras_keras.parsing.decoded import Guess
from loras_keras.parsing.engines.keras_engine import KerasEngine
from loras_keras.parsing.evaluation.scores import judged_slots, matches
from loras_keras.parsing.grammars.grammar import Grammar
from loras_keras.parsing.scope import LEAST_IN_SCOPE, Scope, ScopeFeatures
from loras_keras.parsing.settings import Settings
from loras_keras.parsing.training.confidence_fitting import fit_confidence, fit_intents
from loras_keras.parsing.training.scope_fitting import (
    FILLER,
    KnownMessages,
    fit_scope,
    unrelated_messages,
)

_MOST_REMEMBERED = 3000


class Calibration(NamedTuple):
    fields: dict[str, Any]  # of the model's card
    scope: Scope
    cross_validated: list[tuple[Example, Guess]]  # training rows, judged without having been seen
    correct: list[bool]  # of those, and of the validation rows
    learned: list[bool]  # of the training rows that the final network judged after seeing them


class _Answer(NamedTuple):
    row: Example
    guess: Guess
    fold: int


def calibrate(
    engine: KerasEngine,
    settings: Settings,
    training: Sequence[Example],
    folds: Sequence[int],
    validation: Sequence[Example],
    prior: ConfidencePrior,
    early_weights: Callable[[], AbstractContextManager[None]],
) -> Calibration:
    """Training rows that have a fold count as held out.

    One member of an ensemble has not seen them, or else the network with its `early_weights`.
    """
    network, messages = engine.network, unrelated_messages()
    grammar, sample = network.grammar, _sample(training)

    def guesses(texts: Sequence[str], folds: Sequence[int] | None, early: bool) -> list[Guess]:
        made = engine(texts, settings.beam, folds)
        return [_as_sure_as_at_the_end(guess, prior) for guess in made] if early else made

    def answers(rows: Sequence[Example], folds: Sequence[int], early: bool) -> list[_Answer]:
        texts = [row.utterance for row in rows]
        return list(map(_Answer, rows, guesses(texts, folds, early), folds))

    def remembered(early: bool) -> tuple[list[_Answer], list[Guess]]:
        own = answers([training[i] for i in sample], [folds[i] for i in sample], early)
        return own, guesses(messages, None, early)

    with early_weights() if (rejoin := bool(settings.rejoin)) else nullcontext():
        trained, of_messages = remembered(early=rejoin)
        validated = answers(validation, [NO_FOLD] * len(validation), early=rejoin)
    final = remembered(early=False) if rejoin else (trained, of_messages)
    cross_validated = [a for a in trained if a.fold != NO_FOLD and a.guess.tree]
    held_out = cross_validated + validated
    fields = _card_fields([answer for answer in held_out if answer.guess.tree], grammar, prior)

    def features(guesses: Sequence[Guess], folds: Sequence[int]) -> ScopeFeatures:
        width = network.token_embedding.output_dim
        return ScopeFeatures.of(guesses, folds, grammar, fields["intent_temperature"], width)

    def of_kind(chosen: Sequence[_Answer], in_scope: bool) -> ScopeFeatures:
        kept = [
            a for a in chosen if a.guess.tree and means_out_of_scope(a.row.tree.name) != in_scope
        ]
        return features([a.guess for a in kept], [a.fold for a in kept])

    def known(own: Sequence[_Answer], built_in: Sequence[Guess]) -> KnownMessages:
        of_built_in = features(built_in, [NO_FOLD] * len(built_in))
        return KnownMessages(of_kind(own, True), of_kind(own, False), of_built_in)

    scope, final_scope = fit_scope(
        of_kind(held_out, in_scope=True),
        [known(trained, of_messages), known(*final)],
        centred=network.members == 1,
        is_filler=[bool(FILLER.fullmatch(message)) for message in messages],
        prior=prior.scope,
    )
    unseen = features([a.guess for a in cross_validated], [a.fold for a in cross_validated])
    chances = zip(cross_validated, scope.chances(unseen).tolist(), strict=True)
    return Calibration(
        fields,
        final_scope,
        [(answer.row, answer.guess._replace(in_scope=chance)) for answer, chance in chances],
        [matches(answer.row, answer.guess.tree) for answer in held_out],
        [matches(a.row, a.guess.tree) for a in final[0]] if network.members == 1 else [],
    )


def _as_sure_as_at_the_end(guess: Guess, prior: ConfidencePrior) -> Guess:
    """A calibration or a threshold from the early answers is then right for the final ones."""
    if not guess.tree or prior.early_logits == prior.early_doubts == 1:
        return guess
    intents = log_softmax(guess.intents * prior.early_logits)
    steps = np.r_[intents[guess.actions[0] - 1], guess.log_probabilities[1:] * prior.early_doubts]
    return guess._replace(intents=intents, log_probabilities=steps)


def _sample(rows: Sequence[Example]) -> list[int]:
    """Returns a random sample's indices. Each intent's first few rows are always among them."""
    order, counts = random.Random(0).sample(range(len(rows)), len(rows)), Counter[str]()
    is_later = {}
    for index in order:
        counts[rows[index].tree.name] += 1
        is_later[index] = counts[rows[index].tree.name] > 3
    return sorted(sorted(order, key=is_later.__getitem__)[:_MOST_REMEMBERED])


def _card_fields(
    answers: Sequence[_Answer], grammar: Grammar, prior: ConfidencePrior
) -> dict[str, Any]:
    known = [(row, guess) for row, guess, _ in answers if row.tree.name in grammar.intents]
    with_slots, without, settled = [], [], grammar.slotless_intents
    for row, guess, _ in answers:
        if guess.tree and guess.tree.name == row.tree.name:
            outcome = steps_after_intent(guess.log_probabilities, grammar), matches(row, guess.tree)
            if guess.tree.slots:
                with_slots.append(outcome)
            elif guess.tree.name not in settled:
                without.append(outcome)
    weights = fit_confidence(
        [steps for steps, _ in with_slots],
        [right for _, right in with_slots],
        prior.tree,
        prior.rows,
    )
    return {
        "least_in_scope": LEAST_IN_SCOPE,
        "confidence_weights": weights,
        "slotless_weights": fit_confidence(
            [steps for steps, _ in without],
            [right for _, right in without],
            prior.slotless or weights,
            prior.rows,
        ),
        "slot_weights": fit_confidence(
            [
                guess.log_probabilities[steps]
                for _, guess, _ in answers
                for steps in grammar.slot_steps(guess.actions)
            ],
            [right for row, guess, _ in answers for right in judged_slots(row, guess.tree)],
            prior.slot,
            prior.rows,
        ),
        "intent_temperature": fit_intents(
            [guess.intents for _, guess in known],
            [grammar.index[row.tree.label] - 1 for row, _ in known],
            prior.temperature,
            prior.rows,
        ),
    }

"""A trained network with its card, as the rest of the package sees a parser."""

import dataclasses
import datetime
import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from loras_keras.errors import InputError
from loras_keras.parsing import storage
from loras_keras.parsing.card import Card
from loras_keras.parsing.confidence import (
    DOUBTFUL_SLOT,
    confidence,
    intent_chances,
    steps_after_intent,
)
from loras_keras.parsing.data.folds import NO_FOLD
from loras_keras.parsing.data.holdout import digest
from loras_keras.parsing.data.trees.tree import Tree, meanings
from loras_keras.parsing.fallback import falls_back
from loras_keras.parsing.grammars.grammar import CLOSE
from loras_keras.parsing.networks.parser_network import ParserNetwork
from loras_keras.parsing.parse import Parse, Slot
from loras_keras.parsing.predictor import Guess, Predictor
from loras_keras.parsing.saved_rows import SavedRows
from loras_keras.parsing.scope import Scope, ScopeFeatures
from loras_keras.parsing.settings import make_settings
from loras_keras.parsing.values.resolving import resolve

RANKED_INTENTS = 10
_ROWS_AT_ONCE = 1024  # each is compared with thousands of remembered ones


class TrainedModel:
    """Only the chief of several workers writes a folder, so on the others `folder` is `None`.

    Models of formats 1 and 2 have no `scope`. Their confidence is one regression on all steps.
    """

    def __init__(
        self, card: Card, network: ParserNetwork, scope: Scope | None, folder: Path | None = None
    ) -> None:
        self.card, self.network, self.scope, self.folder = card, network, scope, folder
        self.predictor = Predictor(network)

    @classmethod
    def load(cls, folder: Path) -> Self:
        model = cls(*storage.read(folder), storage.read_scope(folder), folder.resolve())
        if storage.read_card(folder).checksums != model.card.checksums:
            raise InputError(f"{folder} was replaced while it was being loaded; load it again")
        return model

    @cached_property
    def saved_rows(self) -> SavedRows:
        return SavedRows.read(self.folder, self.card)

    def fold_of(self, utterance: str) -> int:
        """A training row has a fold if it can be judged as if it had not been trained on."""
        if self.network.members == 1 and utterance not in self.saved_rows.early_guesses:
            return NO_FOLD
        return self.saved_rows.trained_on.get(digest(utterance), NO_FOLD)

    def set_threshold(self, threshold: float | None, on: str = "tree") -> None:
        changes = {"threshold": threshold, "threshold_on": on}
        if self.folder:
            storage.write_threshold(self.folder, self.card, changes)
        self.card = self.card.model_copy(update=changes)

    def guess(
        self, utterances: Sequence[str], beam: int | None = None, folds: Sequence[int] | None = None
    ) -> list[Guess]:
        """An utterance that has one of the `folds` is judged as if it had not been trained on."""
        settings = self.card.settings if beam is None else make_settings({"beam": beam})
        folds = folds or [NO_FOLD] * len(utterances)
        guesses = self.predictor(utterances, settings.beam, folds)
        parsed = [i for i, guess in enumerate(guesses) if guess.tree]
        for first in range(0, len(parsed), _ROWS_AT_ONCE):
            rows = parsed[first : first + _ROWS_AT_ONCE]
            chances = self._in_scope([guesses[i] for i in rows], [folds[i] for i in rows])
            for i, chance in zip(rows, chances, strict=True):
                guesses[i] = guesses[i]._replace(in_scope=chance)
        for i, (text, fold) in enumerate(zip(utterances, folds, strict=True)):
            if fold != NO_FOLD and (record := self.saved_rows.early_guesses.get(text)):
                guesses[i] = self.predictor.recorded(text, guesses[i].row, record)
        return guesses

    def describe(self, utterance: str, guess: Guess, now: datetime.datetime | None = None) -> Parse:
        """Adds the calibrated confidences to a guess. Values are resolved if `now` is given."""
        if guess.tree is None:
            error = guess.row.error
            return Parse(utterance, "", "", [], 0.0, -math.inf, error, fallback=True, in_scope=0.0)
        card, grammar, log_p = self.card, self.network.grammar, guess.log_probabilities
        chances = intent_chances(guess.intents, card.intent_temperature).tolist()
        of_intent = guess.in_scope * (chances[guess.actions[0] - 1] if chances else 1)
        limits = self._limits(guess.actions)
        if self.scope:
            of_tree = of_intent * min(self._after_intent(guess.tree, log_p), *limits)
        else:
            of_tree = confidence(card.confidence_weights, log_p)
        slots = []
        for slot, steps in zip(guess.tree.slots, grammar.slot_steps(guess.actions), strict=True):
            # Every slot of a right tree is right.
            of_slot = max(min(confidence(card.slot_weights, log_p[steps]), *limits[steps]), of_tree)
            value = utterance[slot.start : slot.end]
            for name, role in meanings(slot.label):
                resolved = now and resolve(
                    card.lexicon, name, value, now, utterance=utterance, start=slot.start
                )
                slots.append(Slot(name, value, slot.start, slot.end, of_slot, resolved, role))
        intents = sorted(zip(grammar.intents, chances, strict=True), key=lambda pair: -pair[1])
        parse = Parse(
            utterance=utterance,
            tree=str(guess.tree),
            intent=guess.tree.name,
            slots=slots,
            confidence=of_tree,
            log_probability=float(log_p.sum()),
            error=None,
            intents=intents[:RANKED_INTENTS],
            in_scope=guess.in_scope,
        )
        return dataclasses.replace(parse, fallback=falls_back(parse, card))

    def _limits(self, actions: Sequence[int]) -> list[float]:
        """Returns the highest confidence that each step allows."""
        doubtful, limits = self.network.grammar.doubtful_nestings, [1.0] * len(actions)
        opened = [CLOSE]
        for step, action in enumerate(actions):
            if doubtful is None or action >= len(doubtful):
                continue
            if action == CLOSE:
                opened.pop()
            else:
                limits[step] = DOUBTFUL_SLOT if doubtful[opened[-1], action] else 1.0
                opened.append(action)
        return limits

    def _after_intent(self, tree: Tree, log_probabilities: np.ndarray) -> float:
        """Returns the chance that the rest of a tree is right, if its intent is."""
        card, grammar = self.card, self.network.grammar
        if not grammar.has_slots or (not tree.slots and tree.name in grammar.slotless_intents):
            return 1.0
        weights = card.confidence_weights if tree.slots else card.slotless_weights
        return confidence(weights, steps_after_intent(log_probabilities, grammar))

    def _in_scope(self, guesses: Sequence[Guess], folds: Sequence[int]) -> list[float]:
        if not self.scope:
            return [1.0] * len(guesses)
        temperature, width = self.card.intent_temperature, len(self.scope.centre)
        seen = ScopeFeatures.of(guesses, folds, self.network.grammar, temperature, width)
        return self.scope.chances(seen).tolist()

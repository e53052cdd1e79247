"""The parser: an engine's guesses, with their confidences, scope and values."""

from __future__ import annotations

import copy
import dataclasses
import datetime
import math
import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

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
from loras_keras.parsing.decoded import Guess
from loras_keras.parsing.engines import TENSORFLOW, read_engine
from loras_keras.parsing.engines.engine import Engine
from loras_keras.parsing.engines.onnx_engine import OnnxEngine
from loras_keras.parsing.fallback import falls_back
from loras_keras.parsing.grammars.grammar import CLOSE
from loras_keras.parsing.parse import Parse, Slot
from loras_keras.parsing.saved_rows import SavedRows
from loras_keras.parsing.scope import Scope, ScopeFeatures
from loras_keras.parsing.settings import make_settings
from loras_keras.parsing.values.resolving import resolve

if TYPE_CHECKING:
    from loras_keras.parsing.networks.parser_network import ParserNetwork

__all__ = ["Parse", "Parser", "Slot"]

RANKED_INTENTS = 10
_ROWS_AT_ONCE = 1024  # each is compared with thousands of remembered ones


class Parser:
    """Parses utterances into trees. Get one from `lk.train` or `Parser.load`.

    Args:
        folder, engine: As in `load`.

    Example:

    >>> parser = lk.Parser("model")
    >>> parser.parse(["water the greenhouse for ten minutes"])[0].tree
    '[IN:WATER [SL:PLACE the greenhouse ] [SL:DURATION ten minutes ] ]'
    """

    folder: Path | None

    def __init__(self, folder: str | os.PathLike[str], *, engine: str | None = None) -> None:
        folder = Path(folder).expanduser()
        self.card = storage.read_card(folder)
        storage.check_checksums(folder, self.card)
        self.engine = read_engine(folder, self.card, engine)
        self.scope, self.folder = storage.read_scope(folder), folder.resolve()
        self.own_folder()  # refuses a mix of two models

    @classmethod
    def load(cls, folder: str | os.PathLike[str], *, engine: str | None = None) -> Parser:
        """Opens a model folder. It needs no connection, and runs no code from the folder.

        Args:
            folder: A model folder that `lk.train` or `loras train` wrote, or an ONNX export.
            engine: `onnx` or `tensorflow`. The default is that in the environment variable
                `LORAS_ENGINE`, or else ONNX Runtime if the folder has a graph for it.

        Returns:
            The parser.

        Raises:
            InputError: If the folder is no model, is damaged, or comes from a later release.

        Example:

        >>> lk.Parser.load("model").threshold is None
        True
        """
        return cls(folder, engine=engine)

    @property
    def threshold(self) -> float | None:
        """The confidence under which a parse is a `fallback`. `lk.choose_threshold` sets it."""
        return self.card.threshold

    def parse(
        self,
        utterances: Iterable[str],
        *,
        beam: int | None = None,
        now: datetime.date | None = None,
    ) -> list[Parse]:
        """Finds the intent and the slots of each utterance.

        A row that is blank or over the length limit gets an empty tree, confidence 0 and an
        `error`; the other rows are not affected.

        Args:
            utterances: A list of strings.
            beam: The width of the beam, where 1 is greedy. The default is the model's `beam`
                setting, with which its confidence was calibrated.
            now: The `datetime` or the `date` to which "tomorrow" is relative, in the user's own
                time zone. The default is the present, in the zone of a Rasa project's Duckling
                or else of this machine.

        Returns:
            One `Parse` for each utterance, in order.

        Example:

        >>> (parse,) = lk.Parser.load("model").parse(["water the greenhouse for ten minutes"])
        >>> [(slot.name, slot.value) for slot in parse.slots]
        [('PLACE', 'the greenhouse'), ('DURATION', 'ten minutes')]
        """
        if isinstance(utterances, str | bytes):
            raise TypeError("parse takes a list of utterances; for one, write parse([text])[0]")
        texts = list(utterances)
        for index, text in enumerate(texts):
            if not isinstance(text, str):
                raise TypeError(f"utterance {index} must be a string, got {text!r:.40}")
        if not isinstance(now := now or self.card.lexicon.now(), datetime.date):
            raise TypeError(f"now must be a datetime or a date, got {now!r:.40}")
        if not isinstance(now, datetime.datetime):
            now = datetime.datetime.combine(now, datetime.time())
        pairs = zip(texts, self.guess(texts, beam), strict=True)
        return [self.describe(text, guess, now) for text, guess in pairs]

    # What follows is for the rest of the package, and is no promise to users.

    @classmethod
    def of(cls, card: Card, engine: Engine, scope: Scope | None) -> Self:
        """Returns a parser without a `folder`. Of several workers, only the chief writes one."""
        parser = cls.__new__(cls)
        parser.card, parser.engine, parser.scope, parser.folder = card, engine, scope, None
        return parser

    def on_tensorflow(self) -> Parser:
        """Returns this parser, or else the same one with its Keras network."""
        if not isinstance(self.engine, OnnxEngine):
            return self
        twin = copy.copy(self)
        twin.engine = read_engine(self.own_folder(), self.card, TENSORFLOW)
        return twin

    def own_folder(self) -> Path:
        """Returns the `folder`, if it still holds this model."""
        if self.folder is None:
            raise InputError("of several workers, only the chief's parser has a folder")
        if storage.read_card(self.folder).checksums != self.card.checksums:
            raise InputError(f"{self.folder} was replaced since it was opened; load it again")
        return self.folder

    @cached_property
    def network(self) -> ParserNetwork:
        return self.on_tensorflow().engine.network  # type: ignore[attr-defined]

    @cached_property
    def saved_rows(self) -> SavedRows:
        return SavedRows.read(self.folder, self.card)

    def fold_of(self, utterance: str) -> int:
        """A training row has a fold if it can be judged as if it had not been trained on."""
        # The early guesses were made in 32 bits, and say nothing of 8.
        is_late = self.card.bits == 32 and utterance in self.saved_rows.early_guesses
        if (self.card.settings.ensemble or 1) == 1 and not is_late:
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
        guesses = self.engine(utterances, settings.beam, folds)
        parsed = [i for i, guess in enumerate(guesses) if guess.tree]
        for first in range(0, len(parsed), _ROWS_AT_ONCE):
            rows = parsed[first : first + _ROWS_AT_ONCE]
            chances = self._in_scope([guesses[i] for i in rows], [folds[i] for i in rows])
            for i, chance in zip(rows, chances, strict=True):
                guesses[i] = guesses[i]._replace(in_scope=chance)
        for i, (text, fold) in enumerate(zip(utterances, folds, strict=True)):
            if fold != NO_FOLD and (record := self.saved_rows.early_guesses.get(text)):
                guesses[i] = self.engine.recorded(text, guesses[i].row, record)
        return guesses

    def describe(self, utterance: str, guess: Guess, now: datetime.datetime | None = None) -> Parse:
        """Adds the calibrated confidences to a guess. Values are resolved if `now` is given."""
        if guess.tree is None:
            error = guess.row.error
            return Parse(utterance, "", "", [], 0.0, -math.inf, error, fallback=True, in_scope=0.0)
        card, grammar, log_p = self.card, self.card.rules, guess.log_probabilities
        chances = intent_chances(guess.intents, card.intent_temperature).tolist()
        of_intent = guess.in_scope * (chances[guess.actions[0] - 1] if chances else 1)
        limits = self._limits(guess.actions)
        if self.scope:  # formats 1 and 2 have none, and one regression on all steps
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
        doubtful, limits = self.card.rules.doubtful_nestings, [1.0] * len(actions)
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
        card, grammar = self.card, self.card.rules
        if not grammar.has_slots or (not tree.slots and tree.name in grammar.slotless_intents):
            return 1.0
        weights = card.confidence_weights if tree.slots else card.slotless_weights
        return confidence(weights, steps_after_intent(log_probabilities, grammar))

    def _in_scope(self, guesses: Sequence[Guess], folds: Sequence[int]) -> list[float]:
        if not self.scope:
            return [1.0] * len(guesses)
        temperature, width = self.card.intent_temperature, len(self.scope.centre)
        seen = ScopeFeatures.of(guesses, folds, self.card.rules, temperature, width)
        return self.scope.chances(seen).tolist()

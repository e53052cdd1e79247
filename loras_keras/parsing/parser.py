"""A trained parser, and what it returns."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from pathlib import Path

from loras_keras.parsing import storage
from loras_keras.parsing.confidence import confidence, intent_chances
from loras_keras.parsing.parse import Parse, Slot
from loras_keras.parsing.predictor import Guess, Predictor
from loras_keras.parsing.settings import make_settings

_RANKED_INTENTS = 10


class Parser:
    """Parses utterances into trees. Get one from `lk.train` or `Parser.load`."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        path = Path(folder).expanduser()
        self._card, tokenizer, network = storage.read(path)
        self._predictor = Predictor(tokenizer, network)
        self._folder: Path | None = path.resolve()

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Parser:
        """Opens a model folder. It needs no connection, and runs no code from the folder."""
        return cls(folder)

    @classmethod
    def _of(cls, card: storage.Card, predictor: Predictor) -> Parser:
        """A parser without a folder, for the workers that write none."""
        parser = cls.__new__(cls)
        parser._card, parser._predictor, parser._folder = card, predictor, None
        return parser

    @property
    def threshold(self) -> float | None:
        """The confidence under which a parse is a `fallback`. `lk.choose_threshold` sets it."""
        return self._card.threshold

    def parse(self, utterances: Iterable[str], *, beam: int | None = None) -> list[Parse]:
        """Returns one result for each utterance, in order.

        A row that is blank or over the length limit gets an empty tree, confidence 0 and an
        `error`; the other rows are not affected.

        Args:
            utterances: A list of strings.
            beam: The width of the beam, where 1 is greedy. The default is the model's `beam`
                setting, with which its confidence was calibrated.
        """
        if isinstance(utterances, str | bytes):
            raise TypeError("parse takes a list of utterances; for one, write parse([text])[0]")
        texts = list(utterances)
        for index, text in enumerate(texts):
            if not isinstance(text, str):
                raise TypeError(f"utterance {index} must be a string, got {text!r:.40}")
        return [self._describe(*pair) for pair in zip(texts, self._guess(texts, beam), strict=True)]

    def _guess(self, texts: list[str], beam: int | None) -> list[Guess]:
        settings = self._card.settings if beam is None else make_settings({"beam": beam})
        return self._predictor(texts, settings.beam)

    def _describe(self, text: str, guess: Guess) -> Parse:
        if guess.tree is None:
            return Parse(text, "", "", [], 0.0, -math.inf, guess.row.error, fallback=True)
        card, log_p = self._card, guess.log_probabilities
        whole = confidence(card.confidence_weights, log_p)
        slots = []
        steps = card.rules.slot_steps(guess.actions)
        for slot, own in zip(guess.tree.slots, steps, strict=True):
            # Every slot of a right tree is right.
            sure = max(confidence(card.slot_weights, log_p[own]), whole)
            slots.append(Slot(slot.name, text[slot.start : slot.end], slot.start, slot.end, sure))
        chances = intent_chances(guess.intents, card.intent_temperature).tolist()
        intents = sorted(zip(card.rules.intents, chances, strict=True), key=lambda pair: -pair[1])
        return Parse(
            utterance=text,
            tree=str(guess.tree),
            intent=guess.tree.name,
            slots=slots,
            confidence=whole,
            log_probability=float(log_p.sum()),
            error=None,
            intents=intents[:_RANKED_INTENTS],
            fallback=whole < (card.threshold or 0),
        )

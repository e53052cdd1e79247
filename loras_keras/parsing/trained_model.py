"""A trained network with its card, as the rest of the package sees a parser."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from loras_keras.parsing import storage
from loras_keras.parsing.card import Card
from loras_keras.parsing.confidence import confidence, intent_chances
from loras_keras.parsing.networks.parser_network import ParserNetwork
from loras_keras.parsing.parse import Parse, Slot
from loras_keras.parsing.predictor import Guess, Predictor
from loras_keras.parsing.settings import make_settings

_RANKED_INTENTS = 10


class TrainedModel:
    """Only the chief of several workers writes a folder, so on the others `folder` is `None`."""

    def __init__(self, card: Card, network: ParserNetwork, folder: Path | None = None) -> None:
        self.card, self.network, self.folder = card, network, folder
        self.predictor = Predictor(network)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(*storage.read(folder), folder.resolve())

    def set_threshold(self, threshold: float | None) -> None:
        if self.folder:
            storage.write_threshold(self.folder, self.card, threshold)
        self.card = self.card.model_copy(update={"threshold": threshold})

    def guess(self, utterances: Sequence[str], beam: int | None = None) -> list[Guess]:
        settings = self.card.settings if beam is None else make_settings({"beam": beam})
        return self.predictor(utterances, settings.beam)

    def describe(self, utterance: str, guess: Guess) -> Parse:
        """Adds the calibrated confidences to a guess."""
        if guess.tree is None:
            return Parse(utterance, "", "", [], 0.0, -math.inf, guess.row.error, fallback=True)
        card, grammar, log_p = self.card, self.network.grammar, guess.log_probabilities
        of_tree = confidence(card.confidence_weights, log_p)
        slots = []
        for slot, steps in zip(guess.tree.slots, grammar.slot_steps(guess.actions), strict=True):
            # Every slot of a right tree is right.
            of_slot = max(confidence(card.slot_weights, log_p[steps]), of_tree)
            value = utterance[slot.start : slot.end]
            slots.append(Slot(slot.name, value, slot.start, slot.end, of_slot))
        chances = intent_chances(guess.intents, card.intent_temperature).tolist()
        intents = sorted(zip(grammar.intents, chances, strict=True), key=lambda pair: -pair[1])
        return Parse(
            utterance=utterance,
            tree=str(guess.tree),
            intent=guess.tree.name,
            slots=slots,
            confidence=of_tree,
            log_probability=float(log_p.sum()),
            error=None,
            intents=intents[:_RANKED_INTENTS],
            fallback=of_tree < (card.threshold or 0),
        )

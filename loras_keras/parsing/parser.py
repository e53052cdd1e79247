"""The parser that users are handed."""

from __future__ import annotations

import datetime
import os
from collections.abc import Iterable
from pathlib import Path

from loras_keras.parsing.parse import Parse, Slot
from loras_keras.parsing.trained_model import TrainedModel

__all__ = ["Parse", "Parser", "Slot", "model_of", "parser_of"]


class Parser:
    """Parses utterances into trees. Get one from `lk.train` or `Parser.load`.

    Args:
        folder: A model folder that `lk.train` or `loras train` wrote.

    Example:

    >>> parser = lk.Parser("model")
    >>> parser.parse(["water the greenhouse for ten minutes"])[0].tree
    '[IN:WATER [SL:PLACE the greenhouse ] [SL:DURATION ten minutes ] ]'
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._model = TrainedModel.load(Path(folder).expanduser())

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Parser:
        """Opens a model folder. It needs no connection, and runs no code from the folder.

        Args:
            folder: A model folder that `lk.train` or `loras train` wrote.

        Returns:
            The parser.

        Raises:
            InputError: If the folder is no model, is damaged, or comes from a later release.

        Example:

        >>> lk.Parser.load("model").threshold is None
        True
        """
        return cls(folder)

    @property
    def threshold(self) -> float | None:
        """The confidence under which a parse is a `fallback`. `lk.choose_threshold` sets it."""
        return self._model.card.threshold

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
                time zone. The default is this machine's time.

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
        if not isinstance(now := now or datetime.datetime.now(), datetime.date):
            raise TypeError(f"now must be a datetime or a date, got {now!r:.40}")
        if not isinstance(now, datetime.datetime):
            now = datetime.datetime.combine(now, datetime.time())
        pairs = zip(texts, self._model.guess(texts, beam), strict=True)
        return [self._model.describe(text, guess, now) for text, guess in pairs]


def model_of(parser: Parser) -> TrainedModel:
    """Gives the rest of the package what `Parser` does not promise to users."""
    return parser._model


def parser_of(model: TrainedModel) -> Parser:
    parser = Parser.__new__(Parser)
    parser._model = model
    return parser

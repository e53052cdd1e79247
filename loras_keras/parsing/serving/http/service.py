"""One warm model with its queue. A reload makes another, and the old one finishes its requests."""

import datetime
import logging
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from loras_keras.parsing.data.trees.tree import Tree
from loras_keras.parsing.parse import Parse
from loras_keras.parsing.parser import Parser
from loras_keras.parsing.serving.http.batcher import Batcher, Limits
from loras_keras.parsing.serving.http.replies import FAILED, Reply, refusal, reply_of
from loras_keras.parsing.values.resolving import resolve

logger = logging.getLogger(__name__)

_USUAL_BYTES, _MOST_BYTES = 128, 1024  # of a message; the second is about the limit of tokens
_LIMITS = Limits(batch=64, cost=64 * _USUAL_BYTES**2, waiting=1024)
_WARM_UP = ["hello", "send 20 dollars to the bank on 5 May at 10:30, for two hours"]
_VALUES = ["twenty", "20 dollars", "5 May", "tomorrow", "10:30", "two hours", "no value"]

Observer = Callable[[Sequence[tuple[Parse, Tree]]], None]


class Message(NamedTuple):
    text: str
    now: datetime.datetime | None

    def cost(self) -> int:
        """A text's spans grow with the square of its tokens, which bytes follow in any script."""
        size = len(self.text.encode("utf-8", "surrogatepass"))
        return min(max(size, _USUAL_BYTES), _MOST_BYTES) ** 2


class Service:
    """Loads a model and traces its graphs. The `observers` see the parses of each later batch."""

    def __init__(self, folder: Path, observers: Sequence[Observer] = ()) -> None:
        self.model, now = Parser.load(folder), datetime.datetime.now()
        self.card, self.model_id = self.model.card, self.model.card.model_id()
        self._observers: Sequence[Observer] = ()
        self._reply([Message(text, now) for text in _WARM_UP])
        for slot in self.card.lexicon.kinds:  # a language's rules load on first use
            for text in _VALUES:
                resolve(self.card.lexicon, slot, text, now)
        self._observers = observers
        self.batcher = Batcher(self._reply_to_each, Message.cost, _LIMITS)

    def _reply_to_each(self, messages: Sequence[Message]) -> list[Reply]:
        """If a batch fails, each message is tried alone, so that one cannot harm the others."""
        try:
            return self._reply(messages)
        except Exception as error:
            if len(messages) > 1:
                return [self._reply_to_each([message])[0] for message in messages]
            frames = "".join(traceback.format_tb(error.__traceback__))
            logger.error(f"{frames}{type(error).__name__}")  # its message may quote the text
            return [refusal(messages[0].text, FAILED)]

    def _reply(self, messages: Sequence[Message]) -> list[Reply]:
        model, replies, parses = self.model, [], []
        texts = model.engine.tokenizer.within_limits([message.text for message in messages])
        for (whole, now), text, guess in zip(messages, texts, model.guess(texts), strict=True):
            parse = model.describe(text, guess, now or model.card.lexicon.now())
            if guess.tree is None:
                replies.append(refusal(whole, guess.row.error))
            else:
                replies.append(reply_of(parse, self.card, whole))
                parses.append((parse, guess.tree))
        for observe in self._observers:
            observe(parses)
        return replies

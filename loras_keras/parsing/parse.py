"""What a parser returns."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Slot:
    """A slot that the parser found in an utterance.

    Attributes:
        name: The name of the slot.
        value: The user's own text, `utterance[start:end]`.
        start: Where the value begins, counted in code points.
        end: Where it ends.
        confidence: The chance that the right tree has a slot with this name and value.
        resolved: A value for an application: a synonym's canonical value, a number, an amount, a
            date, a time or a duration. It is `None` for text that does not resolve.
        role: The slot's role, such as `from` or `to`, if the training rows gave it one.

    Example:

    >>> slot = lk.Slot("PLACE", "the lawn", 6, 14, confidence=0.9)
    >>> "water the lawn"[slot.start : slot.end]
    'the lawn'
    """

    name: str
    value: str
    start: int
    end: int
    confidence: float = 0.0
    resolved: Any = field(default=None, hash=False)
    role: str | None = None


@dataclass(frozen=True)
class Parse:
    """The result of `Parser.parse` for one utterance.

    Attributes:
        utterance: The text as given.
        tree: The bracketed tree or the logical form, or `""` if there is an `error`.
        intent: The name of the root intent.
        slots: Every slot, nested ones too, in the tree's order.
        confidence: The chance that the message is in scope and that the whole tree is right. It
            is never above the probability of its intent.
        log_probability: The network's own log-probability of the tree.
        error: Why the utterance could not be parsed, or `None`.
        intents: The ten likeliest root intents, as pairs of a name and a calibrated probability.
        fallback: Whether not to act on this parse: it has an `error`, the model takes it to be out
            of scope, or its `confidence` is under the model's threshold.
        in_scope: The chance that the message is one of the model's intents at all.

    Example:

    >>> (parse,) = lk.Parser.load("model").parse(["water the greenhouse for ten minutes"])
    >>> parse.intent, parse.fallback
    ('WATER', False)
    """

    utterance: str
    tree: str
    intent: str
    slots: list[Slot]
    confidence: float
    log_probability: float
    error: str | None
    intents: list[tuple[str, float]] = field(default_factory=list)
    fallback: bool = False
    in_scope: float = 1.0

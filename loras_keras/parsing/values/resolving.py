"""Resolves a slot's value by its lexicon."""

import datetime
from typing import Any

from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.values import KINDS
from loras_keras.parsing.values.context import Context
from loras_keras.parsing.values.locales import locale_of

LONGEST = 100  # characters; no date or amount is longer


def resolve(
    lexicon: Lexicon,
    slot: str,
    text: str,
    now: datetime.datetime,
    *,
    utterance: str = "",
    start: int | None = None,
) -> Any:
    """Returns what a slot's text stands for, or `None` unless all of it was understood.

    A synonym's canonical value is resolved in turn, if the slot has a kind. The tense of the
    `utterance`, in which the text begins at `start`, tells which `Friday` is meant.
    """
    canonical = lexicon.canonical(slot, text)
    if (kind := lexicon.kinds.get(slot)) is None or len(canonical or text) > LONGEST:
        return canonical
    start = utterance.find(text) if start is None else start
    around = (utterance[:start], utterance[start + len(text) :]) if start >= 0 else (utterance, "")
    context = Context(locale_of(lexicon.language or "en"), now.replace(tzinfo=None), *around)
    value = KINDS.named(kind)(canonical or text, context)
    return canonical if value is None else value

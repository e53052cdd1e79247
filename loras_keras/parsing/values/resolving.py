"""Resolves a slot's value by its lexicon, and infers the kinds of slots from their examples."""

import datetime
import re
from collections.abc import Sequence
from typing import Any

from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.values import KINDS
from loras_keras.parsing.values.context import Context, locale_of

_LONGEST = 100  # characters; no date or amount is longer
_SAMPLE, _LEAST_SHARE = 40, 0.6
_CODE = re.compile(r"0\d+|\d{7,}")  # a telephone or an account has a number, but is none
_ANY_MOMENT = datetime.datetime(2000, 6, 15, 12)


def resolve(lexicon: Lexicon, slot: str, text: str, now: datetime.datetime) -> Any:
    """A synonym's canonical value is resolved in turn, if the slot has a kind."""
    canonical = lexicon.canonical(slot, text)
    if (kind := lexicon.kinds.get(slot)) is None or len(text) > _LONGEST:
        return canonical
    context = Context(locale_of(lexicon.language or "en"), now.replace(tzinfo=None))
    try:
        value = KINDS.named(kind)(canonical or text, context)
    except OverflowError:  # a day before the year 1 or after 9999
        value = None
    return canonical if value is None else value


def infer_kind(values: Sequence[str], language: str) -> str | None:
    """Returns the kind that resolves most of a slot's values, if it resolves enough of them."""
    sample = [value for value in values[:: 1 + len(values) // _SAMPLE] if len(value) <= _LONGEST]
    if any(map(_CODE.fullmatch, sample)):
        return None
    context, best, fewest = (
        Context(locale_of(language), _ANY_MOMENT),
        None,
        len(sample) * (1 - _LEAST_SHARE),
    )
    for kind in KINDS:
        failed = 0
        for value in sample:
            failed += KINDS[kind](value, context) is None
            if failed >= fewest:
                break
        if failed < fewest:
            best, fewest = kind, failed
    return best

"""Resolves a slot's value by its lexicon."""

import datetime
import re
from typing import Any

from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.values import KINDS
from loras_keras.parsing.values.context import Context, Resolver
from loras_keras.parsing.values.locales import locale_of

LONGEST = 100  # characters; no date or amount is longer
_WORDS_AROUND = 4
_WORD = re.compile(r"[a-zà-ɏа-я]+|\d+(?:[.,:/]\d+)*|\w", re.IGNORECASE)  # or one unspaced letter
_GLUED = re.compile(r"[A-Za-z]\Z")
_SIGN, _POINT = re.compile(r"(?<![\w-])[-−–]\Z"), re.compile(r"(?<![\w.,)])[.,]\Z")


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
    if value is not None and not canonical and _is_a_piece(text, value, KINDS[kind], context):
        return None
    return canonical if value is None else value


def _is_a_piece(text: str, value: Any, resolver: Resolver, context: Context) -> bool:
    """Says whether the words around a slot make it another value, as in `a week from [today]`."""
    before, after = context.before[-LONGEST:], context.after[:LONGEST]
    if _GLUED.search(before) and not text[0].isalnum():  # as in `HK[$500]`
        return True
    if _SIGN.search(before) or (_POINT.search(before) and text[0].isdigit()):  # `-[$5]`, `.[75]`
        return True
    starts = [word.start() for word in _WORD.finditer(before)][-_WORDS_AROUND:]
    ends = [word.end() for word in _WORD.finditer(after)][:_WORDS_AROUND]
    wider = [(start, 0) for start in starts] + [(len(before), end) for end in ends]
    for start, end in wider:
        outside = context._replace(before=before[:start], after=after[end:])
        other = resolver(before[start:] + text + after[:end], outside)
        if other is not None and not _refines(other, value):
            return True
        left, right = (before[start:], text) if not end else (text, after[:end])
        if other is None and isinstance(value, str) and _is_shifted(left, right, resolver, outside):
            return True
    return False


def _is_shifted(left: str, right: str, resolver: Resolver, context: Context) -> bool:
    """Says whether a day is followed by an offset, as in `Monday` `in two weeks`."""
    length = right.strip().partition(" ")[2]
    if not (left.rstrip()[-1:].isalnum() and right.lstrip()[:1].isalnum() and length):
        return False
    is_offset = KINDS["duration"](length, context) and resolver(right.strip(), context)
    return bool(is_offset and resolver(left.strip(), context))


def _refines(wider: Any, value: Any) -> bool:
    """A day may gain its time, and an amount its currency."""
    if isinstance(value, dict):
        return all(part in (None, wider.get(key)) for key, part in value.items())
    return value in wider if isinstance(value, str) else value == wider

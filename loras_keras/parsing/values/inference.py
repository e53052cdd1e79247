"""Infers how to resolve a slot from its training rows: its kind, and the direction of its days."""

import datetime
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from loras_keras.parsing.values import KINDS
from loras_keras.parsing.values.context import Context, Direction
from loras_keras.parsing.values.locales import locale_of
from loras_keras.parsing.values.resolving import LONGEST
from loras_keras.parsing.values.tense import Tense, tense_of

_SAMPLE, _LEAST_SHARE = 40, 0.6
_DIRECTION_SAMPLE = 200
# A direction needs this many rows, and this share of them, with few rows against it.
_FEWEST_FOR, _LEAST_SHARE_FOR, _MOST_AGAINST = 2, 0.25, 0.05
_LEADING_ZERO = re.compile(r"0\d+")
_LONG_DIGITS = re.compile(r"\d{7,}")  # a telephone or an account has a number, but is none
_ANY_MOMENT = datetime.datetime(2000, 6, 15, 12)
_OF_TENSE = {Tense.PAST: Direction.PAST, Tense.FUTURE: Direction.FUTURE}


class Mention(NamedTuple):
    """A slot's value in a training row, with the text around it."""

    before: str
    value: str
    after: str


def infer_kind(values: Sequence[str], language: str) -> str | None:
    """Returns the kind that resolves most of a slot's values, if it resolves enough of them."""
    sample = [value for value in values[:: 1 + len(values) // _SAMPLE] if len(value) <= LONGEST]
    if any(map(_LONG_DIGITS.fullmatch, sample)):
        return None
    context = Context(locale_of(language), _ANY_MOMENT)
    best, fewest = None, len(sample) * (1 - _LEAST_SHARE)
    for kind in KINDS:
        failed = 0
        for value in sample:
            failed += KINDS[kind](value, context) is None
            if failed >= fewest:
                break
        if failed < fewest:
            best, fewest = kind, failed
    # Among phrases such as `tomorrow at 5`, a stray `0630` is a time and no sign of codes.
    is_numeric = best in ("number", "amount") or 2 * sum(map(str.isdecimal, sample)) >= len(sample)
    codes = filter(_LEADING_ZERO.fullmatch, values if is_numeric else ())
    return None if best and any(KINDS[best](code, context) is None for code in codes) else best


def with_direction(kind: str, mentions: Sequence[Mention], language: str) -> str:
    """Returns the kind's past or future form, if it has one and the rows clearly point that way."""
    if any(f"{direction}_{kind}" not in KINDS for direction in Direction):
        return kind
    sample = mentions[:: 1 + len(mentions) // _DIRECTION_SAMPLE]
    votes = Counter(_direction_of(mention, kind, language) for mention in sample)
    most, other = sorted(Direction, key=votes.__getitem__, reverse=True)
    is_supported = votes[most] >= max(_FEWEST_FOR, _LEAST_SHARE_FOR * len(sample))
    is_clear = is_supported and votes[other] <= _MOST_AGAINST * votes[most]
    return f"{most}_{kind}" if is_clear else kind


def _direction_of(mention: Mention, kind: str, language: str) -> Direction | None:
    """A value such as `yesterday` speaks for itself. For any other, the row's tense does."""
    locale, value = locale_of(language), mention.value[:LONGEST]
    days = [KINDS[f"{way}_{kind}"](value, Context(locale, _ANY_MOMENT)) for way in Direction]
    # A day with its year says nothing, since the day on which the row was written is unknown.
    later = KINDS[kind](value, Context(locale, _ANY_MOMENT + datetime.timedelta(weeks=100)))
    if days[0] == days[1] != later and (side := _side(days[0])):
        return side
    context = Context(locale, _ANY_MOMENT, mention.before, mention.after)
    return _OF_TENSE.get(tense_of(value, context))


def _side(resolved: str | None) -> Direction | None:
    """Returns the side of today on which a resolved day lies."""
    day, today = (resolved or "")[:10], _ANY_MOMENT.date().isoformat()
    if "-" not in day or day == today:
        return None
    return Direction.PAST if day < today else Direction.FUTURE

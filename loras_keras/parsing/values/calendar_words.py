"""A language's words for days, times and lengths of time, from CLDR and from dateparser."""

import datetime
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import babel
from babel.dates import format_timedelta
from babel.units import UnknownUnitError, format_unit

from loras_keras.parsing.values.languages import table_of
from loras_keras.parsing.values.languages.table import (
    AFTERNOON,
    EVENING,
    MIDDAY,
    MORNING,
    NIGHT,
    UNITS,
    Hours,
    Word,
)
from loras_keras.parsing.values.locales import dateparser_words, in_each_script
from loras_keras.parsing.values.vocabulary import key_of

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_WEEKDAYS = "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"
_RELATIVE = re.compile(r"in (?P<ahead>\d+) (\w+)|(?P<back>\d+) (\w+) ago")
_RELATIVE_SYMBOLS = {
    "day": "relative_day",
    "week": "relative_week",
    "month": "relative_month",
    "year": "relative_year",
}
_COUNTS = 1, 2, 3, 5, 11, 21  # reach each plural form
_NO_ROUNDING = 10**9  # a threshold that keeps Babel from choosing a larger unit
_NAMED_HOURS = {"noon": 12, "midnight": 24}


def calendar_words(locale: babel.Locale) -> Iterator[Word]:
    if locale.language == "root":
        return
    has_table = table_of(locale.language).is_complete
    for twin in in_each_script(locale):
        yield from _names(twin)
        yield from _parts_of_day(twin)
        yield from _units(twin)
        yield from _counted_phrases(twin)
    for words in dateparser_words(locale):
        yield from _dateparser_names(words)
        if not has_table:
            yield from _dateparser_function_words(words, locale)


def _names(locale: babel.Locale) -> Iterator[Word]:
    for symbol, names in ("month", locale.months), ("weekday", locale.days):
        for use in "format", "stand-alone":
            for width in "wide", "abbreviated":
                yield from (Word(symbol, *entry) for entry in names[use][width].items())


def _parts_of_day(locale: babel.Locale) -> Iterator[Word]:
    """A part's `format` name goes with a time, as `morgens` does, and its noun with a day."""
    rules = locale.day_period_rules.get(None, {})
    for use, symbol in ("format", "part"), ("stand-alone", "part_noun"):
        for width in "wide", "abbreviated":
            for period, name in locale.day_periods[use][width].items():
                if period in ("am", "pm"):
                    yield Word("meridiem", period, name)
                elif period in _NAMED_HOURS:
                    yield Word("named_hour", _NAMED_HOURS[period], name)
                elif period in rules:
                    yield Word(symbol, _hours(period, **rules[period][0]), name)


def _hours(period: str, **seconds: int) -> Hours:
    """People stretch a part of the day beyond CLDR's hours, so the widest that fits is taken."""
    start, end = seconds["from"] // 3600, seconds["before"] // 3600
    if period.startswith("night") or end < start:
        return NIGHT
    if end <= 12:
        return MORNING
    return EVENING if start >= 16 else AFTERNOON if start >= 12 else MIDDAY


def _units(locale: babel.Locale) -> Iterator[Word]:
    """A name that is only singular counts one by itself, as in `через час`."""
    for unit, length in UNITS.items():
        counts = defaultdict(set)
        for count in _COUNTS:
            try:
                text = format_unit(count, f"duration-{unit}", "long", locale=locale)
            except UnknownUnitError:
                continue
            before, number, after = text.partition(str(count))
            if number and not before:
                counts[after].add(count)
            elif count == 2 and not any(map(str.isdecimal, text)):  # a dual, as Arabic has
                yield Word("measure", length.times(2), text)
        for name, own in counts.items():
            yield Word("unit", length, name)
            if own <= {1, 21}:
                yield Word("single_unit", length, name)


def _counted_phrases(locale: babel.Locale) -> Iterator[Word]:
    """Yields what stands before and after the number in phrases such as `vor 3 Tagen`."""
    for unit, length in UNITS.items():
        for count in _COUNTS:
            for sign in 1, -1:
                span = datetime.timedelta(seconds=sign * count * length.largest)
                text = format_timedelta(span, unit, _NO_ROUNDING, True, locale=locale)  # type: ignore[arg-type]
                before, number, after = text.partition(str(count))
                if number and after and not text.startswith(("+", "-")):
                    yield Word("opening", key_of(before), before)
                    yield Word("closing", (key_of(before), length.times(sign)), after)


def _dateparser_names(words: dict[str, Any]) -> Iterator[Word]:
    for symbol, names, first in ("month", _MONTHS, 1), ("weekday", _WEEKDAYS, 0):
        for value, name in enumerate(names, first):
            # Its shortest forms are everyday words too, such as the German `die`.
            spellings = [text for text in words.get(name, ()) if len(text.encode()) > 3]
            yield from (Word(symbol, value, text) for text in spellings)
    for meaning, spellings in words.get("relative-type", {}).items():
        if not (match := _RELATIVE.fullmatch(meaning)):
            continue
        step, unit = int(match["ahead"] or f"-{match['back']}"), match[2] or match[4]
        if unit in _RELATIVE_SYMBOLS:
            yield from (Word(_RELATIVE_SYMBOLS[unit], step, text) for text in spellings)
        elif (unit, step) == ("second", 0):
            yield from (Word("now", True, text) for text in spellings)


def _dateparser_function_words(words: dict[str, Any], locale: babel.Locale) -> Iterator[Word]:
    """dateparser skips some words anywhere. Here they count only where a preposition can stand."""
    for unit, length in UNITS.items():
        spellings = [text for text in words.get(unit, ()) if len(text) > 1]
        yield from (Word("unit", length, text) for text in spellings)
    yield from (Word("hour_word", True, text) for text in words.get("hour", ()))
    yield from (Word("year_mark", True, text) for text in words.get("year", ()))
    for meaning, symbol in ("in", "in"), ("in", "later"), ("ago", "ago"), ("ago", "ago_first"):
        yield from (Word(symbol, True, text) for text in words.get(meaning, ()))
    conjunction = locale.list_patterns["standard"]["2"].format("", "").strip()
    for text in words.get("skip", ()):
        if text != conjunction and any(map(str.isalpha, text)):
            yield from (Word(symbol, True, text) for symbol in ("filler", "of", "year_mark"))

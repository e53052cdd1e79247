"""Lengths of time."""

from fractions import Fraction

from loras_keras.parsing.values.calendar_words import calendar_words
from loras_keras.parsing.values.chart import Grammar, only
from loras_keras.parsing.values.context import Context
from loras_keras.parsing.values.languages.table import HOUR, MINUTE, Length
from loras_keras.parsing.values.numbers import NUMBERS, plain
from loras_keras.parsing.values.vocabulary import normalised, scanner_of

_HALF = Fraction(1, 2)


def duration(text: str, context: Context) -> dict[str, int | float] | None:
    """Returns `seconds`, and `months` for the months and years, whose length varies."""
    if not (found := only(DURATIONS.readings(normalised(text), context)["duration_value"])):
        return None
    parts = {"months": found.months, "seconds": found.seconds}
    return {name: plain(size) for name, size in parts.items() if size} or {"seconds": 0}


DURATIONS = Grammar(NUMBERS, scanner_of(calendar_words))

DURATIONS.alias("duration", "measure", "_about|exactly duration")
DURATIONS.alias("duration_value", "_for|of|lasting|filler? _the|a? duration _roughly|long?")


@DURATIONS.rule(
    "measure",
    "count _more|counter|-? unit",
    "count=fraction _of? _a unit",
    "count=fraction|mixed _of unit",
    "count=two_digits unit",
    "_a count=fraction unit",
    "_a|the? _entire unit",
    "_another count=number? unit",
)
def _counted(context: Context, unit: Length, count: Fraction | int = 1) -> Length:
    return unit.times(count)


@DURATIONS.rule(
    "measure",
    "count=whole|a unit _and fraction",
    "count=whole|a unit _and_half",
    "count=whole _counter _and_half unit",
    "unit=single_unit _and_half",
)
def _and_a_fraction(
    context: Context, unit: Length, count: int = 1, fraction: Fraction = _HALF
) -> Length:
    return unit.times(count + fraction)


@DURATIONS.rule("duration", "count=whole|a unit _and? minutes=two_digits")
def _hours_and_minutes(context: Context, count: int, unit: Length, minutes: int) -> Length | None:
    if unit != HOUR or minutes > 59:
        return None
    return MINUTE.times(60 * count + minutes)


# `two_digits` is the `05`, `forty` or `oh five` that follows an hour.


@DURATIONS.rule("two_digits", "digits")
def _written_pair(context: Context, digits: str) -> int | None:
    return int(digits) if len(digits) == 2 else None


@DURATIONS.rule("two_digits", "cardinal", "oh cardinal")
def _spoken_pair(context: Context, cardinal: int, oh: int | None = None) -> int | None:
    is_pair = cardinal >= 10 if oh is None else 0 < cardinal < 10
    return cardinal if is_pair else None


@DURATIONS.rule("duration", "measure _,? _and? duration")
def _added(context: Context, measure: Length, duration: Length) -> Length | None:
    """The units must get smaller, since `2 hours 3 hours` is a correction or a list."""
    if duration.largest >= measure.smallest:
        return None
    months, seconds = measure.months + duration.months, measure.seconds + duration.seconds
    return Length(months, seconds, measure.largest, duration.smallest)


# A `shift` is a length of time from now, which is negative if it goes back.
DURATIONS.alias(
    "shift", "_in length=duration|single_unit", "_in? length=duration|single_unit _later"
)


@DURATIONS.rule("shift", "length=duration|single_unit _ago", "_ago_first length=duration")
def _back(context: Context, length: Length) -> Length:
    return length.times(-1)


@DURATIONS.rule("shift", "opening? count=number closing")
def _counted_phrase(
    context: Context, count: Fraction, closing: tuple[str, Length], opening: str = ""
) -> Length | None:
    needed, unit = closing
    return unit.times(count) if opening == needed else None

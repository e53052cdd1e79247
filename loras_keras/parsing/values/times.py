"""Times of day. A `clock` is clearly a time, and a `bare_clock` is one only where time is meant."""

import datetime
from typing import NamedTuple

from loras_keras.parsing.values.chart import Grammar
from loras_keras.parsing.values.context import Context
from loras_keras.parsing.values.durations import DURATIONS
from loras_keras.parsing.values.languages.table import MINUTE, MORNING, SECOND, Hours, Length

_DAY, _HALF_DAY = 24 * 60, 12 * 60  # in minutes


class Clock(NamedTuple):
    """A time as it was said."""

    hour: int
    minutes: int = 0  # negative in `ten to six`
    second: int = 0
    is_exact: bool = False  # its half of the day is known
    part: Hours | None = None
    is_terse: bool = False  # it has no `o'clock`, colon or the like

    def minute_of_day(self) -> int | None:
        """Counts on past midnight, to the end of the night. It is `None` outside its `part`."""
        said = 60 * self.hour + self.minutes
        if self.part is None:
            is_before_one = self.hour == 1 and self.minutes < 0 and not self.is_exact
            return said + _HALF_DAY if is_before_one else said  # `ten to one` is 12:50
        period = _DAY if self.is_exact or not 0 < self.hour <= 12 else _HALF_DAY
        start, end = (60 * hour for hour in self.part)
        for lead in 0, min(self.minutes, 0):  # in `ten to six at night`, only six is at night
            for minute in range((said - lead) % period, end, period):
                if minute >= start:
                    return minute + lead
        return None

    def time(self) -> datetime.time:
        return datetime.time(*divmod((self.minute_of_day() or 0) % _DAY, 60), self.second)


TIMES = Grammar(DURATIONS)

TIMES.alias("any_clock", "clock|bare_clock", "_about|exactly bare_clock")
TIMES.alias("bare_clock", "bare_hour")
TIMES.alias("part", "_' part")  # the Dutch `'s avonds`
TIMES.alias(
    "clock",
    "written_clock _oclock?",
    "marked_hour",
    "_at any_clock",
    "_about|exactly|filler clock",
    "clock=clock|bare_clock _roughly",
)


@TIMES.rule("hour", "digits", "cardinal")
def _hour(context: Context, digits: str = "", cardinal: int = 0) -> int | None:
    hour = int(digits[:3] or cardinal)
    return hour if hour <= 24 and len(digits) <= 2 else None


def _clock(hour: int, minute: int = 0, second: int = 0, is_terse: bool = False) -> Clock | None:
    is_valid = minute < 60 and second < 60 and (hour, minute, second) <= (24, 0, 0)
    return Clock(hour, minute, second, is_terse=is_terse) if is_valid else None


@TIMES.rule("bare_hour", "hour")
@TIMES.rule("bare_clock", "hour _.? minute=two_digits")
def _terse(context: Context, hour: int, minute: int = 0) -> Clock | None:
    return _clock(hour, minute, is_terse=True)


@TIMES.rule("marked_hour", "hour _oclock", "_at|filler hour _hour_word")
@TIMES.rule("written_clock", "hour _: minute=two_digits")
@TIMES.rule("written_clock", "hour _: minute=two_digits _: second=two_digits")
@TIMES.rule(
    "clock",
    "hour _oclock minute=two_digits _oclock?",
    "hour _. minute=two_digits _oclock",
    "hour _oclock minute=minute_count second=second_count?",
)
def _marked(context: Context, hour: int, minute: int = 0, second: int = 0) -> Clock | None:
    return _clock(hour, minute, second)


@TIMES.rule("clock", "hour _oclock minute=fives")
def _five_past(context: Context, hour: int, minute: int) -> Clock | None:
    """Reads `acht Uhr fünf`, unless a last digit can stand for tens."""
    return None if context.table.elides_scales else _clock(hour, minute)


@TIMES.rule("marked_hour", "named_hour", "hour _oclock? named_hour")
def _named(context: Context, named_hour: int, hour: int = 12) -> Clock | None:
    return Clock(named_hour, is_exact=True) if hour == 12 else None


@TIMES.rule("run_together", "digits")
def _run_together(context: Context, digits: str) -> Clock | None:
    """`730` is a time only beside `pm` or the like."""
    return _clock(int(digits[:-2]), int(digits[-2:])) if len(digits) in (3, 4) else None


@TIMES.rule("minute_count", "_gap? count=cardinal|digits unit")
def _minute_count(context: Context, count: int | str, unit: Length) -> int | None:
    return int(count) if unit == MINUTE and int(count) < 60 else None


@TIMES.rule("second_count", "count=cardinal|digits unit")
def _second_count(context: Context, count: int | str, unit: Length) -> int | None:
    return int(count) if unit == SECOND else None


TIMES.alias("whole_hour", "bare_hour|marked_hour")
TIMES.alias("offset", "minute_count", "_a|the? named_offset")


@TIMES.rule("fives", "count=cardinal|written")
@TIMES.rule("offset", "count=cardinal")
def _in_fives(context: Context, count: int) -> int | None:
    """People count minutes in fives unless they say `minutes`, so `nine to five` is a range."""
    return count if 0 < count < 60 and count % 5 == 0 else None


@TIMES.rule("offset", "count=written")
def _written_offset(context: Context, count: int) -> int | None:
    """`10 to 12` is a range too, unless `at` comes before it."""
    return _in_fives(context, count) if count > 12 else None


@TIMES.rule(
    "clock",
    "offset=offset|cardinal|written _past clock=whole_hour|toward_hour",
    "clock=whole_hour _plus offset=offset|fives",
    "clock=marked_hour offset=trailing_offset",
)
def _past(context: Context, offset: int, clock: Clock) -> Clock | None:
    return clock._replace(minutes=clock.minutes + offset) if 0 < offset < 60 else None


@TIMES.rule(
    "clock",
    "offset=offset|cardinal|written _short_of clock=whole_hour|toward_hour",
    "_at _about? offset=fives _to clock=whole_hour",
    "clock=whole_hour _less offset=offset|fives",
)
def _before(context: Context, offset: int, clock: Clock) -> Clock | None:
    return clock._replace(minutes=clock.minutes - offset) if 0 < offset < 60 else None


@TIMES.rule("clock", "offset _to clock=whole_hour|toward_hour")
def _to(context: Context, offset: int, clock: Clock) -> Clock | None:
    """`15 to 20` is a range."""
    return _before(context, offset, clock) if clock.is_exact or clock.hour <= 12 else None


@TIMES.rule("clock", "_from any_clock")
def _from(context: Context, any_clock: Clock) -> Clock | None:
    """`from ten to twelve` is a range."""
    return any_clock if any_clock.minutes >= 0 else None


@TIMES.rule("toward_hour", "toward clock=whole_hour")
def _toward(context: Context, toward: int, clock: Clock) -> Clock | None:
    """The German `halb acht` is half an hour before eight."""
    return clock._replace(minutes=-toward) if 0 < clock.hour <= 12 else None


TIMES.alias("clock", "toward_hour")


@TIMES.rule(
    "clock",
    "clock=clock|bare_clock|run_together meridiem",
    "meridiem _of? clock=clock|bare_clock",
)
def _with_meridiem(context: Context, clock: Clock, meridiem: str) -> Clock | None:
    if clock.hour == 24 or (clock.hour > 12 and meridiem == "am"):
        return None
    if (clock.hour, meridiem) == (12, "am") and not context.table.has_conventions:
        return None  # `上午12点` is noon to most speakers
    hour = clock.hour % 12 + (12 if meridiem == "pm" else 0)
    if clock.is_exact and hour != clock.hour:
        return None
    exact = clock._replace(hour=hour, is_exact=True, is_terse=False)
    return None if exact.minute_of_day() is None else exact


@TIMES.rule(
    "clock",
    "clock=clock|bare_clock|run_together part",
    "part _of|,? clock=clock|bare_clock",
)
def within(context: Context, clock: Clock, part: Hours) -> Clock | None:
    """Places a time in a part of the day, if it fits there."""
    is_twelve = clock.hour == 12 and clock.minutes >= 0 and not clock.is_exact
    if clock.part or (is_twelve and part == MORNING and not context.table.has_conventions):
        return None
    placed = clock._replace(part=part, is_terse=False)
    return None if placed.minute_of_day() is None else placed

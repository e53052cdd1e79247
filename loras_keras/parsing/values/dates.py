"""The kinds `date`, `time` and `datetime`: days and times, alone or joined."""

import datetime

from loras_keras.parsing.values.chart import Grammar, only
from loras_keras.parsing.values.context import Context, Direction
from loras_keras.parsing.values.counted_days import COUNTED_DAYS, shifted
from loras_keras.parsing.values.days import Date
from loras_keras.parsing.values.languages.table import HOUR, Hours, Length
from loras_keras.parsing.values.tense import Tense, tense_of
from loras_keras.parsing.values.times import Clock, within
from loras_keras.parsing.values.vocabulary import normalised

Moment = datetime.datetime

_DAY = 24 * 60  # in minutes
_EARLY_HOURS = range(1, 7)
_EITHER = Direction.PAST, Direction.FUTURE  # a value is then given only if both agree on it


def date(text: str, context: Context, direction: Direction | None = None) -> str | None:
    """Returns the day, or the day and the time if the text gives both."""
    return _agreed(text, context, direction, "date_value")


def date_or_time(text: str, context: Context, direction: Direction | None = None) -> str | None:
    """Returns what the text gives: a day, a time, or both."""
    return _agreed(text, context, direction, "datetime_value")


def time(text: str, context: Context) -> str | None:
    """An hour without a part of the day is returned as it was said."""
    found = only(MOMENTS.readings(normalised(text), context)["time_value"])
    return found and str(found.isoformat())


def _agreed(text: str, context: Context, direction: Direction | None, symbol: str) -> str | None:
    text = normalised(text)
    values = {
        only(MOMENTS.readings(text, context._replace(direction=each))[symbol])
        for each in _directions(direction, text, context)
    }
    found = only(values)
    return found and str(found.isoformat())


def _directions(
    of_slot: Direction | None, text: str, context: Context
) -> tuple[Direction | None, ...]:
    """Returns the directions in which to read a day, by its slot's and by the utterance's tense."""
    if of_slot is Direction.PAST:
        return (of_slot,)
    tense = tense_of(text, context)
    if of_slot is Direction.FUTURE:
        return _EITHER if tense is Tense.PAST else (of_slot,)
    by_tense = {
        Tense.PAST: (Direction.PAST,),
        Tense.FUTURE: (Direction.FUTURE,),
        Tense.UNCLEAR: _EITHER,
    }
    return by_tense.get(tense, (None,))


MOMENTS = Grammar(COUNTED_DAYS)

# ---- A part of a day

MOMENTS.alias("any_part", "part|part_noun")


@MOMENTS.rule("near_part", "step part_noun")
def _this_part(context: Context, step: int, part_noun: Hours) -> tuple[int, Hours] | None:
    return (0, part_noun) if step == 0 else None


@MOMENTS.rule("part_of_today", "near_part")
def _part_of_today(context: Context, near_part: tuple[int, Hours]) -> Hours | None:
    days, part = near_part
    return part if days == 0 else None


@MOMENTS.rule("part_of_day", "day _of|,? part=any_part", "part _of|on day")
def _part_of_day(context: Context, day: Date, part: Hours) -> tuple[Date, Hours]:
    return day, part


@MOMENTS.rule("part_of_day", "near_part")
def _near_part(context: Context, near_part: tuple[int, Hours]) -> tuple[Date, Hours]:
    days, part = near_part
    return context.today + datetime.timedelta(days), part


# ---- A day with a time


def _combined(context: Context, day: Date, clock: Clock) -> Moment | None:
    """A past slot's day may be today, but a time that is still to come cannot be meant."""
    days = (clock.minute_of_day() or 0) // _DAY
    moment = Moment.combine(day + datetime.timedelta(days), clock.time())
    is_still_to_come = day == context.today and moment > context.now
    return None if context.direction is Direction.PAST and is_still_to_come else moment


@MOMENTS.rule("moment", "day _,|of? clock", "clock _,|of? day", "day=numeric_date _t clock")
def _at_a_time(context: Context, day: Date, clock: Clock) -> Moment | None:
    """`Friday at midnight` and `Friday at 1 at night` may be on Friday or on Saturday."""
    is_in_day = 0 <= (clock.minute_of_day() or 0) < _DAY
    return (
        _combined(context, day, clock) if is_in_day and not _is_doubtful(context, clock) else None
    )


def _is_doubtful(context: Context, clock: Clock) -> bool:
    """`um 3` mostly means the afternoon, and only English has a rule that says otherwise."""
    return clock.is_terse and clock.hour in _EARLY_HOURS and not context.table.has_conventions


@MOMENTS.rule(
    "moment",
    "part_of_day _,|of? clock=any_clock",
    "clock=any_clock _,|of? part_of_day",
    "_at clock=run_together part_of_day",
)
def _in_a_part(context: Context, part_of_day: tuple[Date, Hours], clock: Clock) -> Moment | None:
    """In English, `Friday night at 1` is on Saturday."""
    day, part = part_of_day
    placed = within(context, clock._replace(part=None), part)
    if not placed or (clock.part and clock.time() != placed.time()):
        return None
    if context.table.has_conventions:
        return _combined(context, day, placed)
    return _at_a_time(context, day, placed)


@MOMENTS.rule("moment", "day=numeric_date _t clock=written_clock zone")
def _in_a_zone(context: Context, day: Date, clock: Clock, zone: datetime.timezone) -> Moment | None:
    moment = _at_a_time(context, day, clock)
    return moment and moment.replace(tzinfo=zone)


@MOMENTS.rule("zone", "_utc", "sign=+|- hours=two_digits _: minutes=two_digits")
def _zone(
    context: Context, sign: str = "+", hours: int = 0, minutes: int = 0
) -> datetime.timezone | None:
    offset = datetime.timedelta(hours=hours, minutes=minutes)
    return datetime.timezone(offset if sign == "+" else -offset) if hours <= 14 else None


@MOMENTS.rule("from_now", "shift", "_now")
def _from_now(context: Context, shift: Length | None = None) -> Moment | None:
    """A count of whole days gives a day, without the hour."""
    now = context.now.replace(microsecond=0)
    if shift is None:
        return now
    return None if shift.is_in_days else shifted(now, shift)


MOMENTS.alias("moment", "_from? from_now")

# ---- What each kind accepts

MOMENTS.alias("when", "day|moment")
MOMENTS.alias("date_value", "_for|of|until|about? when _trailing?", "when _' _possessive")
MOMENTS.alias("datetime_value", "date_value")


@MOMENTS.rule("when", "_from? part_of_day")
def _only_the_day(context: Context, part_of_day: tuple[Date, Hours]) -> Date:
    return part_of_day[0]


@MOMENTS.rule("when", "_since moment")
def _since(context: Context, moment: Moment) -> Moment | None:
    return moment if moment.replace(tzinfo=None) <= context.now else None


MOMENTS.alias("lone_clock", "_for|until|since? any_clock _trailing?")


@MOMENTS.rule("time_value", "clock=lone_clock")
def _time(context: Context, clock: Clock) -> datetime.time:
    return clock.time()


@MOMENTS.rule("datetime_value", "clock=lone_clock")
def _time_without_a_day(context: Context, clock: Clock) -> datetime.time | None:
    return None if _is_doubtful(context, clock) else clock.time()


@MOMENTS.rule("time_value", "clock=lone_clock _,? part=part_of_today")
@MOMENTS.rule("time_value", "part=part_of_today _,|of? clock=lone_clock")
def _time_today(context: Context, clock: Clock, part: Hours) -> datetime.time | None:
    placed = within(context, clock, part)
    return placed and placed.time()


@MOMENTS.rule("time_value", "_for|until|from? shift _trailing?", "_now")
def _time_from_now(context: Context, shift: Length | None = None) -> datetime.time | None:
    is_within_hours = shift is None or shift.largest <= HOUR.largest
    moment = _from_now(context, shift)
    return moment.time() if moment and is_within_hours else None

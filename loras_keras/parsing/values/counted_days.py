"""Days that are counted from today or from another day."""

import datetime

from dateutil.relativedelta import relativedelta

from loras_keras.parsing.values.chart import Grammar
from loras_keras.parsing.values.context import Context
from loras_keras.parsing.values.days import DAYS, Date
from loras_keras.parsing.values.languages.table import WEEK, Length


def shifted(start: datetime.datetime, shift: Length) -> datetime.datetime | None:
    """Returns the moment that lies `shift` from `start`. A part of a month has no length."""
    if shift.months.denominator != 1:
        return None
    try:
        start += relativedelta(months=int(shift.months))
    except ValueError:  # a year that the calendar lacks
        return None
    return start + datetime.timedelta(seconds=round(shift.seconds))


COUNTED_DAYS = Grammar(DAYS)


@COUNTED_DAYS.rule("near_day", "relative_day", "_the? relative_day=day_adjective _day_noun?")
def _relative_day(context: Context, relative_day: int) -> Date:
    return context.today + datetime.timedelta(relative_day)


COUNTED_DAYS.alias("day", "near_day")


@COUNTED_DAYS.rule("day", "near_day shift", "shift near_day")
def _weeks_from_a_near_day(context: Context, near_day: Date, shift: Length) -> Date | None:
    """Reads `morgen in einer Woche`. In `tomorrow in 2 days`, one part would correct the other."""
    return _days_after(context, shift, near_day) if shift.seconds % WEEK.seconds == 0 else None


@COUNTED_DAYS.rule("day", "shift", "_in? shift=duration|single_unit _after day")
def _days_after(context: Context, shift: Length, day: Date | None = None) -> Date | None:
    moment = shifted(datetime.datetime.combine(day or context.today, datetime.time()), shift)
    return moment.date() if moment and shift.is_in_days else None


@COUNTED_DAYS.rule("day", "duration _before day", "_since duration")
def _days_before(context: Context, duration: Length, day: Date | None = None) -> Date | None:
    return _days_after(context, duration.times(-1), day)


@COUNTED_DAYS.rule("day", "_the _day_noun way=after|before day")
def _neighbour(context: Context, way: int, day: Date) -> Date:
    return day + datetime.timedelta(way)

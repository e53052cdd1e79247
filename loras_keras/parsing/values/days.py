"""Days. A longer period, such as `April` or `next week`, is not one."""

import calendar
import datetime
import functools
from typing import NamedTuple

import babel

from loras_keras.parsing.values.chart import Grammar
from loras_keras.parsing.values.context import Context, Direction
from loras_keras.parsing.values.languages.table import WEEK, Length
from loras_keras.parsing.values.times import TIMES

Date = datetime.date

_YEARS = range(1850, 2200)  # any other number is a time, a code or a year of another calendar
_YEARS_AHEAD = 20  # how far ahead a year of two digits can lie
_MOST_YEARS_AGO = 95  # in the past, `28` could be a slip for next year as well as 1928
_NEAR_YEARS = 5
_LEAP_YEARS_APART = 8


class Recurring(NamedTuple):
    """The two occurrences nearest to today, of a day such as `Friday` or `7 March`."""

    latest: Date
    next: Date


def _date(year: int, month: int, day: int) -> Date | None:
    try:
        return Date(year, month, day)
    except ValueError:
        return None


def _nearest(context: Context, occurrences: list[Date | None]) -> Recurring | None:
    days, today = [day for day in occurrences if day], context.today
    past, future = [day for day in days if day <= today], [day for day in days if day >= today]
    return Recurring(max(past), min(future)) if past and future else None


def _years_around(context: Context) -> range:
    return range(context.now.year - _LEAP_YEARS_APART, context.now.year + _LEAP_YEARS_APART + 1)


def _month_from_now(context: Context, step: int) -> tuple[int, int]:
    year, month = divmod(12 * context.now.year + context.now.month - 1 + step, 12)
    return year, month + 1


def _in_week(context: Context, weekday: int, weeks: int) -> Date:
    """Weeks begin on Monday."""
    return context.today + datetime.timedelta(weekday - context.today.weekday() + 7 * weeks)


DAYS = Grammar(TIMES)

# ---- The parts of a date

DAYS.alias("day_number", "nth", "_the? bare_day")
DAYS.alias("nth", "_the? ordinal")


@DAYS.rule("bare_day", "day=digits|cardinal")
def _bare_day(context: Context, day: str | int) -> int | None:
    """Where a mark such as `日` follows each day, a number without it is something else."""
    return None if context.table.marks_days else _marked_day(context, day)


@DAYS.rule("ordinal", "day=digits _ordinal_mark", "day=digits|cardinal _day_mark")
def _marked_day(context: Context, day: str | int) -> int | None:
    return int(day) if len(str(day)) <= 2 and 1 <= int(day) <= 31 else None


@DAYS.rule("ordinal", "digits _last_dot")
def _dotted_day(context: Context, digits: str) -> int | None:
    return _marked_day(context, digits) if "d." in _pattern(context.locale, "long") else None


@DAYS.rule("month", "month=digits|cardinal _month_mark")
def _marked_month(context: Context, month: str | int) -> int | None:
    return int(month) if len(str(month)) <= 2 and 1 <= int(month) <= 12 else None


@DAYS.rule("year", "whole _year_mark?")
def _year(context: Context, whole: int) -> int | None:
    return int(whole) if int(whole) in _YEARS else None


@DAYS.rule("year", "century=cardinal two_digits")
def _spoken_year(context: Context, century: int, two_digits: int) -> int | None:
    return _year(context, 100 * century + two_digits)


@DAYS.rule("year", "relative_year")
def _relative_year(context: Context, relative_year: int) -> int:
    return context.now.year + relative_year


@DAYS.rule("short_year", "_'? digits")
def _short_year(context: Context, digits: str) -> int | None:
    if len(digits) != 2:
        return None
    last = context.now.year + _YEARS_AHEAD
    year = last - (last - int(digits)) % 100
    if context.direction is Direction.PAST and year > context.now.year:
        return year - 100 if context.now.year - (year - 100) < _MOST_YEARS_AGO else None
    return year


@DAYS.rule("relative_week", "step _week_noun", "_week_noun step=trailing_step")
@DAYS.rule("relative_month", "step _month_noun", "_month_noun step=trailing_step")
@DAYS.rule("relative_year", "step _year_noun", "_year_noun step=trailing_step")
def _stepped(context: Context, step: int) -> int:
    return step


# ---- Dates by name


@DAYS.rule(
    "month_day",
    "day=day_number _of|.|/? month",
    "day=nth _day_noun _of month",
    "month _of|-|/? day=nth",
    "month _of|-|/? _the day=bare_day",
)
def _month_day(context: Context, month: int, day: int) -> tuple[int, int]:
    return month, day


@DAYS.rule("month_day", "month _of|-|/? day=bare_day")
def _month_and_number(context: Context, month: int, day: int) -> tuple[int, int] | None:
    """Where days come first, `Mai 27` may be a month of this year or of one near it."""
    may_be_year = abs(day - context.now.year % 100) <= _NEAR_YEARS
    is_day_first = _pattern(context.locale, "long").startswith("d")
    is_doubtful = may_be_year and is_day_first and not context.table.has_conventions
    return None if is_doubtful else (month, day)


@DAYS.rule(
    "dated",
    "month_day _,|of|in|-|/? year",
    "year _,|of|-|/|.? month_day",
    "month_day _' year=short_year",
)
def _in_year(context: Context, month_day: tuple[int, int], year: int) -> Date | None:
    return _date(year, *month_day)


@DAYS.rule("dated", "month day=bare_day _,? year")
def _month_first(context: Context, month: int, day: int, year: int) -> Date | None:
    return _date(year, month, day)


@DAYS.rule("dated", "day=day_number _/? month _-|/? year=short_year")
def _in_short_year(context: Context, day: int, month: int, year: int) -> Date | None:
    """Only this order takes a bare year of two digits, since `March 10-15` is a range."""
    return _date(year, month, day)


@DAYS.rule("yearly", "month_day=month_day|numeric_month_day")
def _yearly(context: Context, month_day: tuple[int, int]) -> Recurring | None:
    return _nearest(context, [_date(year, *month_day) for year in _years_around(context)])


@DAYS.rule("monthly", "day=nth", "_the day=bare_day", "day=nth _of _the? _month_noun")
def _monthly(context: Context, day: int) -> Recurring | None:
    return _nearest(context, [_date(*_month_from_now(context, n), day) for n in range(-2, 3)])


@DAYS.rule(
    "dated",
    "day=nth _day_noun? _of? _the? relative_month",
    "day=day_number _of _the? relative_month",
    "_the day=bare_day relative_month",
    "relative_month _of|on|,? day=nth",
)
def _in_relative_month(context: Context, day: int, relative_month: int) -> Date | None:
    return _date(*_month_from_now(context, relative_month), day)


# ---- Dates in digits


@functools.cache
def _pattern(locale: babel.Locale, name: str) -> str:
    return str((locale.date_formats.get(name) or locale.datetime_skeletons[name]).pattern)


def _orders(context: Context, first: str, second: str, has_year: bool) -> list[tuple[int, int]]:
    """Returns each month and day that two numbers can be. English needs a territory to tell."""
    locale = context.locale
    if len(first) > 2 or len(second) > 2:
        return []
    month_first, day_first = (int(first), int(second)), (int(second), int(first))
    pattern = _pattern(locale, "short" if has_year else "Md")
    is_open = (locale.language in ("en", "root") and not locale.territory) or pattern[0] == "y"
    if is_open or max(month_first) > 12:
        return [month_first, day_first]
    return [day_first if pattern.index("d") < pattern.index("M") else month_first]


@DAYS.rule("numeric_month_day", "first=digits mark=/|-|. second=digits dot=.?")
def _two_numbers(
    context: Context, first: str, mark: str, second: str, dot: str = ""
) -> list[tuple[int, int]] | None:
    """Where days are written with points, `12.30` is not read in the foreign order."""
    if dot and mark != ".":
        return None
    orders = _orders(context, first, second, has_year=False)
    is_native = mark == "." and _pattern(context.locale, "Md").startswith(("d.", "dd."))
    return orders[-1:] if is_native else orders


@DAYS.rule("numeric_date", "first=digits mark=/|-|. second=digits again=/|-|. third=digits")
def _three_numbers(
    context: Context, first: str, mark: str, second: str, again: str, third: str
) -> list[Date | None] | None:
    if mark != again:
        return None
    is_year_first = len(third) <= 2 and _pattern(context.locale, "short").startswith("y")
    if len(first) == 4 or is_year_first:
        digits, orders = first, [(int(second), int(third))] if len(second + third) <= 4 else []
    else:
        digits, orders = third, _orders(context, first, second, has_year=True)
    year = _year(context, int(digits)) if len(digits) == 4 else _short_year(context, digits)
    return [_date(year, *order) for order in orders] if year else None


DAYS.alias("dated", "numeric_date _year_mark|.?")

# ---- Weekdays


@DAYS.rule("weekly", "weekday")
def _weekly(context: Context, weekday: int) -> Recurring:
    """A weekday's name alone never means today."""
    ahead = weekday - context.today.weekday()
    return Recurring(
        _in_week(context, weekday, 0 if ahead < 0 else -1),
        _in_week(context, weekday, 0 if ahead > 0 else 1),
    )


@DAYS.rule("day", "_the? step weekday", "_the? weekday step=trailing_step")
def _stepped_weekday(context: Context, step: int, weekday: int) -> list[Date]:
    """`last Friday` is the latest. Speakers differ on whether `next Friday` can be this week's."""
    weekly = _weekly(context, weekday)
    if step == 0:
        is_today = weekday == context.today.weekday()
        return [context.today if is_today else _in_direction(context, weekly)]
    if step < 0:
        return [weekly.latest + datetime.timedelta(weeks=step + 1)]
    of_next_week = _in_week(context, weekday, step)
    counted = weekly.next + datetime.timedelta(weeks=step - 1)
    return [of_next_week] if context.table.has_conventions else [of_next_week, counted]


@DAYS.rule(
    "day",
    "weekday _of|in|,? _the? relative_week",
    "_the? relative_week _of|on|,? weekday=weekday|short_weekday",
)
def _weekday_of_week(context: Context, weekday: int, relative_week: int) -> Date:
    return _in_week(context, weekday, relative_week)


@DAYS.rule("day", "shift _on|of weekday")
def _weekday_in_weeks(context: Context, weekday: int, shift: Length) -> Date | None:
    weeks, rest = divmod(shift.seconds, WEEK.seconds)
    is_in_weeks = shift.smallest == WEEK.smallest and not (rest or shift.months)
    return _in_week(context, weekday, int(weeks)) if is_in_weeks else None


@DAYS.rule("day", "weekday shift", "shift weekday")
def _weeks_from_a_weekday(context: Context, weekday: int, shift: Length) -> list[Date] | None:
    """`a week ago Friday` counts from this week's Friday, or else from the latest."""
    if not (day := _weekday_in_weeks(context, weekday, shift)):
        return None
    weekly = _weekly(context, weekday)
    start = weekly.next if shift.seconds > 0 else weekly.latest
    is_today = weekday == context.today.weekday()
    return [day] if is_today else [day, start + datetime.timedelta(seconds=int(shift.seconds))]


@DAYS.rule("day", "weekday _,? _the? dated", "dated _,? weekday", "dated _( weekday _)")
def _confirmed(context: Context, weekday: int, dated: Date) -> Date | None:
    return dated if dated.weekday() == weekday else None


@DAYS.rule(
    "day",
    "weekday _,? recurring=yearly|monthly",
    "weekday _,? _the recurring=yearly",
    "recurring=yearly _,? weekday",
    "recurring=yearly _( weekday _)",
)
def _chosen_by_weekday(context: Context, weekday: int, recurring: Recurring) -> Date | None:
    """Without a direction, the weekday may show that a day which has just passed is meant."""
    days = [_in_direction(context, recurring)]
    if context.direction is None:
        days.append(min(recurring, key=lambda day: abs(day - context.today)))
    return next((day for day in days if day.weekday() == weekday), None)


# ---- The first Monday of a month, and its last day

DAYS.alias("place", "nth", "_the? final")


@DAYS.rule("place_in_month", "place weekday _of|in", "place _day_noun _of|in")
def _place(context: Context, place: int, weekday: int | None = None) -> tuple[int, int | None]:
    return place, weekday


def _placed(year: int, month: int, place: int, weekday: int | None) -> Date | None:
    if not _date(year, month, 1):
        return None
    days = [Date(year, month, day + 1) for day in range(calendar.monthrange(year, month)[1])]
    days = [day for day in days if weekday in (None, day.weekday())]
    return days[place - 1 if place > 0 else place] if place <= len(days) else None


@DAYS.rule("day", "where=place_in_month month _,|of? year")
def _placed_in_year(
    context: Context, where: tuple[int, int | None], month: int, year: int
) -> Date | None:
    return _placed(year, month, *where)


@DAYS.rule("day", "where=place_in_month _the? relative_month")
def _placed_in_relative_month(
    context: Context, where: tuple[int, int | None], relative_month: int
) -> Date | None:
    return _placed(*_month_from_now(context, relative_month), *where)


@DAYS.rule("recurring", "where=place_in_month month")
def _placed_yearly(context: Context, where: tuple[int, int | None], month: int) -> Recurring | None:
    years = range(context.now.year - 1, context.now.year + 2)
    return _nearest(context, [_placed(year, month, *where) for year in years])


@DAYS.rule("day", "where=place_in_month _the? _month_noun")
def _placed_monthly(context: Context, where: tuple[int, int | None]) -> Date | None:
    """`the month` may be this one, so a day of another month would be a guess."""
    days = [_placed(*_month_from_now(context, n), *where) for n in (-1, 0, 1)]
    recurring = _nearest(context, days)
    return days[1] if recurring and _in_direction(context, recurring) == days[1] else None


# ---- Which occurrence is meant

DAYS.alias("recurring", "weekly|monthly|yearly")
DAYS.alias("day", "dated", "_on|from|filler day", "_the dated")
DAYS.alias("recurring", "_the recurring=weekly|yearly")


@DAYS.rule("day", "recurring")
def _in_direction(context: Context, recurring: Recurring) -> Date:
    return recurring.latest if context.direction is Direction.PAST else recurring.next


@DAYS.rule("day", "_the? _coming recurring=weekly|yearly")
def _coming(context: Context, recurring: Recurring) -> Date:
    return recurring.next


@DAYS.rule("day", "_since recurring")
def _since_the_latest(context: Context, recurring: Recurring) -> Date:
    return recurring.latest


@DAYS.rule("day", "_since day")
def _since(context: Context, day: Date) -> Date | None:
    return day if day <= context.today else None

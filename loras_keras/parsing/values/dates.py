"""Days, with or without a time. A longer period, such as `April`, is not one."""

import calendar
import datetime
import re

from loras_keras.parsing.values.context import Context
from loras_keras.parsing.values.durations import duration
from loras_keras.parsing.values.times import on_the_clock, time

_BEFORE = re.compile(r"^(?:(?:on|for|by|from|since|until|till|to) )+")
_DAYS = "mon", "tue", "wed", "thu", "fri", "sat", "sun"
_WEEKDAY = re.compile(
    rf"(?:(?P<before>this|next|last|(?:this )?coming)(?P<week> week(?: on)?)? )?"
    rf"(?P<day>{'|'.join(_DAYS)})"
    r"(?:s|r|rs|(?:s|nes|rs|ur)?day)?"
    r"(?: (?:(?P<after>this|next|last) week|in (?P<weeks>a|\d\d?) weeks?))?"
    r"(?: (?:morning|afternoon|evening|night))?"
)
_DAY_OF_MONTH = re.compile(r"(?:the )?(\d\d?)(?:st|nd|rd|th)(?: (?:of )?(this|next|last) month)?")
_ONLY_NUMBERS = re.compile(r"(\d\d?)[-/.](\d\d?)(?:[-/.]\d{2,4})?")
_BARE = re.compile(r"\d+|\d\d? \d\d?")
_AT = re.compile(r"(.+?),? (?:at|around) (.+)|(?:at )?(.+?) on (.+)")
_STEPS = {"last": -1, "this": 0, "next": 1}
_COUNTED = re.compile(r"in \d.*|\d.* ago")
_MONTH = "|".join("jan feb mar apr may jun jul aug sep oct nov dec".split())  # noqa: SIM905


def date(text: str, context: Context) -> str | None:
    """Returns the day, or the day and the time if the text gives both."""
    text = context.with_digits(text)
    found = _moment(_BEFORE.sub("", text), context)
    if found is None or (text.startswith("since ") and _date_of(found) > context.now.date()):
        return None
    return found.isoformat()


def _date_of(moment: datetime.date) -> datetime.date:
    return moment.date() if isinstance(moment, datetime.datetime) else moment


def _moment(text: str, context: Context) -> datetime.date | None:
    if context.is_english and (match := _AT.fullmatch(text)):
        day_text, clock_text = match.group(1, 2) if match[1] else match.group(4, 3)
        part = re.search(r" (morning|afternoon|evening|night)$|^tonight$", day_text)
        clock = on_the_clock(f"{clock_text} {part[0].strip()}") if part else None
        if (clock := clock or on_the_clock(clock_text)) and (day := _day(day_text, context)):
            is_after_midnight = day_text.endswith("night") and clock.hour < 6
            return datetime.datetime.combine(day, clock) + datetime.timedelta(is_after_midnight)
        if clock_text.isdecimal():  # it is no hour, and dateparser would drop it
            return None
    return _day(text, context)


def date_or_time(text: str, context: Context) -> str | None:
    return date(text, context) or time(text, context)


def _day(text: str, context: Context) -> datetime.date | None:
    today = context.now.date()
    if context.is_english and (match := _WEEKDAY.fullmatch(text)):
        return _weekday(match, today)
    if context.is_english and (match := _DAY_OF_MONTH.fullmatch(text)):
        return _day_of_month(int(match[1]), match[2], today)
    order = _order(text, context)
    if order is None or duration(text, context) or (context.is_english and on_the_clock(text)):
        return None
    words, parsed = context.in_english(text), context.parse_date(text, **order)
    if not parsed or not parsed.date_obj:
        return None
    moment: datetime.datetime = parsed.date_obj
    weekdays = {name.lower() for name in re.findall(rf"\b({'|'.join(_DAYS)})\w*day", words)}
    if weekdays - {_DAYS[moment.weekday()]}:
        return None
    is_counted = bool(re.search(r"\d|\ban?\b", text) and _COUNTED.fullmatch(words))
    if parsed.period == "time":  # dateparser would take a stray number for the day or the month
        has_day = re.search(rf"day|ago|^in |{_MONTH}|\d[-/.]\d+[-/.]\d", words)
        return (
            moment.replace(microsecond=0)
            if has_day and (is_counted or _tells_time(words))
            else None
        )
    if not (is_counted or parsed.period in ("day", "part_of_day")) or _BARE.fullmatch(words):
        return None
    # dateparser puts today's day and month a year ahead.
    is_today = (moment.day, moment.month) == (today.day, today.month) and not is_counted
    return today if is_today and not re.search(r"\d{4}|\d[-/.]\d+[-/.]\d", text) else moment.date()


def _tells_time(words: str) -> bool:
    return re.search(r"\d:\d\d|\d ?[ap]m", words) is not None


def _order(text: str, context: Context) -> dict[str, str] | None:
    """`9/3` needs a territory in English, since Britain and America read it differently."""
    if not (match := _ONLY_NUMBERS.search(text)) or re.search(r"\d{3}[-/.]", text):
        return {}
    first, second = int(match[1]), int(match[2])
    if min(first, second) > 12 and match[0] == text:
        return None
    if max(first, second) > 12 or first == second:
        return {"DATE_ORDER": "DMY" if first > 12 else "MDY"}
    if context.is_english and not context.locale.territory:
        return None
    pattern = context.locale.date_formats["short"].pattern
    return {"DATE_ORDER": "DMY" if pattern.index("d") < pattern.index("M") else "MDY"}


def _weekday(match: re.Match[str], today: datetime.date) -> datetime.date:
    """Weeks begin on Monday. `next Friday` is that of next week, and `last Friday` the latest."""
    ahead, word = _DAYS.index(match["day"]) - today.weekday(), match["after"] or match["before"]
    if match["after"] or match["week"] or word == "next":
        ahead += 7 * _STEPS.get(word, 0)
    elif word == "last":
        ahead = -(-ahead % 7 or 7)
    elif match["weeks"]:
        ahead += 7 * (1 if match["weeks"] == "a" else int(match["weeks"]))
    else:
        ahead = ahead % 7 or 7 * (word != "this")
    return today + datetime.timedelta(ahead)


def _day_of_month(day: int, which: str | None, today: datetime.date) -> datetime.date | None:
    step = _STEPS[which] if which else int(day < today.day)
    year, month = divmod(today.year * 12 + today.month - 1 + step, 12)
    in_range = datetime.MINYEAR <= year <= datetime.MAXYEAR
    exists = in_range and 1 <= day <= calendar.monthrange(year, month + 1)[1]
    return datetime.date(year, month + 1, day) if exists else None

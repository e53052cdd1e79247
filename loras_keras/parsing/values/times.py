"""Times of day."""

import datetime
import re

from loras_keras.parsing.values.context import Context
from loras_keras.parsing.values.durations import duration

_PART_OF_DAY = (
    r"(?: ?(?:in the |at |this )?(?P<part>[ap]\.? ?m\.?|morning|afternoon|evening|(?:to)?night))?"
)
_BEFORE = r"(?:(?:at|for|by|from|until|till|to|around|about) )*"
_CLOCK = re.compile(
    rf"{_BEFORE}(?:(?:a )?(?P<offset>\d\d?|half|quarter)(?: minutes?)? "
    r"(?P<way>past|after|to|till|before) )?"
    rf"(?P<hour>\d\d?)(?:[:. ](?:oh? (?=\d\b))?(?P<minute>\d\d|(?<=[oh] )\d))?"
    rf"(?: o['’ ]?clock)?{_PART_OF_DAY}"
)
_NAMED_OFFSETS = {"half": 30, "quarter": 15}
# `9 to 5` is a range. People count the minutes before an hour in fives, unless they say `minutes`.
_RANGE = re.compile(r"(?:from \d\d?|\b(?!(?:5|10)\b)(?:\d|1[0-2])) (?:to|till) \d")
_RANGE_IN_DIGITS = re.compile(r"\s*(?:5|10) (?:to|till) \d", re.IGNORECASE)  # unless after `at`
_NAMED_HOURS = {r"(?:12 )?\b(?:noon|midday)\b": "12 pm", r"(?:12 )?\bmidnight\b": "12 am"}
_WHOLE_HOUR = re.compile(r"\b(\d\d?) ?(?:uhr|heures?|h)$")


def time(text: str, context: Context) -> str | None:
    """An hour without a part of the day is returned as it was said."""
    if _RANGE_IN_DIGITS.match(text):
        return None
    text = context.with_digits(text)
    if context.is_english and (found := on_the_clock(text)):
        return found.isoformat()
    if _RANGE.search(text) or (duration(text, context) and not _WHOLE_HOUR.search(text)):
        return None
    parsed = context.parse_date(text := _WHOLE_HOUR.sub(r"\1:00", text))
    words = context.in_english(text)
    is_bare = re.fullmatch(
        r"\d\d?:\d\d(:\d\d)?( ?[ap]m)?|(in )?(\d+ (hour|minute) ?)+(ago)?", words
    )
    return parsed.date_obj.time().isoformat("seconds") if parsed and is_bare else None


def on_the_clock(text: str) -> datetime.time | None:
    """Reads the English ways to tell the time, many of which dateparser lacks."""
    for pattern, replacement in _NAMED_HOURS.items():
        text = re.sub(pattern, replacement, text)
    if _RANGE.search(text) or not (match := _CLOCK.fullmatch(text)):
        return None
    hour, minute, part = int(match["hour"]), int(match["minute"] or 0), match["part"] or ""
    offset = _NAMED_OFFSETS.get(match["offset"]) or int(match["offset"] or 0)
    if hour > 24 or minute > 59 or offset > 59 or (offset and minute):
        return None
    if hour == 24 and (minute or part):
        return None
    if part.endswith("night") or (part == "evening" and hour == 12):
        hour = hour + 12 if (5 if part == "tonight" else 6) <= hour <= 12 else hour
    elif part.startswith(("p", "af", "e")):
        hour = hour + 12 if hour < 12 else hour
    elif part and hour > 12:
        return None
    elif part:
        hour %= 12
    minutes = hour * 60 + minute + (offset if match["way"] in ("past", "after") else -offset)
    return datetime.time(*divmod(minutes % 1440, 60))

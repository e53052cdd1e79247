"""What a language's table holds, and the values that its words can have."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple


class Word(NamedTuple):
    symbol: str  # its name in the grammar's rules
    value: Hashable
    spelling: str


class Term(NamedTuple):
    """A number such as `three hundred`, to which anything below its `scale` can be added."""

    total: Fraction | int
    scale: int


class Length(NamedTuple):
    """A length of time, with the size in seconds of the largest and smallest unit that it names."""

    months: Fraction | int
    seconds: Fraction | int
    largest: int
    smallest: int

    def times(self, count: Fraction | int) -> "Length":
        return Length(self.months * count, self.seconds * count, self.largest, self.smallest)

    @property
    def is_in_days(self) -> bool:
        return self.smallest >= _DAY and self.seconds % _DAY == 0


_DAY = 86_400
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": _DAY, "week": 7 * _DAY}
UNITS = {name: Length(0, size, size, size) for name, size in _SECONDS.items()} | {
    "month": Length(1, 0, 30 * _DAY, 30 * _DAY),
    "year": Length(12, 0, 365 * _DAY, 365 * _DAY),
}
SECOND, MINUTE, HOUR, DAY, WEEK, MONTH, YEAR = UNITS.values()

# The hours that a part of the day can mean, counted on past midnight.
Hours = tuple[int, int]
MORNING, MIDDAY, AFTERNOON, EVENING, NIGHT = (0, 12), (10, 17), (12, 22), (15, 25), (18, 29)
TONIGHT = 17, 27


class TenseMarkers(NamedTuple):
    """Regular expressions for verbs. Spaces separate them, and `_` is a space within one.

    Attributes:
        past: Forms that are surely past.
        participle: Forms that are past unless a wish or a request shares their clause.
        unclear: Forms that may be past, or may describe a noun or a state.
        future: Forms that look ahead, such as `will` or the request `book`.
        present: Forms that end the reach of an earlier past, but point neither way.
        neutral: Words that only look like one of the past forms.
        plans: Words of intent, supposition or report, in whose clause a past verb dates nothing.
        conjunctions: Words that begin a new clause.
        targets: Prepositions after which a day can be ahead although the verb is past.
    """

    past: str
    participle: str = ""
    unclear: str = ""
    future: str = ""
    present: str = ""
    neutral: str = ""
    plans: str = ""
    conjunctions: str = ""
    targets: str = ""
    is_verb_last: bool = False
    has_spaces: bool = True


Words = dict[str, str | Mapping[Any, str]]

_IN_EVERY_LANGUAGE: Words = {
    "short_scale": {1000: "k"},
    "meridiem": {"am": "a.m.", "pm": "p.m."},
    "at": "@",
    "t": "t",  # of ISO 8601
    "utc": "z",
}


@dataclass(frozen=True)
class Table:
    """A language's words, by their symbol in the grammar's rules.

    Attributes:
        words: For each symbol its spellings, separated by commas, or those of each of its values.
        is_complete: The table has the prepositions and units, so dateparser's are left out.
        compounds: The symbols whose words can be part of a longer word, besides the numerals.
        marks_days: A day of the month is always followed by a mark, such as `日`.
        elides_scales: `two hundred five` can mean 250.
        has_conventions: The manual says how doubtful phrases such as `next Friday` are read.
    """

    words: Words = field(default_factory=dict)
    tense: TenseMarkers | None = None
    is_complete: bool = False
    compounds: tuple[str, ...] = ()
    marks_days: bool = False
    elides_scales: bool = False
    has_conventions: bool = False

    def __iter__(self) -> Iterator[Word]:
        for symbol, entry in *_IN_EVERY_LANGUAGE.items(), *self.words.items():
            for value, spellings in ({True: entry} if isinstance(entry, str) else entry).items():
                yield from (Word(symbol, value, text.strip()) for text in spellings.split(","))

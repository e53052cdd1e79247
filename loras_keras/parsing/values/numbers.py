"""Numbers in digits, in words, or in both. Each other kind of value builds on these rules."""

import functools
import re
from collections.abc import Iterator
from fractions import Fraction

import babel
from babel.numbers import get_decimal_symbol, get_group_symbol

from loras_keras.parsing.values.chart import Edge, Grammar, only
from loras_keras.parsing.values.context import Context
from loras_keras.parsing.values.languages.table import Term
from loras_keras.parsing.values.number_words import number_words
from loras_keras.parsing.values.vocabulary import normalised, scan_table, scanner_of

_DIGITS = re.compile(r"\d+")
_MARKS = ",.:/-+()'"
_MOST_DIGITS = 18
_DOZEN = 12
_HALF = Fraction(1, 2)


def number(text: str, context: Context) -> int | float | None:
    value = only(NUMBERS.readings(normalised(text), context)["number_value"])
    return None if value is None else plain(value)


def plain(value: Fraction | int) -> int | float:
    """Returns a number that fits into JSON."""
    return int(value) if value.denominator == 1 else float(value)


def _scan_digits(text: str, start: int, context: Context) -> Iterator[Edge]:
    """Finds a mark, a run of `digits`, and the number that is written from here on."""
    if text[start] in _MARKS:
        yield Edge(text[start], text[start], start + 1)
    if text[start] == "." and not _DIGITS.match(text, start + 1):
        yield Edge("last_dot", ".", start + 1)
    if digits := _DIGITS.match(text, start):
        yield Edge("digits", digits[0], digits.end())
    follows_word = text[start - 1 : start].isalnum() and not digits  # the point of `no.5`
    if not follows_word and (match := _number_pattern(context.locale).match(text, start)):
        whole, decimals = re.sub(r"\D", "", match["whole"] or ""), match["decimals"] or ""
        is_code = len(whole) > 1 and int(whole[0]) == 0
        # Mexico's `1,500` is a thousand times Spain's.
        is_doubtful = str(context.locale) == "es" and looks_grouped(match[0], context.locale)
        if 0 < len(whole + decimals) <= _MOST_DIGITS and not (is_code or is_doubtful):
            value = Fraction(int(whole + decimals), 10 ** len(decimals))
            yield Edge("decimal" if decimals else "whole", value, match.end())


def looks_grouped(text: str, locale: babel.Locale) -> bool:
    """Tells whether a text has a decimal that other countries read as thousands, as `1.500` is."""
    point = re.escape(get_decimal_symbol(locale))
    return bool(re.search(rf"(?<![\d.,])[1-9]\d?\d?{point}\d{{3}}(?!\d)", text))


@functools.cache
def _number_pattern(locale: babel.Locale) -> re.Pattern[str]:
    """A separator that fits neither the decimals nor the thousands of the language is refused."""
    if locale.language == "root":
        return re.compile(r"(?P<whole>\d+)(?P<decimals>)")
    point = re.escape(get_decimal_symbol(locale))
    group = "[ {}]".format(re.escape(get_group_symbol(locale).replace("’", "'")))
    # India groups by two above a thousand, in English too.
    size = 2 if locale.language == "en" else locale.decimal_formats[None].grouping[1]
    grouped = rf"\d{{1,3}}(?:(?:{group}\d{{3}})*|(?:{group}\d{{{size}}})*){group}\d{{3}}(?!\d)"
    return re.compile(rf"(?P<whole>{grouped}|\d+|(?={point}))(?:{point}(?P<decimals>\d+))?")


NUMBERS = Grammar(None, _scan_digits, scan_table, scanner_of(number_words))

NUMBERS.alias("whole", "cardinal")
NUMBERS.alias("number", "whole|decimal|fraction|mixed")
NUMBERS.alias("count", "number|a")
NUMBERS.alias("signed", "number")
NUMBERS.alias(
    "number_value",
    "_for|of|exactly? signed _counter|classifier?",
    "ordinal",
    "written _ordinal_mark",
)


@NUMBERS.rule("signed", "_-|minus number")
def _negative(context: Context, number: Fraction) -> Fraction:
    return -number


@NUMBERS.rule(
    "term",
    "count=whole|decimal|mixed|a scale",
    "count=fraction _of? _a? scale",
    "_a count=fraction scale",
)
def _multiplied(context: Context, count: Fraction, scale: int) -> Term | None:
    """`two hundred thousand` is one term, and `a million two hundred` is two."""
    return Term(count * scale, scale) if 0 < count < max(scale, 100) else None


@NUMBERS.rule("number", "count=decimal|whole scale=short_scale", "count=written scale")
def _abbreviated(context: Context, count: Fraction, scale: int) -> Fraction:
    """Reads `3k` and `2500 thousand`, to which nothing can be added."""
    return count * scale


@NUMBERS.rule("written", "digits")
def _written(context: Context, digits: str) -> int | None:
    return int(digits) if int(digits[0]) and len(digits) <= _MOST_DIGITS else None


@NUMBERS.rule("whole", "term")
def _of_term(context: Context, term: Term) -> Fraction | int | None:
    return term.total if term.total.denominator == 1 else None


@NUMBERS.rule("number", "term")
def _of_uneven_term(context: Context, term: Term) -> Fraction | int:
    return term.total


@NUMBERS.rule("whole", "term joint=and|gap? whole")
def _added(context: Context, term: Term, whole: Fraction, joint: bool = False) -> Fraction | None:
    """A last digit may stand for the next place down, as in `two million five`."""
    may_elide = term.scale >= (100 if context.table.elides_scales else 10_000)
    if term.total % term.scale or (whole < 10 and may_elide and not joint):
        return None
    return term.total + whole if 0 < whole < term.scale else None


@NUMBERS.rule("number", "term _and_half")
def _and_half_a_scale(context: Context, term: Term) -> Fraction | None:
    is_noun = term.scale > 1000 or term.scale == _DOZEN
    return term.total + term.scale * _HALF if is_noun else None


@NUMBERS.rule("number", "scale _and_half")
def _a_scale_and_a_half(context: Context, scale: int) -> Fraction | None:
    return _and_half_a_scale(context, Term(scale, scale))


@NUMBERS.rule("decimal", "whole? _point decimals")
def _with_point(context: Context, decimals: str, whole: int = 0) -> Fraction | None:
    """`two million point five` is not how a number is said, and `point five million` is."""
    return whole + Fraction(int(decimals), 10 ** len(decimals)) if whole < 1000 else None


NUMBERS.alias("decimals", "digits")


@NUMBERS.rule("decimals", "digit=cardinal|oh decimals?")
def _spoken_decimals(context: Context, digit: int, decimals: str = "") -> str | None:
    return None if decimals and digit > 9 else f"{digit}{decimals}"


@NUMBERS.rule("fraction", "count=cardinal|written|a denominator")
def _spoken_fraction(context: Context, count: int, denominator: int) -> Fraction | None:
    """Only a proper fraction is read, so that `twenty fifth` is not 4."""
    return Fraction(count, denominator) if 0 < count < denominator else None


@NUMBERS.rule("fraction", "_half")
def _half(context: Context) -> Fraction:
    return _HALF


@NUMBERS.rule("fraction", "_quarter")
def _quarter(context: Context) -> Fraction:
    return Fraction(1, 4)


@NUMBERS.rule("slashed", "count=written _/ denominator=written")
def _slashed(context: Context, count: int, denominator: int) -> Fraction | None:
    """`24/7` and `12/2027` are no fractions."""
    is_usual = denominator <= 10 or denominator in (16, 32, 100)
    return Fraction(count, denominator) if count < denominator and is_usual else None


NUMBERS.alias("fraction", "slashed")


@NUMBERS.rule("mixed", "whole _and fraction", "whole fraction=slashed", "whole _and_half")
def _mixed(context: Context, whole: int, fraction: Fraction = _HALF) -> Fraction | None:
    return whole + fraction if 0 < whole < 1000 else None


@NUMBERS.rule("number", "numerator=whole _over denominator=whole")
def _divided(context: Context, numerator: int, denominator: int) -> Fraction | None:
    return Fraction(numerator, denominator) if denominator else None

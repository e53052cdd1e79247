"""Amounts of money."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import babel
from babel import numbers
from babel.core import get_global

from loras_keras.parsing.values.chart import Edge, Grammar, only
from loras_keras.parsing.values.context import Context
from loras_keras.parsing.values.languages.table import Word
from loras_keras.parsing.values.locales import in_each_script
from loras_keras.parsing.values.numbers import NUMBERS, looks_grouped, plain
from loras_keras.parsing.values.vocabulary import key_of, normalised, scanner_of

_ALSO_WORDS = {
    "ALL",
    "BAM",
    "BOB",
    "COP",
    "CUP",
    "GEL",
    "MAD",
    "MARK",
    "MARKS",
    "MOP",
    "PEN",
    "SOS",
    "TOP",
}
_BEST_KNOWN = "USD", "EUR", "GBP", "JPY", "INR", "KRW", "CNY"  # what a bare `dollar` or `won` means
_LEADING_SYMBOL = re.compile(r"(?:[^\d ] ?[$£€] ?| [$£€])$")  # in `a $20`, but not in `3€50`
_CENT_DIGITS = re.compile(r"\d\d(?!\d)")
_COUNTS = None, 1, 2, 5  # reach each plural form


class Amount(NamedTuple):
    value: Fraction
    currency: str | None


def amount(text: str, context: Context) -> dict[str, Any] | None:
    """The currency is an ISO code, or `None` where the text names none."""
    text = normalised(text)
    found = only(AMOUNTS.readings(text, context)["amount_value"])
    if found and abs(found.value) < 1000 and looks_grouped(text, context.locale):
        return None  # few prices have three decimals, so `€1.500` may well be in a foreign style
    return found and {"amount": plain(found.value), "currency": found.currency}


def _currency_words(locale: babel.Locale) -> Iterator[Word]:
    """Yields each code, symbol and name. The territory's own currency has first claim."""
    own = numbers.get_territory_currencies(_territory(locale))
    english = babel.Locale("en", "001")  # whose symbols, such as `US$`, are known everywhere
    names = {"$": "USD"}
    for code in _in_use():
        names[key_of(numbers.get_currency_symbol(code, english))] = code
        if _is_dollar(code):
            names |= {f"{code}$".lower(): code, f"{code[:2]}$".lower(): code}
    for twin in reversed(in_each_script(locale)):
        names |= _short_names(twin, own)
        for code in *_in_use(), *own:
            for name in code, numbers.get_currency_symbol(code, twin), *_names(code, twin):
                names[key_of(name)] = code
    for name, code in names.items():
        if name.upper() not in _ALSO_WORDS or code in own:
            yield Word("currency", code, name)
    yield Word("dollar", True, "$")


def _short_names(locale: babel.Locale, own: list[str]) -> dict[str, str]:
    """Returns names without their country, which CLDR lacks, where they mean one currency."""
    known = {code: _names(code, locale) for code in map(str, locale.currencies)}
    uses = Counter(word for names in known.values() for word in set(" ".join(names).split()))
    codes = defaultdict(set)
    for code in _in_use():
        for words in map(str.split, known.get(code, ())):
            # The noun comes last in `US dollar` and first in `peso mexicano`.
            is_first = locale.language != "en" and uses[words[0]] > uses[words[-1]]
            if len(noun := key_of(words[0 if is_first else -1])) > 2 or not noun.isascii():
                codes[noun].add(code)
    claims = {noun: [c for c in (*own, *_BEST_KNOWN) if c in codes[noun]] for noun in codes}
    return {
        noun: code
        for noun in codes
        if (code := next(iter(claims[noun]), None) or only(codes[noun]))
    }


def _names(code: str, locale: babel.Locale) -> set[str]:
    return {normalised(numbers.get_currency_name(code, count, locale)) for count in _COUNTS}


def _territory(locale: babel.Locale) -> str:
    likely = get_global("likely_subtags").get(locale.language, "")
    return locale.territory or likely.rpartition("_")[2]


@functools.cache
def _in_use() -> list[str]:
    territories = get_global("territory_currencies")
    return sorted({code for land in territories for code in numbers.get_territory_currencies(land)})


def _is_dollar(code: str) -> bool:
    """Tells whether the currency is written with `$`."""
    return numbers.get_currency_name(code, locale="en").endswith(("Dollar", "Peso"))


def _scan_cents(text: str, start: int, context: Context) -> Iterator[Edge]:
    """Finds two digits that can be cents. A single digit could count tenths as well."""
    if (digits := _CENT_DIGITS.match(text, start)) and not _LEADING_SYMBOL.search(text, 0, start):
        yield Edge("bare_cents", int(digits[0]), digits.end())


AMOUNTS = Grammar(NUMBERS, scanner_of(_currency_words), _scan_cents)

AMOUNTS.alias("size", "number", "whole _,|. _-")
AMOUNTS.alias("amount", "money")
AMOUNTS.alias("amount_value", "_for|of|exactly? amount")


@AMOUNTS.rule("size", "count=whole|decimal money_scale")
def _abbreviated(context: Context, count: Fraction, money_scale: int) -> Fraction:
    """`5m` is a number only beside a currency."""
    return count * money_scale


@AMOUNTS.rule("size", "written _. bare_cents")
def _with_a_point(context: Context, written: int, bare_cents: int) -> Fraction:
    """`3.50 €` is clear even where decimals follow a comma."""
    return written + Fraction(bare_cents, 100)


@AMOUNTS.rule("amount", "signed")
def _without_currency(context: Context, signed: Fraction) -> Amount:
    return Amount(signed, None)


@AMOUNTS.rule(
    "money",
    "currency size",
    "size _of? currency",
    "size=a currency",
    "size=fraction _of? _a currency",
)
def _with_currency(context: Context, size: Fraction, currency: str) -> Amount:
    return Amount(size, currency)


@AMOUNTS.rule("currency", "_bucks")
def _bucks(context: Context) -> str:
    """They are the territory's dollars, if it has any."""
    own = numbers.get_territory_currencies(_territory(context.locale))
    return next(filter(_is_dollar, own), "USD")


@AMOUNTS.rule("currency", "_local_currency")
def _local_currency(context: Context) -> str | None:
    return next(iter(numbers.get_territory_currencies(_territory(context.locale))), None)


@AMOUNTS.rule("money", "first=currency size currency")
def _named_twice(context: Context, first: str, size: Fraction, currency: str) -> Amount | None:
    return Amount(size, currency) if first == currency else None


@AMOUNTS.rule("money", "_dollar size currency", "currency _dollar size")
def _which_dollar(context: Context, size: Fraction, currency: str) -> Amount | None:
    return Amount(size, currency) if _is_dollar(currency) else None


@AMOUNTS.rule("amount", "_-|minus amount=money|with_cents")
def _negative(context: Context, amount: Amount) -> Amount:
    return Amount(-amount.value, amount.currency)


@AMOUNTS.rule("amount", "currency _- size")
def _negative_after_currency(context: Context, currency: str, size: Fraction) -> Amount:
    return Amount(-size, currency)


@AMOUNTS.rule("amount", "count cent")
def _only_cents(context: Context, count: Fraction, cent: str) -> Amount:
    return Amount(Fraction(count, 100), cent or None)


AMOUNTS.alias("amount", "with_cents")


@AMOUNTS.rule(
    "with_cents",
    "whole=whole|a currency _and|with? count=whole cent",
    "currency whole _and? count=whole cent",
    "whole=whole|a currency _and|with? count=bare_cents",
    "currency whole _and count=bare_cents",
)
def _with_cents(
    context: Context, whole: int, currency: str, count: int, cent: str = ""
) -> Amount | None:
    """Reads `5 dollars 50`, for a currency that has hundredths."""
    if count > 99 or cent not in ("", currency) or numbers.get_currency_precision(currency) != 2:
        return None
    return Amount(whole + Fraction(count, 100), currency)


@AMOUNTS.rule("bare_cents", "cardinal")
def _spoken_cents(context: Context, cardinal: int) -> int | None:
    return cardinal if cardinal >= 10 else None


@AMOUNTS.rule("bare_cents", "whole _dime")
def _dimes(context: Context, whole: int) -> int:
    return 10 * whole


@AMOUNTS.rule("amount", "whole=whole|a currency _and_half")
def _and_a_half(context: Context, whole: int, currency: str) -> Amount:
    return Amount(whole + Fraction(1, 2), currency)

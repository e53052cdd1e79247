"""Numbers, and amounts of money."""

import functools
import re
from decimal import Decimal
from typing import Any

import babel
from babel import numbers

from loras_keras.parsing.values.context import Context

_DIGITS = r"-?\d(?:[\d.,'’]|\s(?=\d{3}\b))*"
_NUMBER = re.compile(rf"({_DIGITS})(?:×\s*(\d+)|(k)\b)?")
_AMOUNT = re.compile(rf"([^\d×-]*?)\s*({_DIGITS}(?:×\s*\d+|k\b)?)\s*([^\d×]*?)")
_WITH_CENTS = re.compile(r"(.*\d ?[^\d ]+) (?:and )?(\d\d?)( ?(?:cents?|pence|p))?")
_BEFORE = re.compile(r"^(?:for|of|exactly) ")
# People leave out a currency's country, and CLDR lists only the whole names.
_SHORT_NAMES = {
    "USD": "$ dollar dollars buck bucks dólar dólares dollaro dollari ドル 달러 美元",
    "GBP": "pound pounds quid sterling pfund",
    "JPY": "yen 円",
    "INR": "rupee rupees",
    "KRW": "won 원",
    "CHF": "franken",
}
_ALSO_WORDS = {"ALL", "BOB", "COP", "CUP", "GEL", "MAD", "MOP", "PEN", "TOP"}
_HUNDREDTHS = {"pence": "GBP", "p": "GBP", "cent": None, "cents": None}


def number(text: str, context: Context) -> int | float | None:
    value = _decimal(_BEFORE.sub("", context.with_digits(text)), context.locale)
    return None if value is None else _plain(value)


def amount(text: str, context: Context) -> dict[str, Any] | None:
    """The currency is an ISO code, or `None` where the text names none."""
    text = _BEFORE.sub("", context.with_digits(text))
    if (
        context.is_english
        and (match := _WITH_CENTS.fullmatch(text))
        and not _AMOUNT.fullmatch(text)
    ):
        return _with_hundredths(amount(match[1], context), int(match[2]), match[3])
    if not (match := _AMOUNT.fullmatch(text)):
        return None
    value, names = _decimal(match[2], context.locale), [name for name in match.group(1, 3) if name]
    if value is not None and len(names) == 1 and names[0] in _HUNDREDTHS:
        return {"amount": _plain(value / 100), "currency": _HUNDREDTHS[names[0]]}
    codes = {_currencies(context.locale).get(name) for name in names}
    if value is None or None in codes or len(codes) > 1:
        return None
    return {"amount": _plain(value), "currency": codes.pop() if codes else None}


def _with_hundredths(
    whole: dict[str, Any] | None, count: int, unit: str | None
) -> dict[str, Any] | None:
    """Adds the `50` of `5 dollars 50`, to a whole amount of a currency that has such a part."""
    if not whole or not isinstance(value := whole["amount"], int) or not whole["currency"]:
        return None
    of_unit = _HUNDREDTHS.get((unit or "").strip()) or whole["currency"]
    if of_unit != whole["currency"] or numbers.get_currency_precision(of_unit) != 2:
        return None
    return whole | {"amount": _plain(value + (Decimal(count) / 100).copy_sign(value))}


def _decimal(text: str, locale: babel.Locale) -> Decimal | None:
    """A separator that fits neither the decimals nor the thousands of the language is refused."""
    if not (match := _NUMBER.fullmatch(text)):
        return None
    group, point = numbers.get_group_symbol(locale), numbers.get_decimal_symbol(locale)
    whole, _, fraction = match[1].rstrip(".,").partition(point)
    if not re.fullmatch(rf"-?(?:\d+|\d{{1,3}}(?:[\s{re.escape(group)}]\d{{3}})+)", whole):
        return None
    if fraction and not fraction.isdecimal():
        return None
    value = Decimal(re.sub(r"[^-\d]", "", whole) + "." + fraction)
    return value * (1000 if match[3] else int(match[2] or 1))


def _plain(value: Decimal) -> int | float:
    return int(value) if value == value.to_integral_value() else float(value)


@functools.cache
def _currencies(locale: babel.Locale) -> dict[str, str]:
    """Returns the code for each name and symbol. The territory's own currency has first claim."""
    in_use = {
        code
        for territory in babel.core.get_global("territory_currencies")
        for code in numbers.get_territory_currencies(territory)
    }
    names = {name: code for code, spellings in _SHORT_NAMES.items() for name in spellings.split()}
    for code in sorted(in_use):
        spellings = (numbers.get_currency_name(code, count, locale) for count in (None, 1, 2))
        for name in code, numbers.get_currency_symbol(code, locale), *spellings:
            if name not in _ALSO_WORDS:
                names[name.lower()] = code
    for code in numbers.get_territory_currencies(locale.territory or ""):
        for count in 1, 2:
            names[numbers.get_currency_name(code, count, locale).lower().split()[-1]] = code
    return names | dict.fromkeys(("buck", "bucks"), names["dollar"])

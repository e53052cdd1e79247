"""A language's number words, taken from CLDR's rules for spelling numbers out."""

from collections.abc import Iterator

import babel
from unicode_rbnf import FormatPurpose, RbnfEngine
from unicode_rbnf.engine import RbnfError

from loras_keras.parsing.values.languages.table import Term, Word
from loras_keras.parsing.values.locales import in_each_script, number_spellers


def number_words(locale: babel.Locale) -> Iterator[Word]:
    """Yields the numbers that are not built by rule, and the words that build the others."""
    scales: dict[str, int] = {}
    for speller in number_spellers(locale):
        for number in range(100):
            yield from (Word("cardinal", number, text) for text in _spellings(speller, number))
        for number in range(100, 1001, 100):
            term = Term(number, 1000 if number == 1000 else 100)
            yield from (Word("term", term, text) for text in _spellings(speller, number))
        scales |= _scales(speller)
        for day in range(1, 32):
            spellings = _spellings(speller, day, FormatPurpose.ORDINAL)
            yield from (Word("ordinal", day, text) for text in spellings)
    for twin in in_each_script(locale):
        scales = dict(_compact_scales(twin)) | scales  # these have more plurals, and some errors
        if (conjunction := twin.list_patterns["standard"]["2"].format("", "").strip()).isalpha():
            yield Word("and", True, conjunction)
    yield from (Word("scale", scale, name) for name, scale in scales.items())


def _spellings(
    speller: RbnfEngine, number: int, purpose: FormatPurpose = FormatPurpose.CARDINAL
) -> set[str]:
    """Returns the number in each gender and case."""
    try:
        spellings = speller.format_number(number, purpose).text_by_ruleset
    except (RbnfError, ValueError, RecursionError):  # the language has no such rules
        return set()
    if purpose is FormatPurpose.ORDINAL:  # the feminine `segunda` is a Monday, and not the 2nd
        spellings = {name: text for name, text in spellings.items() if "feminine" not in name}
    return {text for text in spellings.values() if text and not any(map(str.isdecimal, text))}


def _scales(speller: RbnfEngine) -> dict[str, int]:
    """Returns the powers of ten that have a name of their own, unlike `hundred thousand`."""
    scales: dict[str, int] = {}
    for scale in (10**power for power in range(2, 10)):
        names = _scale_names(speller, scale)
        own = [name for name in names if " " not in name and not name.startswith(tuple(scales))]
        scales |= dict.fromkeys(own, scale)
    return scales


def _scale_names(speller: RbnfEngine, scale: int) -> set[str]:
    """Returns what `three hundred` and `seven hundred` have in common."""
    three, seven = (
        {
            whole.removeprefix(start).strip()
            for whole in _spellings(speller, count * scale)
            for start in _spellings(speller, count)
            if whole.startswith(start)
        }
        for count in (3, 7)
    )
    return three & seven


def _compact_scales(locale: babel.Locale) -> Iterator[tuple[str, int]]:
    """Yields the `million` of patterns such as `00 million`."""
    for patterns in locale.compact_decimal_formats.get("long", {}).values():
        for size, pattern in patterns.items():
            name = pattern.pattern.lstrip("0")
            zeros = len(pattern.pattern) - len(name)
            # A single Latin letter is the placeholder of a language that has no names.
            if zeros and not (name.isascii() and len(name.strip()) < 2):
                yield name.strip(), int(size) // 10 ** (zeros - 1)

"""Finds a language's data in the libraries, which do not agree on its code."""

import functools
from typing import Any

import babel
from unicode_rbnf import RbnfEngine

from loras_keras.errors import InputError

UNDETERMINED = "und"  # ISO 639's code; only what is written alike in all languages is resolved

_WRITTEN_AS = {"ary": "ar", "arz": "ar", "wuu": "zh"}
_OTHER_CODES = {"no": "nb", "nb": "no", "fil": "tl"}
_SCRIPTS = {
    "zh": ("Hans", "Hant"),
    "yue": ("Hans", "Hant"),
    "sr": ("Cyrl", "Latn"),
}


@functools.cache
def locale_of(language: str) -> babel.Locale:
    """Returns the locale for a code such as `de` or `en-GB`."""
    if language == UNDETERMINED:
        return babel.Locale("root")
    try:
        return babel.Locale.parse(_WRITTEN_AS.get(language, language).replace("-", "_"))
    except (ValueError, babel.UnknownLocaleError):
        raise InputError(
            f"unknown language {language!r}; set `language` to a code such as en, en-GB or de"
        ) from None


def resolvable(detected: str) -> str:
    """Returns the language in which to resolve values, for any code that detection can give."""
    try:
        locale_of(detected)
    except InputError:
        return UNDETERMINED
    return detected


def in_each_script(locale: babel.Locale) -> list[babel.Locale]:
    """Returns the locale and its twins, since detection does not tell a language's script."""
    scripts = _SCRIPTS.get(locale.language, ())
    return [locale, *(babel.Locale(locale.language, script=script) for script in scripts)]


def dateparser_words(locale: babel.Locale) -> list[dict[str, Any]]:
    """Returns dateparser's dictionaries for the language, of which there may be none."""
    # It is slow to import, and numbers and amounts do not need it.
    from dateparser.data import language_order
    from dateparser.languages.loader import default_loader

    codes = [code for code in language_order if _is_of(code.split("-")[0], locale)]
    return [default_loader.get_locale(code).info for code in codes]


def number_spellers(locale: babel.Locale) -> list[RbnfEngine]:
    """Returns CLDR's rules for spelling numbers, in each regional form of the language."""
    codes = RbnfEngine.get_supported_languages()
    return [RbnfEngine.for_language(code) for code in codes if _is_of(code.split("_")[0], locale)]


def _is_of(code: str, locale: babel.Locale) -> bool:
    return code in (locale.language, _OTHER_CODES.get(locale.language))

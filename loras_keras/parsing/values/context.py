"""The language and the moment in which a value is read, and what the libraries make of them."""

import datetime
import functools
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import babel
from dateparser.conf import settings as default_settings
from dateparser.date import DateData, DateDataParser
from dateparser.languages.loader import default_loader
from text_to_num import alpha2digit

from loras_keras.errors import InputError


class Context(NamedTuple):
    locale: babel.Locale
    now: datetime.datetime  # the time on the speaker's clock

    @property
    def is_english(self) -> bool:
        return self.locale.language == "en"

    def with_digits(self, text: str) -> str:
        """Writes number words as digits, in the languages that text2num knows."""
        text = re.sub(r"[⁰¹²³⁴-⁹]", r"^\g<0>", text)  # or `2²` would become 22
        text = " ".join(unicodedata.normalize("NFKC", text).lower().split()).strip(" ,!?")
        if self.is_english:  # `2 thousand` is one number
            text = re.sub(r"(?<=\d) ?(?=(?:hundred|thousand|million|billion)\b)", "×", text)
            text = re.sub(r"\ban? (?=hundred|thousand|million|billion)", "one ", text)
        with suppress(ValueError):
            return str(alpha2digit(text, self.locale.language, threshold=0))
        return text

    def in_english(self, text: str) -> str:
        """Returns dateparser's translation, such as `in 2 hour`, without the skipped words."""
        with suppress(ValueError):
            language = default_loader.get_locale(self.locale.language)
            return " ".join(language.translate(text, settings=default_settings).split())
        return text

    def parse_date(self, text: str, **settings: Any) -> DateData | None:
        settings |= {
            "RELATIVE_BASE": self.now,
            "PREFER_DATES_FROM": "future",
            "RETURN_TIME_AS_PERIOD": True,
            "PARSERS": ["relative-time", "absolute-time"],
        }
        with suppress(ValueError, OverflowError):
            found = DateDataParser([self.locale.language], settings=settings).get_date_data(text)
            return found if found.date_obj else None
        return None


Resolver = Callable[[str, Context], Any]


@functools.cache
def locale_of(language: str) -> babel.Locale:
    try:
        return babel.Locale.parse(language.replace("-", "_"))
    except (ValueError, babel.UnknownLocaleError):
        raise InputError(
            f"unknown language {language!r}; set `language` to a code such as en, en-GB or de"
        ) from None

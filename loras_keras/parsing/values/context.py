"""The language, the moment and the utterance in which a value is read."""

import datetime
import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import babel

from loras_keras.parsing.values.languages import table_of
from loras_keras.parsing.values.languages.table import Table


class Direction(enum.StrEnum):
    """Which occurrence is meant by a day that recurs, such as `Friday` or `7 March`."""

    PAST = "past"
    FUTURE = "future"


class Context(NamedTuple):
    locale: babel.Locale
    now: datetime.datetime  # the time on the speaker's clock
    before: str = ""  # the utterance up to the value
    after: str = ""  # and the rest of it
    direction: Direction | None = None

    @property
    def today(self) -> datetime.date:
        return self.now.date()

    @property
    def table(self) -> Table:
        return table_of(self.locale.language)


Resolver = Callable[[str, Context], Any]

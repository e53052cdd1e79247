"""Resolves one value, as a model with a slot of that kind does."""

import datetime

from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.values.resolving import resolve

TUESDAY = datetime.datetime(2027, 3, 16, 9)


def resolved(kind, text, language="en", now=TUESDAY, **options):
    return resolve(Lexicon(kinds={"slot": kind}, language=language), "slot", text, now, **options)

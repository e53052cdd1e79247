"""Turns a slot's text into a value that an application can use. All values fit into JSON."""

from loras_keras.parsing.values.amounts import amount, number
from loras_keras.parsing.values.context import Resolver
from loras_keras.parsing.values.dates import date, date_or_time
from loras_keras.parsing.values.durations import duration
from loras_keras.parsing.values.times import time
from loras_keras.utils.registry import Registry

# Of the kinds that resolve a slot's training values equally well, the first is inferred.
KINDS: Registry[Resolver] = Registry(
    "kind of slot",
    {
        "text": lambda text, context: None,
        "number": number,
        "amount": amount,
        "duration": duration,
        "time": time,
        "date": date,
        "datetime": date_or_time,
    },
)

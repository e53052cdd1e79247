"""Turns a slot's text into a value that an application can use. All values fit into JSON."""

from functools import partial

from loras_keras.parsing.values.amounts import amount
from loras_keras.parsing.values.context import Direction, Resolver
from loras_keras.parsing.values.dates import date, date_or_time, time
from loras_keras.parsing.values.durations import duration
from loras_keras.parsing.values.numbers import number
from loras_keras.utils.registry import Registry

# Of the kinds that resolve a slot's training values equally well, the first is inferred. A kind
# that has a direction is named for it and for its plain kind.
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
        "past_date": partial(date, direction=Direction.PAST),
        "future_date": partial(date, direction=Direction.FUTURE),
        "past_datetime": partial(date_or_time, direction=Direction.PAST),
        "future_datetime": partial(date_or_time, direction=Direction.FUTURE),
    },
)

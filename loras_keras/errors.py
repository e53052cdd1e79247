"""The errors that report a user's mistake. The command line prints each mistake as one line."""

import re

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class InputError(ValueError):
    """A file, a setting or an argument of the parser cannot be used, and the message says why.

    It is a `ValueError`. For a row of data, the message names the file and the line.

    Example:

    >>> try:
    ...     lk.data.read("demo", split="spare")
    ... except lk.InputError as error:
    ...     print(error)
    unknown split 'spare'; use train, valid or test
    """


class SeveralProblemsError(InputError):
    """The message has a line for each problem, and a last line that counts them."""


class MissingExtraError(ImportError):
    """A feature needs an extra that is not installed."""


def printable(text: str) -> str:
    """Spells out the characters that would break a line or steer a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)

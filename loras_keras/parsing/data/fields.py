"""Checks the values that a file gives for an utterance, a label or an entity."""

from typing import Any

from loras_keras.errors import InputError
from loras_keras.parsing.data.limits import MAX_LINE_CHARACTERS


def text_of(value: object, role: str) -> str:
    """Returns a value that is usable text. `role` says in an error what the value is for."""
    if value is None or (isinstance(value, str) and not value.strip()):
        raise InputError(f"the {role} is blank")
    if not isinstance(value, str):
        raise InputError(f'"{role}" must be text, got {value!r:.40}')
    if len(value) > MAX_LINE_CHARACTERS:
        raise InputError(
            f"the {role} is longer than the limit of {MAX_LINE_CHARACTERS:,} characters"
        )
    try:
        value.encode()
    except UnicodeEncodeError:
        raise InputError(
            f'"{role}" holds half of a surrogate pair, which is no character'
        ) from None
    return value


def label_of(value: object, role: str) -> str:
    """Returns the name of an intent or a slot, which a file may give as an integer."""
    return text_of(str(value) if type(value) is int else value, role).strip()


def lowered(fields: dict[str, Any]) -> dict[str, Any]:
    return {str(key).strip().lower(): value for key, value in fields.items()}

"""Checks the values that a file gives for an utterance, a label or an entity."""

from typing import Any

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import Collector
from loras_keras.parsing.data.text_files import MAX_LINE_CHARACTERS

_SLOT_KEYS = ("slot_name", "slot", "entity", "label", "type", "name")
_UNUSED_KEYS = {"role": "entity roles", "group": "entity groups"}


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


def slot_name(entity: dict[str, Any], words: str, collector: Collector) -> str:
    """Returns the name of an entity that marks `words`, and notes what else it says."""
    key = next((key for key in _SLOT_KEYS if entity.get(key) is not None), None)
    if key is None:
        raise InputError(f'the slot at {words[:40]!r} has no name; give it the key "entity"')
    for unused, subject in _UNUSED_KEYS.items():
        if entity.get(unused):
            collector.note(subject)
    if entity.get("value") not in (None, words):
        collector.note("synonyms")
    return label_of(entity[key], "slot's name")

"""Reads what a file says of one slot: its name, its role, its canonical value and its place."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import Collector
from loras_keras.parsing.data.fields import label_of, lowered
from loras_keras.parsing.data.limits import is_inside_word
from loras_keras.parsing.data.trees.spans import SlotSpan
from loras_keras.parsing.data.trees.tree import ROLE, squeeze

_SLOT_KEYS = ("slot_name", "slot", "entity", "label", "type", "name")
_STARTS = ("start", "start_offset", "start_char", "begin")
_ENDS = ("end", "end_offset", "end_char")
_INTEGER = re.compile(r"(-?[0-9]{1,18})(?:\.0)?")
_NOT_IN_NUMBER = r"(?!(?<=\d[.,:])\d){}(?!(?<=\d)[.,:]\d)"  # `2` is not in `2.50`
_DAY = re.compile(r"\d{4}-\d\d-\d\d")


def slot_name(entity: dict[str, Any], words: str, collector: Collector) -> str:
    """Returns the name, with its role, of an entity that marks `words`. Its value is a synonym."""
    key = next((key for key in _SLOT_KEYS if entity.get(key) is not None), None)
    if key is None:
        raise InputError(f'the slot at {words[:40]!r} has no name; give it the key "entity"')
    name = label_of(label_of(entity[key], "slot's name").strip("\"'"), "slot's name")
    if entity.get("group"):
        collector.note("entity groups")
    if (value := entity.get("value")) not in (None, "", words) and words.strip():
        if isinstance(value, str) and not _DAY.match(value):  # `tomorrow` is no synonym of a day
            collector.add_synonym(name, words, label_of(value, "value"))
        else:
            collector.note("the slots' resolved values")
    return name + ROLE + label_of(entity["role"], "role") if entity.get("role") else name


def slot_at_offsets(item: object, utterance: str, collector: Collector) -> SlotSpan:
    entity: dict[str, Any] = {}
    if isinstance(item, dict):
        entity = lowered(item)
    elif isinstance(item, list | tuple) and len(item) == 3:
        entity = dict(zip(("start", "end", "entity"), item, strict=True))
    start, end = _offset(entity, _STARTS), _offset(entity, _ENDS)
    if start is None or end is None:
        start, end = _luis_offsets(entity, utterance)
    words = utterance[start:end]
    name = slot_name(entity, words, collector)
    stated = entity.get("text", entity.get("value"))
    if (
        isinstance(stated, str)
        and 0 <= start < end <= len(utterance)
        and squeeze(stated) != squeeze(words)
        and ("text" in entity or _is_just_beside(stated, utterance, start, end))
    ):
        raise InputError(
            f"the span [{start}, {end}] of {name} holds {words!r:.40}, not {stated!r:.40}; "
            "offsets count characters from 0, and the end is not included"
        )
    return SlotSpan(start, end, name)


def slots_with_values(values: Mapping[Any, Any], utterance: str) -> list[SlotSpan]:
    """Places `{"city": "Paris"}`. The longest values go first, so `York` is not in `New York`."""
    wanted = Counter(
        (label_of(_spelled(value), f"value of {name}"), name)
        for name, given in values.items()
        for value in (given if isinstance(given, list) else [given])
        if value not in (None, "")
    )
    slots: list[SlotSpan] = []
    for (value, name), count in sorted(wanted.items(), key=lambda item: -len(item[0][0])):
        pattern = _NOT_IN_NUMBER.format(r"\s+".join(map(re.escape, value.split())))
        free = [
            SlotSpan(*match.span(), label_of(name, "slot's name"))
            for match in re.finditer(pattern, utterance, re.IGNORECASE)
            if not any(is_inside_word(utterance, edge) for edge in match.span())
            and not any(slot.start < match.end() and match.start() < slot.end for slot in slots)
        ]
        if len(free) != count:
            raise InputError(
                f"the value {value!r:.40} of {name} has {len(free)} free places in the utterance; "
                'list the slots as [{"start": 0, "end": 5, "entity": "city"}]'
            )
        slots += free
    return slots


def _spelled(value: object) -> object:
    """pandas writes the whole numbers of a column with gaps as `2.0`."""
    return str(value).removesuffix(".0") if isinstance(value, float) else value


def _luis_offsets(entity: dict[str, Any], utterance: str) -> tuple[int, int]:
    """LUIS counts in UTF-16, and `endPos` is the last character."""
    first, last = _offset(entity, ("startpos",)), _offset(entity, ("endpos",))
    if first is None or last is None:
        keys = (
            '"startPos" and "endPos"' if {"startpos", "endpos"} & {*entity} else '"start" and "end"'
        )
        raise InputError(f"a slot needs a name and the integers {keys}, got {entity!r:.60}")
    units = utterance.encode("utf-16-le")
    if not 0 <= first <= last < len(units) // 2:
        raise InputError(f"startPos {first} and endPos {last} do not lie in the utterance")
    start, end = (len(units[: 2 * n].decode("utf-16-le", "replace")) for n in (first, last + 1))
    return start, end


def _offset(entity: dict[str, Any], keys: tuple[str, ...]) -> int | None:
    """Returns the integer under the first of `keys`. Exports also write 8 as 8.0 or "8"."""
    match = _INTEGER.fullmatch(str(next((entity[key] for key in keys if key in entity), None)))
    return int(match[1]) if match else None


def _is_just_beside(value: str, utterance: str, start: int, end: int) -> bool:
    """Tells offsets that miss their value from a value that is a synonym."""
    around = utterance[max(start - len(value) + 1, 0) : end + len(value) - 1]
    return len(value) >= end - start and value in around

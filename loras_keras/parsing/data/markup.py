"""Reads and writes slots that are marked inside an utterance, as Rasa and MASSIVE write them."""

import json
import re
from typing import Any

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import KEPT_AS_TEXT, Collector, label_of, lowered
from loras_keras.parsing.data.trees.spans import SlotSpan
from loras_keras.parsing.data.trees.tree import ROLE, Tree, Words, meanings

_VALUE = r"(?:\\[][]|[^][]|\[[^][]*+\](?![({]))++"
_RASA = (
    r"\\(?P<escaped>[][])|(?P<link>\[[^][]*+\]\(\w+://[^][()]*+\))"
    rf"|\[(?P<value>{_VALUE})\]"
    r"(?:\((?P<name>[^][():]*+)(?::(?P<synonym>[^][)]*+))?\)|(?=\{|\[\s*\{))"
)
_MASSIVE = rf"\[(?P<slot>[^\W\d][^][:]*+)(?<= ): (?P<words>{_VALUE})\]"
_ONLY_RASA, _EITHER = re.compile(_RASA), re.compile(f"{_RASA}|{_MASSIVE}")

_SIGN = re.compile(r"\][({]|\]\[\{|\[[^\W\d][^][:\n]*+(?<= ): ")
_BROKEN = re.compile(r'\][({]|\[(?:IN|SL):|\{\s*"entity"')
_NEVER_CLOSED = re.compile(r"\[[^][(:]*+(?:\(|(?<= ): )")
_MISTYPED = re.compile(r"\]\s+\([\w./-]+\)|\)\[[\w./-]+\]|\[[^\W\d][\w./-]*+\s*:[^][]*+\]")
_SLOT_KEYS = ("slot_name", "slot", "entity", "label", "type", "name", "category")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")


def has_markup(text: str) -> bool:
    """Says whether a text seems to mark a slot anywhere."""
    return _SIGN.search(text) is not None


def unmarked(
    text: str, collector: Collector, only_rasa: bool = False
) -> tuple[str, list[SlotSpan]]:
    """Returns the utterance without its markup, and the slots."""
    text = text.strip()
    pattern = _ONLY_RASA if only_rasa else _EITHER
    utterance, outside_slots, position = "", "", 0
    slots: list[SlotSpan] = []
    while match := pattern.search(text, position):
        utterance += text[position : match.start()]
        outside_slots += text[position : match.start()] + "…"
        position = match.end()
        if literal := match["escaped"] or match["link"]:
            utterance += literal
            continue
        value = re.sub(r"\\([][])", r"\1", match["value"] or match["words"])
        if match["value"] is None:
            names = [label_of(match["slot"], "slot's name")]
        elif match["name"] is not None:
            entity = {"entity": match["name"], "value": match["synonym"]}
            names = [slot_name(entity, value, collector)]
        else:
            names, position = _entities(text, position, value, collector)
        slots += [SlotSpan(len(utterance), len(utterance) + len(value), name) for name in names]
        utterance += value
    _check_brackets(outside_slots + text[position:], collector, only_rasa)
    return utterance + text[position:], slots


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


def _entities(text: str, position: int, value: str, collector: Collector) -> tuple[list[str], int]:
    """Reads the `{"entity": ...}`, or the list of them, that follows a value."""
    try:
        parsed, end = json.JSONDecoder().raw_decode(text, position)
    except (ValueError, RecursionError):
        parsed = None
    entities = parsed if isinstance(parsed, list) else [parsed]
    if not all(isinstance(entity, dict) for entity in entities):
        raise InputError(
            f'expected JSON such as {{"entity": "city"}} after [{value[:40]}], '
            f"got {text[position:][:40]!r}"
        )
    names = [slot_name(lowered(entity), value, collector) for entity in entities]
    return list(dict.fromkeys(names)), end


def _check_brackets(text: str, collector: Collector, only_rasa: bool) -> None:
    """Tells a slot that went wrong from brackets that belong to the text.

    A doubtful bracket is a mistake in a file that marks slots elsewhere, and text in any other.
    """

    def fault(cause: str, place: int) -> InputError:
        forms = "[value](slot)" if only_rasa else "[value](slot) or [slot : value]"
        return InputError(
            f"{cause} in {text[max(place - 20, 0) : place + 30]!r}; write a slot as {forms}, and "
            "a bracket in the text as \\[ or \\]"
        )

    opened = []
    for match in re.finditer(r"[][]", text):
        if match[0] == "[":
            opened.append(match.start())
        elif opened:
            opened.pop()
        elif text[match.end() :][:1] in ("(", "{") or (
            collector.has_markup
            and not only_rasa
            and text[match.start() - 1 : match.start()].isalnum()
        ):
            raise fault("unbalanced brackets: ] closes nothing", match.start())
    for place in opened:
        before_word = text[place + 1 : place + 2].isalnum() or text[place + 1 : place + 2] == "…"
        if before_word and (collector.has_markup or _NEVER_CLOSED.match(text, place)):
            raise fault("unbalanced brackets: [ is never closed", place)
    if broken := _BROKEN.search(text):
        raise fault("a slot is unclosed, empty or nested", broken.start())
    for typo in _MISTYPED.finditer(text) if collector.has_markup else ():
        if not (only_rasa and typo[0].startswith("[")):
            raise fault("this looks like a mistyped slot", typo.start())
    if "[" in text or "]" in text:
        collector.note("brackets that mark no slot", KEPT_AS_TEXT)


def marked_up(utterance: str, tree: Tree) -> str | None:
    """Writes what `unmarked` reads. A tree that holds more than plain slots has no such form."""
    pieces, position = [], 0
    for slot in tree.children:
        if (
            isinstance(slot, Words)
            or [*map(type, slot.children)] != [Words]
            or slot.start < position
        ):
            return None
        entities = [{"entity": n, **({"role": r} if r else {})} for n, r in meanings(slot.label)]
        is_plain = entities == [{"entity": slot.name}] and re.fullmatch(r"[\w.-]+", slot.name)
        name = f"({slot.name})" if is_plain else json.dumps(entities, ensure_ascii=False)
        before, value = utterance[position : slot.start], utterance[slot.start : slot.end]
        pieces.append(f"{_escaped(before)}[{_escaped(value)}]{name}")
        position = slot.end
    return "".join(pieces) + _escaped(utterance[position:])


def _escaped(text: str) -> str:
    return re.sub(r"[][]", r"\\\g<0>", text)

"""Reads and writes slots that are marked inside an utterance, as Rasa and MASSIVE write them.

Rasa's notation also nests, and `[words](IN:name)` marks an intent inside a slot.
"""

import json
import re
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Any

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import KEPT_AS_TEXT, Collector, label_of, lowered
from loras_keras.parsing.data.trees.nesting import (
    check_depth,
    names_intent,
    nested_tree,
    shown_nodes,
)
from loras_keras.parsing.data.trees.spans import SlotSpan
from loras_keras.parsing.data.trees.tree import (
    INTENT,
    MAX_DEPTH,
    ROLE,
    SLOT,
    Tree,
    full_name,
    is_slot,
    meanings,
    signature,
)

_LIST = r'\[\s*+\{\s*+"'
_ADDRESS = r"\(\w+://[^][()]*+\)"
_NAME = r"\([^][():]*+(?::[^][)]*+)?\)"
_ESCAPE = re.compile(r"\\([][])")
_SIGN = re.compile(r"\][({]|\]\[\{|\[[^\W\d][^][:\n]*+(?<= ): ")
_BROKEN = re.compile(r'\][({]|\[(?:IN|SL):|\{\s*"entity"')
_NEVER_CLOSED = re.compile(r"\[[^][(:]*+(?:\(|(?<= ): )")
_MISTYPED = re.compile(r"\]\s+\((?:IN:)?[\w./-]+\)|\)\[[\w./-]+\]|\[[^\W\d][\w./-]*+\s*:[^][]*+\]")
_SLOT_KEYS = ("slot_name", "slot", "entity", "label", "type", "name", "category")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass
class _Opened:
    """A `[` that is still open. What follows its `]` tells whether it is a mark or text."""

    place: int
    piece: int
    height: int = 0  # the levels of marks inside it so far


@cache
def _pattern(only_rasa: bool, escape_closes: bool) -> re.Pattern[str]:
    """Finds the next escape, link, mark without further marks in it, or other bracket."""
    in_pair = r"[^][]" if escape_closes else r"(?:\\[][]|[^][])"
    value = rf"(?:\\[][]|[^][]|\[{in_pair}*+\](?![({{]|{_LIST}))++"
    rasa = (
        rf"\\(?P<escaped>[][])|(?P<link>\[[^][]*+\]{_ADDRESS})"
        rf"|\[(?P<value>{value})\](?P<name>{_NAME}|(?=\{{|\[\s*\{{))"
    )
    massive = rf"\[(?P<slot>[^\W\d][^][:]*+)(?<= ): (?P<words>{value})\]"
    bracket = rf"(?P<bracket>\[|\](?P<outer_name>(?!{_ADDRESS}){_NAME}|(?=\{{|{_LIST}))?)"
    return re.compile("|".join([rasa, bracket] if only_rasa else [rasa, massive, bracket]))


def _escape_closes(text: str) -> bool:
    r"""In `[a [b\]](c)`, only `\]` is left to close a `[`. Each such pair costs one more scan."""
    bare = _ESCAPE.sub("", text)
    return bare.count("[") > bare.count("]") and text.count("\\]") <= MAX_DEPTH


def has_markup(text: str) -> bool:
    """Says whether a text seems to mark a slot anywhere."""
    return _SIGN.search(text) is not None


def unmarked(
    text: str, collector: Collector, only_rasa: bool = False
) -> tuple[str, list[SlotSpan]]:
    """Returns the utterance without its markup, and the slots and intents that were marked."""
    text = text.strip()
    pattern = _pattern(only_rasa, _escape_closes(text))
    pieces: list[str] = []  # of the utterance
    unread = list(text)  # `…` takes the place of what is accounted for
    marks: list[SlotSpan] = []  # which count pieces, since a `[` may yet be taken out
    opened: list[_Opened] = []
    position = 0
    while match := pattern.search(text, position):
        before = text[position : match.start()]
        pieces += before, match[0]
        position, first, height = match.end(), len(pieces) - 1, 0
        names: list[str] = []
        if match[0] == "[":
            opened.append(_Opened(match.start(), first))
        elif literal := match["escaped"] or match["link"]:
            pieces[-1] = literal
        elif not match["bracket"]:
            pieces[-1] = value = _plain_value(match["value"] or match["words"], collector)
            if match["value"] is None:
                names = [label_of(match["slot"], "slot's name")]
            else:
                names, position = _names(match["name"], text, position, value, collector)
        elif opened:
            outer = opened.pop()
            first, height = outer.piece, outer.height
            is_empty = not before and first == len(pieces) - 3
            if match["outer_name"] is not None and not is_empty:
                check_depth(height)
                pieces[first] = pieces[-1] = ""
                unread[outer.place] = "…"
                value = "".join(pieces[first:])
                _check_prefix(match["outer_name"])
                names, position = _names(match["outer_name"], text, position, value, collector)
        if names or not match["bracket"]:
            unread[match.start() : position] = "…" * (position - match.start())
        marks += [SlotSpan(first, len(pieces), name, height) for name in names]
        if opened:
            opened[-1].height = max(opened[-1].height, height + bool(names))
    _check_brackets("".join(unread), text, collector, only_rasa)
    places = [0, *accumulate(map(len, pieces))]
    slots = [SlotSpan(places[m.start], places[m.end], m.name, m.height) for m in marks]
    return "".join(pieces) + text[position:], slots


def _plain_value(written: str, collector: Collector) -> str:
    if _MISTYPED.search(_ESCAPE.sub("", written)) or f"({INTENT}" in written:
        collector.note("what looks like a mistyped mark inside a slot", KEPT_AS_TEXT)
    return _ESCAPE.sub(r"\1", written)


def _check_prefix(written: str) -> None:
    """Beside `(IN:name)` it is tempting to write `(SL:name)`, which is a slot and its synonym."""
    if written.startswith(f"({SLOT}"):
        raise InputError(f"only an intent has a prefix; leave {SLOT} out of {written:.40}")


def _names(
    written: str, text: str, position: int, value: str, collector: Collector
) -> tuple[list[str], int]:
    """Reads a `(name)`, or else the JSON at `position`. Returns the names, and where they end."""
    if not written:
        return _entities(text, position, value, collector)
    name, colon, synonym = written[1:-1].partition(":")
    if names_intent(name.strip() + colon):
        return [INTENT + synonym], position
    return [slot_name({"entity": name, "value": synonym}, value, collector)], position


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


def _check_brackets(text: str, written: str, collector: Collector, only_rasa: bool) -> None:
    """Tells a slot that went wrong from brackets that belong to the text.

    `text` is what was `written`, with its marks hidden.
    A doubtful bracket is a mistake in a file that marks slots elsewhere, and text in any other.
    """

    def fault(cause: str, place: int) -> InputError:
        forms = "[value](slot)" if only_rasa else "[value](slot) or [slot : value]"
        return InputError(
            f"{cause} in {written[max(place - 20, 0) : place + 30]!r}; write a slot as {forms}, "
            "and a bracket in the text as \\[ or \\]"
        )

    opened = []
    for match in re.finditer(r"[][]", text):
        if match[0] == "[":
            opened.append(match.start())
        elif opened:
            opened.pop()
        elif text.startswith(("(", "{"), match.end()) or (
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
        raise fault("a slot is unclosed or empty", broken.start())
    for typo in _MISTYPED.finditer(text) if collector.has_markup else ():
        if not (only_rasa and typo[0].startswith("[")):
            raise fault("this looks like a mistyped slot", typo.start())
    if "[" in text or "]" in text:
        collector.note("brackets that mark no slot", KEPT_AS_TEXT)


def marked_up(utterance: str, tree: Tree) -> str | None:
    """Writes what `unmarked` reads, or returns `None` for a tree that markup cannot give.

    Such a tree has words outside its slots, leaves out words inside one, or is out of order.
    """
    text = _marked(utterance, tree, 0, len(utterance))
    try:
        plain, spans = unmarked(text, Collector({}))
        read_back = nested_tree(plain, tree.name, spans)
    except InputError:
        return None
    return text if (plain, signature(read_back)) == (utterance.strip(), signature(tree)) else None


def _marked(utterance: str, node: Tree, start: int, end: int) -> str:
    pieces = []
    for child in shown_nodes(node):
        inside = _marked(utterance, child, child.start, child.end)
        pieces.append(f"{_escaped(utterance[start : child.start])}[{inside}]{_annotation(child)}")
        start = child.end
    return "".join(pieces) + _escaped(utterance[start:end])


def _annotation(node: Tree) -> str:
    if re.fullmatch(r"[\w.-]+" if is_slot(node) else r"[^][()]+", full_name(node.label)):
        return f"({node.label.removeprefix(SLOT)})"
    pairs = meanings(node.label) if is_slot(node) else ((node.label, None),)
    entities = [{"entity": name, **({"role": role} if role else {})} for name, role in pairs]
    return json.dumps(entities, ensure_ascii=False)


def _escaped(text: str) -> str:
    return re.sub(r"[][]", r"\\\g<0>", text)

"""Makes an example of a table's row or a JSON object, once its fields have their roles."""

import ast
import json
import re
import warnings
from collections.abc import Mapping
from typing import Any

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import KEPT_AS_TEXT, Collector
from loras_keras.parsing.data.markup import has_markup, unmarked
from loras_keras.parsing.data.splits import split_named
from loras_keras.parsing.data.trees.alignment import Span, align
from loras_keras.parsing.data.trees.logical_form import parse_form
from loras_keras.parsing.data.trees.spans import (
    Slot,
    flat_tree,
    listed_offsets,
    respaced,
    tagged_text,
)
from loras_keras.parsing.data.trees.tree import INTENT, Tree, parse_tree, squeeze
from loras_keras.parsing.data.values import label_of, lowered, slot_name, text_of

_STARTS = ("start", "start_offset", "start_char", "begin")
_ENDS = ("end", "end_offset", "end_char")
_INTEGER = re.compile(r"(-?[0-9]{1,18})(?:\.0)?")
_TAG = re.compile(r"\s*(?:O(?:\s|$)|[BISU]-)", re.IGNORECASE)


def add_record(fields: Mapping[str, Any], collector: Collector) -> None:
    """Adds one example. `fields` holds its values by role, such as `utterance` and `intent`."""
    if not collector.labelled:
        roles = ("utterance",) if "utterance" in fields else fields.keys()
        utterance, _ = _utterance_and_slots({role: fields[role] for role in roles}, collector)
        collector.add(utterance, flat_tree(utterance, "", []))
        return
    if "tree" in fields:
        utterance = text_of(fields["utterance"], "utterance")
        if (text := text_of(fields["tree"], "tree")).lstrip().startswith("("):
            tree: Tree = parse_form(text)
        else:
            tree = align(parse_tree(text), utterance, _tree_spans(fields.get("spans")))
    else:
        utterance, slots = _utterance_and_slots(fields, collector)
        tree = flat_tree(utterance, _intent(fields["intent"]), slots)
    collector.add(utterance, tree, split_named(fields.get("split")))


def _intent(value: object) -> str:
    intent = label_of(value, "intent")
    if intent.upper().startswith(f"[{INTENT}"):
        raise InputError("the intent is a whole tree; name its column with --column tree=NAME")
    return label_of(intent.removeprefix(INTENT), "intent")


def _utterance_and_slots(fields: Mapping[str, Any], collector: Collector) -> tuple[str, list[Slot]]:
    """Returns the utterance and its slots, from offsets, tags or markup."""
    words = _words(fields["tokens"], "tokens") if "tokens" in fields else None
    if words is not None and "utterance" not in fields:
        utterance = text_of(" ".join(words), "utterance")
    else:
        utterance = text_of(fields.get("utterance", fields.get("annotated")), "utterance")

    if "\n" in utterance.strip():
        collector.note("line breaks inside an utterance", KEPT_AS_TEXT)
    if fields.get("spans") not in (None, ""):
        slots = _slots(fields["spans"], utterance, collector)
        if slots or not has_markup(utterance):
            return utterance, slots
    utterance = utterance.strip()
    if "tags" in fields:
        tags = _words(fields["tags"], "tags")
        if not any(map(_TAG.match, tags)):
            raise InputError(
                f"expected the tags O, B-name and I-name, got {fields['tags']!r:.40}; "
                "`--column tags=` leaves them aside"
            )
        return utterance, tagged_text(utterance, words or utterance.split(), tags)
    if "utterance" not in fields or fields.get("annotated") in (None, ""):
        return unmarked(utterance, collector)
    text, slots = unmarked(text_of(fields["annotated"], "annotated utterance"), collector)
    if (moved := respaced(slots, text, utterance)) is None:
        raise InputError(f"without its slots, the annotated text {text!r:.80} is not the utterance")
    return utterance, moved


def _as_list(value: object) -> object:
    """Parses a cell that holds a list, as JSON or pandas writes it. Other values are kept."""
    if isinstance(value, str) and value.startswith("[") and value.endswith("]"):
        for parse in (json.loads, ast.literal_eval):
            try:
                with warnings.catch_warnings(action="ignore"):  # about a stray backslash
                    return parse(value)
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return value


def _words(value: object, role: str) -> list[str]:
    items = _as_list(value)
    if isinstance(items, str):
        items = items.split()
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise InputError(f'"{role}" must be text or a list of texts, got {value!r:.40}')
    return [label_of(item, role.removesuffix("s")) for item in items]


def _slots(value: object, utterance: str, collector: Collector) -> list[Slot]:
    """A field named `slots` holds offsets in some sets, and tags in others."""
    items = _as_list(value)
    first = items[0] if isinstance(items, list) and items else items
    if isinstance(first, str) and _TAG.match(first):
        return tagged_text(utterance, utterance.split(), _words(items, "tags"))
    if isinstance(items, str) and items[:1].isdigit():
        return listed_offsets(text_of(items, "list of slots"))
    if not isinstance(items, list):
        raise InputError(
            f'expected slots such as [{{"start": 0, "end": 5, "entity": "city"}}], got '
            f"{value!r:.40}; `--column spans=` leaves them aside"
        )
    return [_slot(item, utterance, collector) for item in items]


def _slot(item: object, utterance: str, collector: Collector) -> Slot:
    entity: dict[str, Any] = {}
    if isinstance(item, dict):
        entity = lowered(item)
    elif isinstance(item, list | tuple) and len(item) == 3:
        entity = dict(zip(("start", "end", "entity"), item, strict=True))
    start, end = _offset(entity, _STARTS), _offset(entity, _ENDS)
    if start is None or end is None:
        raise InputError(
            f'a slot needs a name and the integers "start" and "end", got {item!r:.60}'
        )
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
    return Slot(start, end, name)


def _offset(entity: dict[str, Any], keys: tuple[str, ...]) -> int | None:
    """Returns the integer under the first of `keys`. Exports also write 8 as 8.0 or "8"."""
    match = _INTEGER.fullmatch(str(next((entity[key] for key in keys if key in entity), None)))
    return int(match[1]) if match else None


def _is_just_beside(value: str, utterance: str, start: int, end: int) -> bool:
    """Tells offsets that miss their value from a value that is a synonym."""
    around = utterance[max(start - len(value) + 1, 0) : end + len(value) - 1]
    return len(value) >= end - start and value in around


def _tree_spans(value: object) -> list[Span] | None:
    """Returns the offsets of a tree's slots, if the row gives them."""
    if value is None or value == "":
        return None
    spans = _as_list(value)
    if not isinstance(spans, list) or not all(
        isinstance(span, list) and [type(offset) for offset in span] == [int, int] for span in spans
    ):
        raise InputError(f'"spans" must be a list of [start, end] integers, got {spans!r:.40}')
    return [(start, end) for start, end in spans]

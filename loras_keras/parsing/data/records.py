"""Makes an example of a table's row or a JSON object, once its fields have their roles."""

import ast
import json
import re
import warnings
from collections.abc import Mapping
from typing import Any

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import KEPT_AS_TEXT, Collector
from loras_keras.parsing.data.entities import slot_at_offsets, slots_with_values
from loras_keras.parsing.data.fields import label_of, text_of
from loras_keras.parsing.data.markup import has_markup, unmarked
from loras_keras.parsing.data.splits import split_named
from loras_keras.parsing.data.trees.alignment import Span, align
from loras_keras.parsing.data.trees.logical_form import parse_form
from loras_keras.parsing.data.trees.spans import (
    SlotSpan,
    flat_tree,
    listed_offsets,
    respaced,
    tagged_text,
)
from loras_keras.parsing.data.trees.tree import INTENT, Tree, parse_tree

_TAG = re.compile(r"\s*(?:O(?:\s|$)|[BISU]-)", re.IGNORECASE)


def add_record(fields: Mapping[str, Any], collector: Collector, marks_slots: bool = True) -> None:
    """Adds one example. `fields` holds its values by role, such as `utterance` and `intent`.

    Brackets in the utterance are only text, unless the format `marks_slots` with them.
    """
    if not collector.labelled:
        roles = ("utterance",) if "utterance" in fields else fields.keys()
        utterance, _ = _utterance_and_slots(
            {role: fields[role] for role in roles}, collector, marks_slots
        )
        collector.add(utterance, flat_tree(utterance, "", []))
        return
    if "tree" in fields:
        utterance = text_of(fields["utterance"], "utterance")
        if (text := text_of(fields["tree"], "tree")).lstrip().startswith("("):
            tree: Tree = parse_form(text)
        else:
            tree = align(parse_tree(text), utterance, _tree_spans(fields.get("spans")))
    else:
        utterance, slots = _utterance_and_slots(fields, collector, marks_slots)
        tree = flat_tree(utterance, _intent(fields["intent"]), slots)
    collector.add(utterance, tree, split_named(fields.get("split")))


def _intent(value: object) -> str:
    intent = label_of(value, "intent")
    if intent.upper().startswith(f"[{INTENT}"):
        raise InputError("the intent is a whole tree; name its column with --column tree=NAME")
    return label_of(intent.removeprefix(INTENT), "intent")


def _utterance_and_slots(
    fields: Mapping[str, Any], collector: Collector, marks_slots: bool
) -> tuple[str, list[SlotSpan]]:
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
        if slots or not (marks_slots and has_markup(utterance)):
            return utterance, slots
    utterance = utterance.strip()
    if "tags" in fields:
        tags = _words(fields["tags"], "tags")
        if not any(map(_TAG.match, tags)):
            raise InputError(
                f"expected the tags O, B-name and I-name, got {fields['tags']!r:.40}; "
                "`--column tags=` leaves them aside"
            )
        return utterance, tagged_text(
            utterance, words or utterance.split(), tags, collector.tag_scheme
        )
    if "utterance" not in fields or fields.get("annotated") in (None, ""):
        return unmarked(utterance, collector) if marks_slots else (utterance, [])
    text, slots = unmarked(text_of(fields["annotated"], "annotated utterance"), collector)
    if (moved := respaced(slots, text, utterance)) is None:
        raise InputError(f"without its slots, the annotated text {text!r:.80} is not the utterance")
    return utterance, moved


def _as_list(value: object) -> object:
    """Parses a cell that holds a list or a map, as JSON or pandas writes it, and keeps others."""
    if isinstance(value, str) and value[:1] + value[-1:] in ("[]", "{}"):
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


def _slots(value: object, utterance: str, collector: Collector) -> list[SlotSpan]:
    """A field named `slots` holds offsets in some sets, and tags in others."""
    items = _as_list(value)
    first = items[0] if isinstance(items, list) and items else items
    if isinstance(first, str) and _TAG.match(first):
        return tagged_text(
            utterance, utterance.split(), _words(items, "tags"), collector.tag_scheme
        )
    if isinstance(items, str) and items[:1].isdigit():
        return listed_offsets(text_of(items, "list of slots"))
    if isinstance(items, dict) and not any(
        isinstance(items.get(key), int) for key in ("start", "end")
    ):
        return slots_with_values(items, utterance)
    if not isinstance(items, list):
        raise InputError(
            f'expected slots such as [{{"start": 0, "end": 5, "entity": "city"}}], got '
            f"{value!r:.40}; `--column spans=` leaves them aside"
        )
    return [slot_at_offsets(item, utterance, collector) for item in items]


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

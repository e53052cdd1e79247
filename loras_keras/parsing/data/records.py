"""Makes an example of a table's row or a JSON object, by the roles of its fields."""

import ast
import json
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import (
    KEPT_AS_TEXT,
    Collector,
    NotDataError,
    label_of,
    lowered,
    text_of,
)
from loras_keras.parsing.data.columns import (
    check_one_text,
    find_roles,
    is_complete,
    lacking,
    normalised,
)
from loras_keras.parsing.data.jsonl import VERSION
from loras_keras.parsing.data.limits import is_inside_word
from loras_keras.parsing.data.markup import has_markup, slot_name, unmarked
from loras_keras.parsing.data.splits import split_named
from loras_keras.parsing.data.trees.alignment import Span, align
from loras_keras.parsing.data.trees.logical_form import parse_form
from loras_keras.parsing.data.trees.nesting import check_depth, nested_tree
from loras_keras.parsing.data.trees.spans import (
    SlotSpan,
    flat_tree,
    listed_offsets,
    respaced,
    tagged_text,
    trimmed,
)
from loras_keras.parsing.data.trees.tree import INTENT, Tree, parse_tree, squeeze

_TAG = re.compile(r"\s*(?:O(?:\s|$)|[BISU]-)", re.IGNORECASE)
_STARTS = ("start", "start_offset", "start_char", "begin")
_ENDS = ("end", "end_offset", "end_char")
_INTEGER = re.compile(r"(-?[0-9]{1,18})(?:\.0)?")
_NOT_IN_NUMBER = r"(?!(?<=\d[.,:])\d){}(?!(?<=\d)[.,:]\d)"  # `2` is not in `2.50`


def add_record(fields: Mapping[str, Any], collector: Collector, marks_slots: bool = True) -> None:
    """Adds one example. `fields` holds its values by role, such as `utterance` and `intent`.

    Brackets in the utterance are only text, unless the format `marks_slots` with them.
    """
    if not collector.labelled:
        texts = {"utterance": fields["utterance"]} if "utterance" in fields else fields
        utterance, _ = _utterance_and_slots(texts, collector, marks_slots)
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
        tree = nested_tree(utterance, _intent(fields["intent"]), slots)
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
        return utterance, tagged_text(utterance, tags, collector.tag_scheme, words)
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
        return tagged_text(utterance, _words(items, "tags"), collector.tag_scheme)
    if isinstance(items, str) and items[:1].isdigit():
        return listed_offsets(text_of(items, "list of slots"))
    if isinstance(items, dict) and not any(
        isinstance(items.get(key), int) for key in ("start", "end")
    ):
        return _slots_with_values(items, utterance)
    if not isinstance(items, list):
        raise InputError(
            f'expected slots such as [{{"start": 0, "end": 5, "entity": "city"}}], got '
            f"{value!r:.40}; `--column spans=` leaves them aside"
        )
    return [slot for item in items for slot in _with_parts(item, utterance, collector)]


def _with_parts(
    item: object, utterance: str, collector: Collector, depth: int = 1
) -> list[SlotSpan]:
    """Returns an entity's slot, and those of the `children` that LUIS lists in it."""
    check_depth(depth)
    whole = _slot_at_offsets(item, utterance, collector)
    children = item.get("children") if isinstance(item, dict) else None
    if not isinstance(children, list):
        return [whole]
    parts = [s for child in children for s in _with_parts(child, utterance, collector, depth + 1)]
    same_words = [s for s in parts if trimmed(utterance, s)[:2] == trimmed(utterance, whole)[:2]]
    return [whole._replace(height=max((s.height + 1 for s in same_words), default=0)), *parts]


def _tree_spans(value: object) -> list[Span] | None:
    """Returns the offsets of a tree's slots, if the row gives them."""
    if value in (None, ""):
        return None
    spans = _as_list(value)
    if not isinstance(spans, list) or not all(
        isinstance(span, list) and [type(offset) for offset in span] == [int, int] for span in spans
    ):
        raise InputError(f'"spans" must be a list of [start, end] integers, got {spans!r:.40}')
    return [(start, end) for start, end in spans]


def _slot_at_offsets(item: object, utterance: str, collector: Collector) -> SlotSpan:
    entity: dict[str, Any] = {}
    if isinstance(item, dict):
        entity = lowered(item)
    elif isinstance(item, list | tuple) and len(item) == 3:
        entity = dict(zip(("start", "end", "entity"), item, strict=True))
    start, end = _offset(entity, *_STARTS), _offset(entity, *_ENDS)
    if start is None or end is None:
        start, end = _utf16_offsets(entity, utterance)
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


def _slots_with_values(values: Mapping[Any, Any], utterance: str) -> list[SlotSpan]:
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


def _utf16_offsets(entity: dict[str, Any], utterance: str) -> tuple[int, int]:
    """LUIS and CLU count UTF-16 units, and LUIS's `endPos` is the last of them."""
    is_clu = "category" in entity and "offset" in entity
    keys = ("offset", "length") if is_clu else ("startPos", "endPos")
    first, second = (_offset(entity, key.lower()) for key in keys)
    if first is None or second is None:
        raise InputError(f'a slot needs integers such as "start" and "end", got {entity!r:.60}')
    units, after = utterance.encode("utf-16-le"), first + second if is_clu else second + 1
    if not 0 <= first < after <= len(units) // 2:
        raise InputError(f"{keys[0]} {first} and {keys[1]} {second} do not lie in the utterance")
    start, end = (len(units[: 2 * n].decode("utf-16-le", "replace")) for n in (first, after))
    return start, end


def _offset(entity: dict[str, Any], *keys: str) -> int | None:
    """Returns the integer under the first of `keys`. Exports also write 8 as 8.0 or "8"."""
    match = _INTEGER.fullmatch(str(next((entity[key] for key in keys if key in entity), None)))
    return int(match[1]) if match else None


def _is_just_beside(value: str, utterance: str, start: int, end: int) -> bool:
    """Tells offsets that miss their value from a value that is a synonym."""
    around = utterance[max(start - len(value) + 1, 0) : end + len(value) - 1]
    return len(value) >= end - start and value in around


def check_holds_examples(rows: Iterable[tuple[str, Any]], collector: Collector) -> None:
    """Refuses a file in which no object has the keys of an example, with the first one's fault."""
    first_fault = None
    for origin, row in rows:
        try:
            _roles(_as_object(row, collector), collector)
            return
        except InputError as error:
            first_fault = first_fault or f"{origin}: {error}"
    if first_fault:
        raise NotDataError(first_fault)


def add_objects(rows: Iterable[tuple[str, Any]], collector: Collector) -> None:
    """Reads objects, each of which comes with its place."""
    layouts: dict[tuple[str, ...], dict[str, str]] = {}
    for origin, value in rows:
        with collector.row(origin):
            row = _as_object(value, collector)
            keys = tuple(key for key in row if row[key] is not None)
            if keys not in layouts:
                collector.columns_seen.update(map(normalised, row))
                texts = [key for key in keys if isinstance(row[key], str)]
                check_one_text(texts, collector.columns)
                layouts[keys] = roles = _roles(row, collector)
                used = (*roles.values(), "version") if "tree" in roles else roles.values()
                collector.note_keys(keys, used)
            if "tree" in layouts[keys]:
                _check_version(row)
            add_record({role: row[key] for role, key in layouts[keys].items()}, collector)


def _as_object(row: object, collector: Collector) -> dict[str, Any]:
    if isinstance(row, InputError):
        raise row
    if isinstance(row, str) and not collector.labelled:
        return {"utterance": row}
    if not isinstance(row, dict):
        raise InputError(f"expected one JSON object for each example, got {row!r:.40}")
    return row


def _roles(row: dict[str, Any], collector: Collector) -> dict[str, str]:
    """Returns the key of each role, if the object has all that an example needs."""
    keys = [key for key in row if row[key] is not None]
    roles = find_roles(keys, collector.columns, in_json=True)
    if is_complete(roles, collector.labelled):
        return {role: keys[index] for role, index in roles.items()}
    _check_version(row)
    advice = "--column ROLE=NAME names another key"
    raise InputError(f"expected an object with {lacking(keys, 'a key', collector)}; {advice}")


def _check_version(row: dict[str, Any]) -> None:
    if (version := lowered(row).get("version", VERSION)) != VERSION:
        raise InputError(
            f"the row has format version {version!r:.40}, and this loras_keras reads "
            f"version {VERSION}; upgrade it"
        )

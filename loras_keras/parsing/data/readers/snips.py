"""Reads Snips's JSON, and its YAML, which writes a slot as `[name](value)`: Rasa's reverse."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import Collector, label_of, lowered
from loras_keras.parsing.data.documents import Object, origin_of, parse_yaml, whole_text
from loras_keras.parsing.data.markup import slot_name
from loras_keras.parsing.data.readers.reader import DataFile, Reader

_SUFFIXES = (".yaml", ".yml")
_SIGN = re.compile(r"""(?mi)^type *: *["']?(?:intent|entity)\b""")
_SLOT = re.compile(r"\[(?P<name>[^][:]++)(?::(?P<entity>[^][]++))?\](?:\((?P<value>[^)]*+)\))?")


def is_snips(document: Object) -> bool:
    return isinstance(document.get("intents"), Object) or any(
        isinstance(rows, list) and any(isinstance(row, Object) and "data" in row for row in rows)
        for rows in document.values()
    )


def read_snips(document: Object, collector: Collector) -> None:
    """Reads the benchmark's files, and data sets with `intents` and `entities`."""
    if document.path.stem.startswith("validate_"):  # the benchmark's word
        collector.split = "valid"
    if not isinstance(intents := document.get("intents"), Object):
        intents = document
    else:
        for name in (entities := document.child("entities")):
            maps = entities.child(name).get("use_synonyms") is not False
            for entry in entities.child(name).objects("data"):
                with collector.row(entry.origin):
                    collector.add_value(name, entry.get("value"), entry.listed("synonyms"), maps)
    for intent, content in intents.items():
        is_nested = isinstance(content, Object)
        for row in content.objects("utterances") if is_nested else intents.objects(intent):
            with collector.row(row.origin):
                pieces = (_piece(lowered(piece), collector) for piece in row.objects("data"))
                collector.add_pieces(pieces, intent)


def _piece(piece: dict[str, Any], collector: Collector) -> tuple[Any, str | None]:
    if piece.get("entity") is None and piece.get("slot_name") is None:
        collector.note_keys(piece, ("text",))
        return piece.get("text"), None
    name = slot_name(piece, str(piece.get("text")), collector)
    if isinstance(piece.get("entity"), str):
        collector.lexicon.set_entity(name, piece["entity"])
    return piece.get("text"), name


def recognises_snips_yaml(file: DataFile) -> bool:
    return file.suffix in _SUFFIXES and _SIGN.search(file.text) is not None


def read_snips_yaml(file: DataFile, collector: Collector) -> None:
    intents = []
    for document in filter(None, parse_yaml(file.path, file.text)):
        kind = _text(document, "type").lower()
        if kind not in ("intent", "entity") or not (name := _text(document, "name")):
            origin = origin_of(document, str(file.path))
            collector.fail(f"{origin}: expected `type: intent` or `type: entity`, and a `name`")
        elif kind == "intent":
            intents.append((name, document))
        else:
            maps = _text(document, "use_synonyms").lower() not in ("false", "no")
            for entry in document.listed("values"):
                spellings = entry if entry and isinstance(entry, list) else [entry]
                with collector.row(origin_of(spellings[0], document.origin)):
                    value, *others = map(whole_text, spellings)
                    collector.add_value(name, value, others, maps)
    fillers: dict[str, Iterator[str]] = {}
    for name, intent in intents:
        for slot in intent.listed("slots"):
            collector.lexicon.set_entity(_text(slot, "name"), _text(slot, "entity"))
        collector.declare(name, intent.origin)
        for text in intent.listed("utterances"):
            with collector.row(origin_of(text, intent.origin)):
                collector.add_pieces(_pieces(whole_text(text), fillers, collector), name)


def _pieces(
    text: str, fillers: dict[str, Iterator[str]], collector: Collector
) -> Iterator[tuple[str, str | None]]:
    """A slot without a value takes its entity's values in turn, as it does in Snips."""
    position, lexicon = 0, collector.lexicon
    if re.search(r"[][]|…\(", _SLOT.sub("…", text)):
        raise InputError(f"a bracket is not closed in {text[:60]!r}; write a slot as [name](value)")
    for match in _SLOT.finditer(text):
        name, value = label_of(match["name"], "slot's name"), match["value"]
        if match["entity"]:
            lexicon.set_entity(name, match["entity"].strip())
        if value is None:
            if not (known := lexicon.values.get(entity := lexicon.entity_of(name))):
                raise InputError(
                    f"the slot {name} has no value; write [{name}](value), or list the values of "
                    f"the entity {entity} in this file"
                )
            value = next(fillers.setdefault(entity, itertools.cycle(known)))
        yield text[position : match.start()], None
        yield value, name
        position = match.end()
    yield text[position:], None


def _text(item: object, key: str) -> str:
    value = item.get(key) if isinstance(item, Object) else None
    return value.strip() if isinstance(value, str) else ""


YAML_READER = Reader(read_snips_yaml, _SUFFIXES, recognises_snips_yaml)

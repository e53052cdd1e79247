"""Reads Snips JSON: the benchmark's files, and data sets with `intents` and `entities`."""

from pathlib import Path
from typing import Any

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import Collector
from loras_keras.parsing.data.entities import slot_name
from loras_keras.parsing.data.fields import label_of, lowered, text_of
from loras_keras.parsing.data.json_text import Object, line_of, objects_in
from loras_keras.parsing.data.trees.spans import SlotSpan, flat_tree


def is_snips(document: Object) -> bool:
    return isinstance(document.get("intents"), Object) or any(
        isinstance(rows, list) and any(isinstance(row, Object) and "data" in row for row in rows)
        for rows in document.values()
    )


def read_snips(path: Path, document: Object, collector: Collector) -> None:
    if path.stem.startswith("validate_"):  # the benchmark's word
        collector.split = "valid"
    intents = document.get("intents")
    if not isinstance(intents, Object):
        intents = document
    elif isinstance(entities := document.get("entities"), Object):
        for name, entity in entities.items():
            _read_entity(path, name, entity if isinstance(entity, Object) else {}, collector)
    for intent, content in intents.items():
        line = line_of(content, intents.line)
        rows = content.get("utterances") if isinstance(content, Object) else content
        if not isinstance(rows, list):
            collector.fail(f"{path}:{line}: the intent {intent!r:.40} has no list of utterances")
            continue
        for row in rows:
            with collector.row(f"{path}:{line_of(row, line)}"):
                utterance, slots = _joined(row, collector)
                collector.add(utterance, flat_tree(utterance, label_of(intent, "intent"), slots))


def _read_entity(path: Path, name: str, entity: dict[str, Any], collector: Collector) -> None:
    maps = entity.get("use_synonyms") is not False
    for entry in objects_in(path, entity.get("data") or [], f"the values of {name!r:.40}"):
        with collector.row(f"{path}:{entry.line}"):
            collector.add_value(name, entry.get("value"), entry.get("synonyms") or [], maps)


def _joined(row: object, collector: Collector) -> tuple[str, list[SlotSpan]]:
    pieces = row.get("data") if isinstance(row, Object) else None
    if not isinstance(pieces, list):
        raise InputError(f'expected an utterance as {{"data": [{{"text": ...}}]}}, got {row!r:.60}')
    utterance, slots = "", []
    for chunk in pieces:
        piece = lowered(chunk) if isinstance(chunk, Object) else {}
        if not isinstance(text := piece.get("text"), str):
            raise InputError(f'a piece of the utterance has no "text": {chunk!r:.60}')
        if any(value is not None for key, value in piece.items() if key in ("entity", "slot_name")):
            name = slot_name(piece, text, collector)
            if isinstance(piece.get("entity"), str):
                collector.lexicon.set_entity(name, piece["entity"])
            slots.append(SlotSpan(len(utterance), len(utterance) + len(text), name))
        else:
            for key in piece.keys() - {"text"}:
                collector.note(f"the key {key!r}")
        utterance += text
    return text_of(utterance, "utterance"), slots

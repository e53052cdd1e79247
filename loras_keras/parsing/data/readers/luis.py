"""Reads the JSON export of a LUIS app."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import Collector
from loras_keras.parsing.data.fields import label_of
from loras_keras.parsing.data.json_text import Object, objects_in
from loras_keras.parsing.data.records import add_record

JSON_KEY = "luis_schema_version"
_WITH_PARTS = "entities that have marked parts, since the parts are the slots"
_UNUSED = {
    "patterns": "LUIS's patterns",
    "phraselists": "phrase lists",
    "model_features": "phrase lists",
    "regex_features": "regex features",
}


def read_luis(path: Path, document: Object, collector: Collector) -> None:
    def each(key: str) -> Iterator[Object]:
        return objects_in(path, document.get(key) or [], f'"{key}"')

    if isinstance(culture := document.get("culture"), str):
        collector.lexicon.language = collector.lexicon.language or culture or None
    composites = [entity.get("name") for entity in each("composites")]
    for row in each("utterances"):
        with collector.row(f"{path}:{row.line}"):
            spans = list(_innermost(path, row.get("entities") or [], collector))
            spans = _without_composites(spans, composites, collector)
            fields = {"utterance": row.get("text"), "intent": row.get("intent"), "spans": spans}
            add_record(fields, collector, marks_slots=False)
    used = {str(row.get("intent")) for row in each("utterances")}
    for intent in each("intents"):
        if (name := str(intent.get("name"))) not in used:
            origin = f"{path}:{intent.line}"
            collector.note(f"the intent {name!r}, which has no examples", origin=origin)
    for entity in each("closedLists"):
        for entry in objects_in(path, entity.get("subLists") or [], '"subLists"'):
            with collector.row(f"{path}:{entry.line}"):
                value = label_of(entry.get("canonicalForm"), "canonical form")
                collector.add_value(_name(entity), value, entry.get("list") or [])
    for entity in each("regex_entities"):
        with collector.row(f"{path}:{entity.line}"):
            collector.add_pattern(_name(entity), entity.get("regexPattern"))
    for entity in each("prebuiltEntities"):
        with collector.row(f"{path}:{entity.line}"):
            collector.lexicon.set_entity(_name(entity), _name(entity))
    for key, subject in _UNUSED.items():
        if document.get(key):
            collector.note(subject, origin=f"{path}:{document.line}")


def _name(entity: Object) -> str:
    return label_of(entity.get("name"), "entity's name")


def _innermost(path: Path, entities: Any, collector: Collector) -> Iterator[Object]:
    """A word has one slot, so an entity with marked parts gives way to them."""
    if not isinstance(entities, list):
        raise InputError(f'"entities" must be a list, got {entities!r:.40}')
    for entity in objects_in(path, entities, '"entities"'):
        if children := entity.get("children"):
            collector.note(_WITH_PARTS)
            yield from _innermost(path, children, collector)
        else:
            yield entity


def _without_composites(
    spans: list[Object], names: list[Any], collector: Collector
) -> list[Object]:
    """Before version 6 of the schema, a composite entity is listed beside its parts."""

    def holds(whole: Object, part: Object) -> bool:
        edges: list[Any] = [span.get("startPos") for span in (whole, part)]
        edges += [span.get("endPos") for span in (part, whole)]
        return all(isinstance(edge, int) for edge in edges) and edges == sorted(edges)

    parts = [span for span in spans if span.get("entity") not in names]
    kept = [
        span
        for span in spans
        if span.get("entity") not in names or not any(holds(span, part) for part in parts)
    ]
    if len(kept) < len(spans):
        collector.note(_WITH_PARTS)
    return kept

"""Reads the JSON that LUIS, Azure CLU and Watson Assistant export."""

import re
from typing import Any

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import Collector, NotDataError, label_of, text_of
from loras_keras.parsing.data.documents import Object, objects_in
from loras_keras.parsing.data.records import add_record

_LUIS_VERSIONS = ("2", "3", "4", "5", "6", "7")  # version 1 counts tokens, not characters
_UNUSED = ("patterns", "phraselists", "model_features", "regex_features")
_REFERENCE = re.compile(r"@(\w[\w-]*)")


def read_luis(app: Object, collector: Collector) -> None:
    if (version := str(app["luis_schema_version"])).partition(".")[0] not in _LUIS_VERSIONS:
        raise InputError(
            f"{app.origin}: has version {version!r:.20} of the LUIS schema, and only versions 2 "
            "to 7 are read; export the app in one of those"
        )
    collector.set_language(app.get("culture"))
    parts = _parts(app.objects("composites") + app.objects("entities"))
    for row in app.objects("utterances"):
        with collector.row(row.origin):
            _add(row, _gathered(row.objects("entities"), parts), collector)
    for intent in app.objects("intents"):
        collector.declare(intent.get("name"), intent.origin)
    for entity in app.objects("closedLists"):
        for entry in entity.objects("subLists"):
            with collector.row(entry.origin):
                value = entry.get("canonicalForm")
                collector.add_value(entity.get("name"), value, entry.listed("list"))
    for entity in app.objects("regex_entities"):
        with collector.row(entity.origin):
            collector.add_pattern(entity.get("name"), entity.get("regexPattern"))
    for entity in app.objects("prebuiltEntities"):
        with collector.row(entity.origin):
            name = label_of(entity.get("name"), "entity's name")
            collector.lexicon.set_entity(name, name)
    collector.note_keys(filter(app.get, _UNUSED), (), app.origin)


def _parts(entities: list[Any]) -> dict[str, set[str]]:
    """Returns the names of each entity's parts, at any depth. Before version 6 a part is a name."""
    parts: dict[str, set[str]] = {}
    for entity in entities:
        if isinstance(entity, Object):
            children = entity.listed("children")
            parts |= (inner := _parts(children))
            names = {*inner, *(child for child in children if isinstance(child, str))}
            parts[str(entity.get("name"))] = names.union(*inner.values())
    return parts


def _gathered(spans: list[Object], parts: dict[str, set[str]]) -> list[dict[str, Any]]:
    """Moves a part that covers all of its entity into that entity's `children`.

    Before version 7 the parts stand beside the whole, and equal offsets do not say which is which.
    """

    def parts_of(span: Object) -> set[str]:
        return parts.get(str(span.get("entity")), set())

    by_place: dict[str, list[dict[str, Any]]] = {}
    for span in sorted(spans, key=lambda span: len(parts_of(span))):
        others = by_place.setdefault(f"{span.get('startPos')} {span.get('endPos')}", [])
        children: list[Any] = [*span.objects("children")]
        if names := parts_of(span):
            children += [other for other in others if str(other.get("entity")) in names]
            others[:] = [other for other in others if str(other.get("entity")) not in names]
        others.append({**span, "children": children})
    return [span for same_place in by_place.values() for span in same_place]


def read_clu(project: Object, collector: Collector) -> None:
    metadata, assets = project.child("metadata"), project.child("assets")
    if str(kind := metadata.get("projectKind", "Conversation")).lower() != "conversation":
        raise NotDataError(f"{metadata.origin}: is a {kind!s:.40} project of Azure, not one of CLU")
    if str(unit := project.get("stringIndexType", "Utf16CodeUnit")).lower() != "utf16codeunit":
        raise InputError(f"{project.origin}: counts in {unit!r:.40}; export it with Utf16CodeUnit")
    collector.set_language(metadata.get("language"))
    add_clu_utterances(assets.objects("utterances"), assets.origin, collector)
    for intent in assets.objects("intents"):
        collector.declare(intent.get("category"), intent.origin)
    for entity in assets.objects("entities"):
        with collector.row(entity.origin):
            name = entity.get("category")
            for entry in entity.child("list").objects("sublists"):
                for synonyms in entry.objects("synonyms") or [entry.child("synonyms")]:
                    key = label_of(entry.get("listKey"), "listKey")  # which matches no text
                    for spelling in synonyms.listed("values"):
                        collector.add_value(name, spelling)
                        collector.add_synonym(str(name), spelling, key)
            for expression in entity.child("regex").objects("expressions"):
                collector.add_pattern(name, expression.get("regexPattern"))
            if entity.get("prebuilts"):
                collector.note("the entities' prebuilt components")


def is_clu_utterance(row: object) -> bool:
    """Knows an item of CLU's utterance file, whose `dataset` is a split."""
    return isinstance(row, Object) and row.get("dataset") in ("Train", "Test") and "text" in row


def add_clu_utterances(rows: list[Any], origin: str, collector: Collector) -> None:
    for row in objects_in(origin, rows, "the utterances"):
        with collector.row(row.origin):
            _add(row, row.objects("entities"), collector)


def _add(row: Object, spans: list[Any], collector: Collector) -> None:
    fields = {"utterance": row.get("text"), "intent": row.get("intent"), "spans": spans}
    add_record(fields | {"split": row.get("dataset")}, collector, marks_slots=False)


def is_watson(skill: Object) -> bool:
    inner = skill["workspace"] if isinstance(skill.get("workspace"), Object) else skill
    intents = inner["intents"] if isinstance(inner.get("intents"), list) else []
    lists = (i.get("examples") for i in intents if isinstance(i, Object) and "intent" in i)
    return any(isinstance(rows, list) and Object in map(type, rows) for rows in lists)


def read_watson(skill: Object, collector: Collector) -> None:
    """Reads a dialog skill, or an action skill, whose intents go by their actions' titles."""
    workspace = skill.child("workspace") or skill
    collector.set_language(skill.get("language"))
    actions = workspace.objects("actions")
    titles = {
        str(action.child("condition").get("intent")): action.get("title") for action in actions
    }
    entities = {str(entity.get("entity")) for entity in workspace.objects("entities")}
    for intent in workspace.objects("intents"):
        name = titles.get(str(intent.get("intent"))) or intent.get("intent")
        collector.declare(name, intent.origin)
        for example in intent.objects("examples"):
            _add_mentions(example, name, entities, collector)
    for example in workspace.objects("counterexamples"):
        _add_mentions(example, "out_of_scope", entities, collector)
    for entity in workspace.objects("entities"):
        for entry in entity.objects("values"):
            with collector.row(entry.origin):
                name = entity.get("entity")
                for pattern in entry.listed("patterns"):
                    collector.add_pattern(name, pattern)
                if not entry.get("patterns"):
                    collector.add_value(name, entry.get("value"), entry.listed("synonyms"))
    if actions or workspace.get("dialog_nodes"):
        collector.note("the dialog and its responses", origin=workspace.origin)


def _add_mentions(example: Object, intent: Any, entities: set[str], collector: Collector) -> None:
    with collector.row(example.origin):
        text = text_of(example.get("text"), "utterance")
        if referred := entities.intersection(_REFERENCE.findall(text)):
            raise InputError(f"@{min(referred)} stands for any value of that entity; write one")
        spans = [[*m.listed("location"), m.get("entity")] for m in example.objects("mentions")]
        collector.note_keys(example, ("text", "mentions", "created", "updated"))
        fields = {"utterance": text, "intent": intent, "spans": spans}
        add_record(fields, collector, marks_slots=False)

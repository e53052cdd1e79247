"""Reads JSON: examples in lines or lists, intents with their examples, and tools' exports."""

import re
from collections.abc import Callable
from itertools import islice, zip_longest
from typing import Any

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import Collector, NotDataError
from loras_keras.parsing.data.columns import find_roles, has_utterance, normalised
from loras_keras.parsing.data.documents import (
    Object,
    is_json,
    json_lines,
    objects_in,
    origin_of,
    parse_json,
)
from loras_keras.parsing.data.readers import exports, rasa, snips
from loras_keras.parsing.data.readers.reader import DataFile, Reader
from loras_keras.parsing.data.records import add_objects, add_record, check_holds_examples
from loras_keras.parsing.data.splits import splits_of_names

LINES_SUFFIXES = (".jsonl", ".ndjson")
_SUFFIXES = (".json", *LINES_SUFFIXES)
_LINE = re.compile(r"\S.*")
_SIGN_OF_DATA = re.compile(r'"(?:rasa_nlu_data|intents?|tree|entity|utterances?|text)"\s*:', re.I)

# The readers of other tools' exports, each under a key that only its exports have.
_EXPORTS: dict[str, Callable[[Object, Collector], None]] = {
    rasa.JSON_KEY: rasa.read_rasa_json,
    "luis_schema_version": exports.read_luis,
    "projectFileVersion": exports.read_clu,
}
_SIGNS = ("tag", "intent", "responses")
_NAMES = ("tag", "intent", "intentname", "name", "label")
_LISTS = ("patterns", "examples", "utterances", "trainingphrases", "phrases", "questions", "text")


def recognises_json(file: DataFile) -> bool:
    return file.suffix in _SUFFIXES or is_json(file.text)


def read_json(file: DataFile, collector: Collector) -> None:
    path, text = file.path, file.text
    lines = [match[0].strip() for match in islice(_LINE.finditer(text), 2)]
    if len(lines) > 1 and lines[0][0] != "[" and lines[0][-1] not in "[{,:":
        check_holds_examples(json_lines(path, text), collector)
        add_objects(json_lines(path, text), collector)
        return
    try:
        values = parse_json(path, text)
    except InputError as error:
        raise (error if _SIGN_OF_DATA.search(text) else NotDataError(error)) from None
    document = values[0] if len(values) == 1 else values
    if not isinstance(document, Object) or _is_example(document, collector):
        _read_list(document if isinstance(document, list) else [document], f"{path}:1", collector)
    elif document.keys() & {"interactionModel", "languageModel"}:
        raise NotDataError(
            f"{document.origin}: is an Alexa interaction model, which is not read, since its "
            "samples are templates; write them as a table, with slots as [value](name)"
        )
    elif key := next((key for key in _EXPORTS if key in document), None):
        _EXPORTS[key](document, collector)
    elif exports.is_watson(document):
        exports.read_watson(document, collector)
    elif intents := _intents_of(document):
        _add_intents(intents, document.origin, collector)
    elif snips.is_snips(document):
        snips.read_snips(document, collector)
    else:
        _read_lists(document, collector)


def _is_example(row: Object, collector: Collector) -> bool:
    texts = [key for key, value in row.items() if isinstance(value, str)]
    return has_utterance(find_roles(texts, collector.columns))


def _read_list(items: list[Any], origin: str, collector: Collector) -> None:
    if any(map(exports.is_clu_utterance, items)):
        exports.add_clu_utterances(items, origin, collector)
    elif any(_is_intent(item) and not _is_example(item, collector) for item in items):
        _add_intents(items, origin, collector)
    else:
        rows = [(origin_of(item, origin), item) for item in items]
        check_holds_examples(rows, collector)
        add_objects(rows, collector)


def _read_lists(document: Object, collector: Collector) -> None:
    """Reads `{"examples": [...]}`, or `{"train": [...], "test": [...]}`."""

    def holds_text(row: object) -> bool:
        return isinstance(row, Object) and (
            has_utterance(find_roles([*row], collector.columns)) or _is_intent(row)
        )

    keys = [
        k for k, rows in document.items() if isinstance(rows, list) and any(map(holds_text, rows))
    ]
    if not keys:
        _read_list([document], document.origin, collector)
        return
    collector.note_keys(document, keys, document.origin)
    of_file = collector.split
    for key, split in splits_of_names(keys).items():
        collector.split = split or of_file
        try:
            _read_list(document[key], document.origin, collector)
        except NotDataError as error:
            raise (InputError(error) if len(keys) > 1 else error) from None


def _is_intent(item: Any, is_listed: bool = False) -> bool:
    """Knows `{"tag": ..., "patterns": ["hi"]}`. One that `is_listed` as an intent needs no tag."""
    if not isinstance(item, Object) or not (is_listed or _key(item, _SIGNS)):
        return False
    texts = item.get(_key(item, _LISTS if is_listed else _LISTS[:-1]))  # `text` may hold tokens
    return isinstance(texts, list) and any(isinstance(text, str) for text in texts)


def _intents_of(document: Object) -> Any:
    intents = document.get(key := _key(document, ("intents",)), document)
    items = [*intents.values()] if isinstance(intents, Object) else intents
    return isinstance(items, list) and any(_is_intent(i, bool(key)) for i in items) and intents


def _add_intents(intents: Any, origin: str, collector: Collector) -> None:
    """Reads a list of intents, or an object that has each under its name."""
    names = [*intents] if isinstance(intents, Object) else []
    items = objects_in(origin, [*intents.values()] if names else intents, "the intents")
    for name, intent in zip_longest(names, items):
        name_key, key = _key(intent, _NAMES), _key(intent, _LISTS)
        name = name or intent.get(name_key)
        collector.declare(name, intent.origin)
        for text in filter(None, intent.listed(key)):
            with collector.row(intent.origin):
                add_record({"utterance": text, "intent": name}, collector)
        collector.note_keys(intent, (key, name_key), intent.origin)


def _key(item: Object, names: tuple[str, ...]) -> str:
    keys = {normalised(key): key for key in item}
    return next((keys[name] for name in names if name in keys), "")


READER = Reader(read_json, _SUFFIXES, recognises_json)

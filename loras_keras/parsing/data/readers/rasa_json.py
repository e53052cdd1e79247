"""Reads the JSON documents of Rasa 1."""

from pathlib import Path

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import Collector, NotDataError
from loras_keras.parsing.data.fields import label_of
from loras_keras.parsing.data.json_text import Object, line_of, objects_in
from loras_keras.parsing.data.readers.json_rows import add_objects
from loras_keras.parsing.data.readers.rasa_items import SECTIONS, add_lookup_file, note_intent

JSON_KEY = "rasa_nlu_data"
# For each list: its section, and the keys of an entry's name and of its items.
_LISTS = {
    "entity_synonyms": ("synonym", "value", "synonyms"),
    "lookup_tables": ("lookup", "name", "elements"),
    "regex_features": ("regex", "name", "pattern"),
}


def read_rasa_json(path: Path, document: Object, collector: Collector) -> None:
    data = document[JSON_KEY]
    rows = data.get("common_examples", []) if isinstance(data, Object) else None
    if not isinstance(rows, list):
        raise InputError(f'{path}:{document.line}: "{JSON_KEY}" needs a list "common_examples"')
    first = len(collector.examples)
    try:
        add_objects(path, ((line_of(row, data.line), row) for row in rows), collector)
    except NotDataError as error:
        raise InputError(error) from None
    for intent in dict.fromkeys(row.tree.name for row in collector.examples[first:]):
        note_intent(intent, collector)
    for key, value in data.items():
        if value and key in _LISTS:
            for entry in objects_in(path, value, f'"{key}"'):
                with collector.row(f"{path}:{entry.line}"):
                    _add_entry(path, entry, *_LISTS[key], collector)
        elif value and key != "common_examples":
            line = line_of(value[0] if isinstance(value, list) else value, data.line)
            collector.note(section_name(key), origin=f"{path}:{line}")


def _add_entry(
    path: Path, entry: Object, section: str, name_key: str, key: str, collector: Collector
) -> None:
    name, items = label_of(entry.get(name_key), name_key), entry.get(key) or []
    if section == "lookup" and isinstance(items, str):
        add_lookup_file(name, items, path, collector)
    else:
        for item in items if isinstance(items, list) else [items]:
            SECTIONS[section](name, item, collector)


def section_name(key: str) -> str:
    """Returns what a note calls a section of Rasa's data that is not used."""
    return key if key in ("responses", "stories", "rules", "metadata") else f"the key {key!r}"

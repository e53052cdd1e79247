"""Reads the JSON documents of Rasa 1."""

from pathlib import Path

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import Collector, NotDataError
from loras_keras.parsing.data.json_text import Object, line_of
from loras_keras.parsing.data.readers.json_rows import add_objects

JSON_KEY = "rasa_nlu_data"
_UNUSED = {
    **dict.fromkeys(["synonym", "entity_synonyms"], "synonyms"),
    **dict.fromkeys(["lookup", "lookup_tables"], "lookup tables"),
    **dict.fromkeys(["regex", "regex_features"], "regexes"),
    **{key: key for key in ("responses", "stories", "rules", "metadata")},
}


def read_rasa_json(path: Path, document: Object, collector: Collector) -> None:
    data = document[JSON_KEY]
    rows = data.get("common_examples", []) if isinstance(data, Object) else None
    if not isinstance(rows, list):
        raise InputError(f'{path}:{document.line}: "{JSON_KEY}" needs a list "common_examples"')
    for key, value in data.items():
        if value and key != "common_examples":
            line = line_of(value[0] if isinstance(value, list) else value, data.line)
            collector.note(section_name(key), origin=f"{path}:{line}")
    try:
        add_objects(path, ((line_of(row, data.line), row) for row in rows), collector)
    except NotDataError as error:
        raise InputError(error) from None


def section_name(key: str) -> str:
    """Returns what a note calls a section of Rasa's data that is not used."""
    return _UNUSED.get(key, f"the key {key!r}")

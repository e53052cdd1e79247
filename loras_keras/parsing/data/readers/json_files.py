"""Tells JSON lines from a JSON document, and a document's format from its shape."""

import re
from itertools import islice
from pathlib import Path
from typing import Any

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import Collector, NotDataError
from loras_keras.parsing.data.columns import find_roles, has_utterance
from loras_keras.parsing.data.json_text import Object, line_of, parse_json
from loras_keras.parsing.data.readers import luis, rasa_json, snips
from loras_keras.parsing.data.readers.json_rows import add_objects, read_json_lines
from loras_keras.parsing.data.readers.reader import DataFile, Reader
from loras_keras.parsing.data.splits import split_in_name

LINES_SUFFIXES = (".jsonl", ".ndjson")
_SUFFIXES = (".json", *LINES_SUFFIXES)
_START = re.compile(r'\s*+(?:\[\s*+)?(?:\{\s*+(?:"[^"\n]*+"\s*+:|\})|\]\s*+$)')
_LINE = re.compile(r"\S.*")
_SIGN_OF_DATA = re.compile(r'"(?:rasa_nlu_data|intents?|tree|entity|utterances?|text)"\s*:', re.I)


def is_json(text: str) -> bool:
    return _START.match(text) is not None


def recognises_json(file: DataFile) -> bool:
    return is_json(file.text) or (file.suffix in _SUFFIXES and file.text.lstrip().startswith("["))


def resembles_json(file: DataFile, collector: Collector) -> bool:
    return file.suffix in _SUFFIXES


def read_json(file: DataFile, collector: Collector) -> None:
    path, text = file.path, file.text
    lines = [match[0].strip() for match in islice(_LINE.finditer(text), 2)]
    if len(lines) > 1 and lines[0][0] != "[" and lines[0][-1] not in "[{,:":
        read_json_lines(path, text, collector)
        return
    try:
        values = parse_json(path, text)
    except InputError as error:
        raise (error if _SIGN_OF_DATA.search(text) else NotDataError(error)) from None
    document = values[0] if len(values) == 1 else values
    if isinstance(document, list):
        _read_list(path, document, 1, collector)
    elif not isinstance(document, Object) or _is_example(document, collector):
        _read_list(path, [document], 1, collector)
    elif rasa_json.JSON_KEY in document:
        rasa_json.read_rasa_json(path, document, collector)
    elif luis.JSON_KEY in document:
        luis.read_luis(path, document, collector)
    elif snips.is_snips(document):
        snips.read_snips(path, document, collector)
    else:
        _read_lists(path, document, collector)


def _is_example(row: Object, collector: Collector) -> bool:
    texts = [key for key, value in row.items() if isinstance(value, str)]
    return has_utterance(find_roles(texts, collector.columns))


def _read_list(path: Path, rows: list[Any], line: int, collector: Collector) -> None:
    add_objects(path, ((line_of(row, line), row) for row in rows), collector)


def _read_lists(path: Path, document: Object, collector: Collector) -> None:
    """Reads `{"examples": [...]}`, or `{"train": [...], "test": [...]}`."""
    lists = {
        key: rows
        for key, rows in document.items()
        if isinstance(rows, list)
        and any(
            isinstance(row, Object) and has_utterance(find_roles([*row], collector.columns))
            for row in rows
        )
    }
    if not lists:
        _read_list(path, [document], 1, collector)
        return
    split = collector.split
    for key in document:
        if key in lists:
            collector.split = split_in_name(key) or split
            try:
                _read_list(path, lists[key], document.line, collector)
            except NotDataError as error:
                raise (InputError(error) if len(lists) > 1 else error) from None
        else:
            collector.note(f"the key {key!r}", origin=f"{path}:{document.line}")


READER = Reader(
    read_json, _SUFFIXES, recognises_json, resembles_json, table_suffixes=LINES_SUFFIXES
)

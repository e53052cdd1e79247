"""Reads JSON objects that are one example each: our own, MASSIVE's, and any with offsets."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import Collector, NotDataError, capped
from loras_keras.parsing.data.columns import (
    Roles,
    check_one_text,
    find_roles,
    has_utterance,
    is_complete,
    normalised,
)
from loras_keras.parsing.data.fields import lowered, text_of
from loras_keras.parsing.data.jsonl import VERSION
from loras_keras.parsing.data.records import add_record
from loras_keras.parsing.data.text_files import split_lines


def read_json_lines(path: Path, text: str, collector: Collector) -> None:
    def values() -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(split_lines(path, text), 1):
            try:
                if line.strip():
                    yield number, json.loads(line)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "too large or too deeply nested")
                collector.reject(
                    f"{path}:{number}", f"expected one JSON object on each line ({cause})"
                )

    add_objects(path, values(), collector)


def add_objects(path: Path, rows: Iterable[tuple[int, Any]], collector: Collector) -> None:
    """Reads numbered objects. If none has the keys of an example, only the first is reported."""
    layouts: dict[tuple[str, ...], Roles] = {}
    num_problems, is_data = len(collector.problems), False
    for number, row in rows:
        with collector.row(f"{path}:{number}"):
            if isinstance(row, str) and not collector.labelled:
                row = {"utterance": row}
            if not isinstance(row, dict):
                raise InputError(f"expected one JSON object for each example, got {row!r:.40}")
            keys = tuple(key for key, value in row.items() if value is not None)
            if keys not in layouts:
                collector.columns_seen.update(map(normalised, row))
                texts = [key for key in keys if isinstance(row[key], str)]
                roles = _layout(keys, collector)
                is_data = is_data or is_complete(roles, collector.labelled)
                check_one_text(texts, find_roles(texts, collector.columns), collector.columns)
                layouts[keys] = roles
            fields = {role: row[keys[index]] for role, index in layouts[keys].items()}
            _check(row, fields, collector)
            add_record(fields, collector)
    if not is_data and (first := collector.take_back(num_problems)):
        raise NotDataError(first)


def _layout(keys: tuple[str, ...], collector: Collector) -> Roles:
    roles = find_roles(keys, collector.columns, in_json=True)
    for index, key in enumerate(keys if is_complete(roles, collector.labelled) else ()):
        if index not in roles.values() and not ("tree" in roles and normalised(key) == "version"):
            collector.note(f"the key {key!r}")
    return roles


def _check(row: dict[str, Any], fields: dict[str, Any], collector: Collector) -> None:
    if "intent" not in fields and (version := lowered(row).get("version", VERSION)) != VERSION:
        raise InputError(
            f"the row has format version {version!r:.40}, and this loras_keras reads "
            f"version {VERSION}; upgrade it"
        )
    if is_complete(fields, collector.labelled):
        return
    if has_utterance(fields):
        if "utterance" in fields:  # a bad utterance is reported before a missing label
            text_of(fields["utterance"], "utterance")
        missing = 'the key "tree" is missing or null, and so is "intent"'
    else:
        missing = 'the key "utterance" (or "text") is missing or null'
    keys = ", ".join(capped([f"{key[:30]!r}" for key in row], 6)) or "no keys"
    raise InputError(f"{missing}; the row has {keys}. --column ROLE=NAME names another key")

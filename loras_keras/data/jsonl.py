"""Reads and writes our own format: one JSON object a line."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from loras_keras.data.alignment import Span, align
from loras_keras.data.example import Example
from loras_keras.data.splits import split_named
from loras_keras.data.text_files import located, read_lines
from loras_keras.data.tree import parse_tree
from loras_keras.errors import InputError

VERSION = 1  # what a row without a "version" key has


def to_json(example: Example) -> str:
    row = {
        "utterance": example.utterance,
        "tree": str(example.tree),
        "spans": [[slot.start, slot.end] for slot in example.tree.slots],
        "split": example.split,
    }
    return json.dumps(row, ensure_ascii=False)


def fingerprint(examples: Iterable[Example]) -> str:
    """Identifies a set of rows, whatever file format they came in."""
    return hashlib.sha256("\n".join(map(to_json, examples)).encode()).hexdigest()


def read_jsonl(path: Path, encoding: str | None) -> Iterator[Example]:
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not line.strip():
            continue
        with located(path, number) as origin:
            row = _row(line)
            utterance = _text(row, "utterance")
            tree = align(parse_tree(_text(row, "tree")), utterance, _spans(row))
            split = split_named(row.get("split"))
        yield Example(utterance, tree, split, origin)


def _row(line: str) -> dict[str, Any]:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "too large or too deeply nested")
        raise InputError(f"expected one JSON object on each line ({cause})") from None
    if not isinstance(row, dict):
        raise InputError(f"expected one JSON object on each line, got a {type(row).__name__}")
    row = {key.strip().lower(): value for key, value in row.items()}
    if row.get("version", VERSION) != VERSION:
        raise InputError(
            f"the row has format version {row['version']!r}, and this loras_keras reads "
            f"version {VERSION}; upgrade it"
        )
    return row


def _text(row: dict[str, Any], key: str) -> str:
    if key not in row:
        raise InputError(f'the key "{key}" is missing')
    value = row[key]
    if not isinstance(value, str) or not value.strip():
        raise InputError(f'"{key}" must be text and not blank, got {value!r:.40}')
    try:
        value.encode()
    except UnicodeEncodeError:
        raise InputError(f'"{key}" holds half of a surrogate pair, which is no character') from None
    return value


def _spans(row: dict[str, Any]) -> list[Span] | None:
    spans = row.get("spans")
    if spans is None:
        return None
    if not isinstance(spans, list) or not all(
        isinstance(span, list) and [type(offset) for offset in span] == [int, int] for span in spans
    ):
        raise InputError(f'"spans" must be a list of [start, end] integers, got {spans!r:.40}')
    return [(start, end) for start, end in spans]

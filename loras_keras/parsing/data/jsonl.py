"""Writes our own format: one JSON object a line."""

import hashlib
import json
from collections.abc import Iterable

from loras_keras.parsing.data.example import Example

VERSION = 1  # what a row without a "version" key has


def to_json(example: Example) -> str:
    """Returns the line that `loras convert` writes for an example."""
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

"""Keeps the messages that the parser was unsure of, as rows that only lack their label."""

import json
import logging
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from loras_keras.errors import InputError
from loras_keras.parsing.data.holdout import digest
from loras_keras.parsing.data.markup import marked_up
from loras_keras.parsing.data.out_of_scope import means_out_of_scope
from loras_keras.parsing.data.trees.tree import Tree
from loras_keras.parsing.parse import Parse

logger = logging.getLogger(__name__)

SURE, _CLEARLY_UNRELATED = 0.5, 0.8
MAX_BYTES = 20 * 2**20


class UnsureFile:
    """A file of JSON lines. It is opened for each write, so a team can move it away at any time."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() != ".jsonl":
            raise InputError(f"{path}: name a .jsonl file for the unsure messages")
        self._path, self._lock, self._has_failed = path, threading.Lock(), False
        self._saved: set[str] = set()
        with self._opened() as file:
            file.seek(0)
            if (first := file.readline()) and b'"guess"' not in first:
                raise InputError(f"{path} holds other rows than unsure messages; name another file")

    def add(self, batch: Sequence[tuple[Parse, Tree]]) -> None:
        """A file that cannot be written costs no caller an answer."""
        if not (unsure := [(parse, tree) for parse, tree in batch if _is_unsure(parse)]):
            return
        try:
            with self._lock:
                self._append(unsure)
            self._has_failed = False
        except OSError as error:
            if not self._has_failed:
                logger.warning(f"Unsure messages are not saved in {self._path} for now: {error}")
            self._has_failed = True

    def _append(self, unsure: Sequence[tuple[Parse, Tree]]) -> None:
        with self._opened() as file:
            if (size := file.tell()) >= MAX_BYTES:
                raise OSError(f"it has reached {MAX_BYTES // 2**20} MiB; move it away")
            if not size:
                self._saved.clear()
            new = {digest(p.utterance): _line(p, tree) for p, tree in unsure}
            lines = b"".join(line for key, line in new.items() if key not in self._saved)
            file.seek(max(size - 1, 0))
            file.write(lines if file.read() in (b"", b"\n") else b"\n" + lines)
        self._saved.update(new)

    def _opened(self) -> BinaryIO:
        """Only the server's own user can read a new file."""
        return open(self._path, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600))


def _is_unsure(parse: Parse) -> bool:
    if means_out_of_scope(parse.intent):
        return parse.intents[0][1] < _CLEARLY_UNRELATED
    return parse.fallback or parse.confidence < SURE


def _line(parse: Parse, tree: Tree) -> bytes:
    """The label is blank, so that no model is trained on a guess that nobody has read."""
    marked = marked_up(parse.utterance, tree) if parse.intents else None
    if marked:
        row = {"utterance": marked, "intent": "", "guess": parse.intent}
    else:
        row = {"utterance": parse.utterance, "tree": "", "guess": parse.tree}
    line = json.dumps({**row, "confidence": round(parse.confidence, 3)}, ensure_ascii=False)
    return line.encode() + b"\n"

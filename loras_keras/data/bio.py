"""Reads the SNIPS and ATIS layout: `seq.in`, `seq.out` and `label`, line by line."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from loras_keras.data.example import Example
from loras_keras.data.text_files import located, read_lines
from loras_keras.data.tree import INTENT, SLOT, Tree, Words, enclosing
from loras_keras.errors import InputError

FILES = ("seq.in", "seq.out", "label")


def read_bio(folder: Path, encoding: str | None) -> Iterator[Example]:
    paths = [folder / name for name in FILES]
    rows = zip_longest(*(read_lines(path, encoding) for path in paths), fillvalue="")
    for number, row in enumerate(rows, 1):
        blank = [path for path, line in zip(paths, row, strict=True) if not line.strip()]
        if len(blank) == len(paths):
            continue
        if blank:
            raise InputError(
                f"{blank[0]}:{number}: the line is blank or missing, but not in all of "
                f"{', '.join(FILES)}; the three files must agree line by line"
            )
        utterance, tags, intent = (line.strip() for line in row)
        with located(paths[1], number):
            slots = _slots(utterance, tags.split())
        yield Example(utterance, enclosing(INTENT + intent, slots, 0), None, f"{paths[0]}:{number}")


def _slots(utterance: str, tags: list[str]) -> list[Tree | Words]:
    words = list(re.finditer(r"\S+", utterance))
    if len(words) != len(tags):
        raise InputError(f"{len(tags)} tags for the {len(words)} words of {FILES[0]}")
    spans: list[tuple[str, int, int]] = []
    inside = None
    for word, tag in zip(words, tags, strict=True):
        kind, name = tag[:2].upper(), tag[2:]
        if kind == "O":
            inside = None
        elif kind not in ("B-", "I-") or not name:
            raise InputError(f"expected the tag O, B-name or I-name, got {tag!r}")
        elif kind == "B-":
            inside = name
            spans.append((name, *word.span()))
        elif name == inside:
            spans[-1] = (name, spans[-1][1], word.end())
        else:
            raise InputError(f"{tag} at {word[0]!r} continues no slot; begin it with B-{name}")
    return [
        Tree(SLOT + name, (Words(" ".join(utterance[start:end].split()), start, end),), start, end)
        for name, start, end in spans
    ]

"""Reads SEMPRE's `(example (utterance "...") (targetFormula ...))`, as Overnight came."""

import re

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import Collector
from loras_keras.parsing.data.fields import text_of
from loras_keras.parsing.data.readers.reader import DataFile, Reader
from loras_keras.parsing.data.trees.logical_form import atoms_of, parse_form

_EXAMPLE = re.compile(r"\s*\(\s*example\b")


def resembles_sempre(file: DataFile, collector: Collector) -> bool:
    return any(map(_EXAMPLE.match, file.head))


def read_sempre(file: DataFile, collector: Collector) -> None:
    blocks: dict[int, list[str]] = {}
    block: list[str] = []
    for number, line in enumerate(file.lines, 1):
        if line.strip() and not line.lstrip().startswith("#"):
            if _EXAMPLE.match(line) or not blocks:
                block = blocks[number] = []
            block.append(line)
    for number, block in blocks.items():
        with collector.row(f"{file.path}:{number}"):
            fields = _fields(atoms_of(parse_form(" ".join(block)).label))
            for name in ("utterance", "targetFormula"):
                if name not in fields:
                    raise InputError(f"the example has no ({name} ...)")
            quoted, form = fields.pop("utterance"), fields.pop("targetFormula")
            for name in fields:
                collector.note(f"the field {name!r}")
            utterance = re.sub(r'\\(["\\])|"', lambda match: match[1] or "", quoted)
            collector.add(text_of(utterance, "utterance"), parse_form(form))


def _fields(atoms: list[str]) -> dict[str, str]:
    """Returns the text of each list in the example, under its first atom."""
    fields, depth, start = {}, 0, 0
    for index, atom in enumerate(atoms):
        depth += (atom == "(") - (atom == ")")
        if atom == "(" and depth == 2:
            start = index
        elif atom == ")" and depth == 1:
            fields[atoms[start + 1]] = " ".join(atoms[start + 2 : index])
    return fields


READER = Reader(read_sempre, (".examples",), resembles=resembles_sempre)

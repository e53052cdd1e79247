"""Reads the layouts in which two research data sets came: MTOP's, and SEMPRE's for Overnight."""

import re
from contextlib import suppress

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import NOT_READ, Collector, text_of
from loras_keras.parsing.data.readers.reader import DataFile, Reader
from loras_keras.parsing.data.readers.tables import split_rows
from loras_keras.parsing.data.trees.alignment import Span, align
from loras_keras.parsing.data.trees.logical_form import atoms_of, parse_form
from loras_keras.parsing.data.trees.spans import SlotSpan, listed_offsets, trimmed
from loras_keras.parsing.data.trees.tree import INTENT, Tree, leaves, parse_tree, squeeze

_ROW = re.compile(r'[^\t]*+\t"?IN:(?:[^\t]*+\t){5}"?\[IN:')
_TREE = 6
_EXAMPLE = re.compile(r"\s*\(\s*example\b")


def recognises_mtop(file: DataFile) -> bool:
    return any(map(_ROW.match, file.head))


def read_mtop(file: DataFile, collector: Collector) -> None:
    """A row has id, intent, slot offsets, utterance, domain, locale, tree and tokens."""
    under_title = next((index for index, line in enumerate(file.lines) if INTENT in line), 0)
    if "".join(file.lines[:under_title]).strip():
        collector.note("the lines above the first row", NOT_READ, f"{file.path}:1")
    for number, cells, fault in split_rows(file.lines, under_title, "\t"):
        with collector.row(f"{file.path}:{number}"):
            if fault:
                raise InputError(fault)
            if len(cells) <= _TREE or "".join(cells[8:]).strip():
                raise InputError(f"expected the 8 columns of MTOP with tabs, found {len(cells)}")
            utterance, tree = text_of(cells[3], "utterance"), parse_tree(cells[_TREE])
            if tree.label != cells[1].strip():
                raise InputError(f"the intent is {cells[1]!r:.40}, but the tree has {tree.label}")
            collector.add(utterance, _placed(tree, utterance, listed_offsets(cells[2])))


def _placed(tree: Tree, utterance: str, slots: list[SlotSpan]) -> Tree:
    """Offsets decide only for words that occur twice. They count characters or UTF-8 bytes."""
    if all(squeeze(utterance).count(squeeze(leaf.text)) == 1 for leaf in leaves(tree)):
        return align(tree, utterance)
    with suppress(InputError):
        return align(tree, utterance, _spans(tree, utterance, slots))
    data = utterance.encode()
    at = {n: len(data[:n].decode(errors="ignore")) for slot in slots for n in slot[:2]}
    slots = [SlotSpan(at[start], at[end], name) for start, end, name, _ in slots]
    return align(tree, utterance, _spans(tree, utterance, slots))


def _spans(tree: Tree, utterance: str, slots: list[SlotSpan]) -> list[Span | None]:
    """Only the outer slots have offsets. Those nested in one are looked for inside it."""
    outer = [child for child in tree.children if isinstance(child, Tree)]
    if sorted(slot.name for slot in slots) != sorted(node.name for node in outer):
        raise InputError(
            f"the offsets are of the slots {[slot.name for slot in slots]}, but the tree has "
            f"{[node.name for node in outer]}"
        )
    unplaced = sorted(trimmed(utterance, slot) for slot in slots)
    spans: list[Span | None] = []
    for node in outer:
        slot = next(slot for slot in unplaced if slot.name == node.name)
        unplaced.remove(slot)
        spans += [(slot.start, slot.end), *[None] * (len(node.slots) - 1)]
    return spans


def recognises_sempre(file: DataFile) -> bool:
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
            for name in (used := ("utterance", "targetFormula")):
                if name not in fields:
                    raise InputError(f"the example has no ({name} ...)")
            quoted, form = (fields[name] for name in used)
            collector.note_keys(fields, used)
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


MTOP_READER = Reader(read_mtop, (".txt", ".tsv"), recognises_mtop)
SEMPRE_READER = Reader(read_sempre, (".examples",), recognises_sempre)

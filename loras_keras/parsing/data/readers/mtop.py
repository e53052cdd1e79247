"""Reads MTOP: id, intent, slot offsets, utterance, domain, locale, tree and tokens, with tabs."""

import re
from contextlib import suppress

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import Collector
from loras_keras.parsing.data.fields import text_of
from loras_keras.parsing.data.readers.delimited import tab_cells
from loras_keras.parsing.data.readers.reader import DataFile, Reader
from loras_keras.parsing.data.trees.alignment import Span, align
from loras_keras.parsing.data.trees.spans import SlotSpan, listed_offsets, trimmed
from loras_keras.parsing.data.trees.tree import INTENT, Tree, leaves, parse_tree, squeeze

_ROW = re.compile(r'[^\t]*+\t"?IN:(?:[^\t]*+\t){5}"?\[IN:')
_TREE = 6


def resembles_mtop(file: DataFile, collector: Collector) -> bool:
    return any(map(_ROW.match, file.head))


def read_mtop(file: DataFile, collector: Collector) -> None:
    lines = file.lines
    under_title = next((index for index, line in enumerate(lines) if INTENT in line), 0)
    for number, line in enumerate(lines[under_title:], under_title + 1):
        if not line.strip():
            continue
        with collector.row(f"{file.path}:{number}"):
            cells = tab_cells(line.rstrip(), _TREE)
            if not _TREE < len(cells) <= 8:
                raise InputError(f"expected the 8 columns of MTOP with tabs, found {len(cells)}")
            utterance, tree = text_of(cells[3], "utterance"), parse_tree(cells[_TREE])
            if tree.label != cells[1].strip():
                raise InputError(f"the intent is {cells[1]!r:.40}, but the tree has {tree.label}")
            collector.add(utterance, _placed(tree, utterance, listed_offsets(cells[2]), collector))


def _placed(tree: Tree, utterance: str, slots: list[SlotSpan], collector: Collector) -> Tree:
    """Offsets count characters, or else UTF-8 bytes. If neither fits, the tree's words decide."""
    try:
        return align(tree, utterance, _spans(tree, utterance, slots))
    except InputError:
        data = utterance.encode()
        with suppress(InputError, UnicodeDecodeError):
            in_characters = [
                SlotSpan(len(data[:start].decode()), len(data[:end].decode()), name)
                for start, end, name in slots
            ]
            if all(slot.end <= len(data) for slot in slots):
                return align(tree, utterance, _spans(tree, utterance, in_characters))
        if any(squeeze(utterance).count(squeeze(leaf.text)) != 1 for leaf in leaves(tree)):
            raise
    collector.note("offsets that do not fit the tree, whose words have only one place")
    return align(tree, utterance)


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


READER = Reader(read_mtop, (".txt", ".tsv"), resembles=resembles_mtop)

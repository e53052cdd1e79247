"""Reads CoNLL and xSID: a word and its tag on each line, and a blank line after each utterance."""

import re
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import Collector, NotDataError
from loras_keras.parsing.data.readers.reader import DataFile, Reader
from loras_keras.parsing.data.splits import split_named
from loras_keras.parsing.data.trees.spans import flat_tree, respaced, tagged
from loras_keras.parsing.data.values import text_of

SUFFIXES = (".conll", ".iob", ".bio")
_COMMENT = re.compile(r"#\s*+([\w.-]++) *+[=:](?!\t)(.*)")
_ENDS_IN_TAG = re.compile(r"\S[ \t]++(?:O|[BIESLU]-\S++)\s*+$")


class _Block(NamedTuple):
    """The lines of one utterance. Each row is a line's number and its cells."""

    line: int
    comments: dict[str, str]
    rows: list[tuple[int, list[str]]]


def resembles_conll(file: DataFile, collector: Collector) -> bool:
    if file.suffix in SUFFIXES:
        return True
    rows = [line for line in file.head if len(line.split()) > 1 and not line.startswith("#")]
    return sum(_ENDS_IN_TAG.search(line) is not None for line in rows) > len(rows) / 2 or any(
        (match := _COMMENT.match(line)) and match[1].lower() == "intent" for line in file.head
    )


def read_conll(file: DataFile, collector: Collector) -> None:
    numbered = enumerate(file.lines, 1)
    groups = groupby(numbered, key=lambda row: bool(row[1].strip()))
    blocks = [_block(list(lines)) for is_filled, lines in groups if is_filled]
    blocks = [block for block in blocks if block.rows or "text" in block.comments]
    if collector.labelled and blocks and not any(map(_intent, blocks)):
        raise NotDataError(
            f"{file.path}:{blocks[0].line}: has words and tags but no intents; put a line "
            "`# intent = NAME` above each utterance"
        )
    for block in blocks:
        with collector.row(f"{file.path}:{block.line}"):
            _add(file.path, block, collector)


def _block(lines: list[tuple[int, str]]) -> _Block:
    block = _Block(lines[0][0], {}, [])
    for number, line in lines:
        line = line.strip()
        if match := _COMMENT.match(line):
            block.comments[match[1].lower()] = match[2].strip()
        elif not line.startswith(("#", "-DOCSTART-")) or (
            line[0] == "#" and _ENDS_IN_TAG.search(line)
        ):
            cells = line.split("\t" if "\t" in line else None)
            block.rows.append((number, [cell.strip() for cell in cells]))
    return block


def _is_numbered(block: _Block) -> bool:
    return all(len(cells) > 2 and cells[0].isdigit() for _, cells in block.rows[:1])


def _has_intent_line(block: _Block) -> bool:
    """MixATIS and other sets put the intent alone on the last line."""
    return not block.comments.get("intent") and len(block.rows) > 1 and len(block.rows[-1][1]) == 1


def _intent(block: _Block) -> str:
    if _has_intent_line(block):
        return block.rows[-1][1][0]
    column = {cells[2] if len(cells) == 4 else "" for _, cells in block.rows}
    in_column = column.pop() if len(column) == 1 and _is_numbered(block) else ""
    return block.comments.get("intent") or in_column


def _add(path: Path, block: _Block, collector: Collector) -> None:
    rows = block.rows[:-1] if _has_intent_line(block) else block.rows
    if not rows:
        raise InputError("the utterance has no lines with a word and its tag")
    width, word_column = max(len(rows[0][1]), 2), int(_is_numbered(block))
    for index, (number, cells) in enumerate(rows):
        if len(cells) != width or not cells[word_column]:
            collector.origin = f"{path}:{number}"
            raise InputError(
                f"expected {width} columns, with a word and its tag, got {cells!r:.80}"
            )
        if word_column and index and cells[0] == rows[0][1][0]:
            collector.origin = f"{path}:{number}"
            raise InputError("the words are numbered anew; put a blank line between utterances")
    intent = _intent(block)
    if collector.labelled and not intent:
        raise InputError("the utterance has no intent; put a line `# intent = NAME` above it")
    words = [cells[word_column] for _, cells in rows]
    utterance = text_of(" ".join(words), "utterance")
    slots = tagged(words, [cells[-1] for _, cells in rows])
    if "slots" in block.comments:  # in xSID, those of an older annotation
        collector.note("`# slots` lines, since the tags decide")
    if text := block.comments.get("text"):
        if (moved := respaced(slots, utterance, text)) is None:
            collector.note("`# text` lines that differ from their words")
        else:
            utterance, slots = text, moved
    split = split_named(block.comments.get("split"))
    collector.add(utterance, flat_tree(utterance, intent, slots), split)


READER = Reader(read_conll, (*SUFFIXES, ".txt"), resembles=resembles_conll)

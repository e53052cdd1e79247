"""Reads tagged words: CoNLL and xSID with a word a line, and the three files of SNIPS and ATIS."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import Collector, NotDataError, label_of, text_of
from loras_keras.parsing.data.documents import split_lines
from loras_keras.parsing.data.readers.reader import DataFile, Reader
from loras_keras.parsing.data.splits import split_named, split_of_folder
from loras_keras.parsing.data.trees.spans import TagScheme, flat_tree, respaced, tagged, tagged_text
from loras_keras.parsing.data.trees.tree import squeeze

SUFFIXES = (".conll", ".iob", ".bio")
_BIO_FILES = ("seq.in", "seq.out", "label")
_COMMENT = re.compile(r"#\s*+([\w.-]++) *+[=:](?!\t)(.*)")
_ENDS_IN_TAG = re.compile(r"\S[ \t]++(?:O|[BIESLU]-\S++)\s*+$")


class _Block(NamedTuple):
    """The lines of one utterance. Each row is a line's number and its cells."""

    line: int
    comments: dict[str, str]
    rows: list[tuple[int, list[str]]]


class _Columns(NamedTuple):
    width: int
    word: int  # the index of the word, which is 1 where the lines are numbered


def recognises_conll(file: DataFile) -> bool:
    """A table may end its rows in tags too, but not its first line, which is a header."""
    if file.suffix in (*SUFFIXES, ".csv"):
        return file.suffix in SUFFIXES
    rows = [line for line in file.head if line.strip() and not line.startswith("#")]
    tagged_rows = [_ENDS_IN_TAG.search(line) is not None for line in rows]
    return (sum(tagged_rows) >= len(rows) / 2 > 0 and tagged_rows[0]) or any(
        (match := _COMMENT.match(line)) and match[1].lower() == "intent" for line in file.head
    )


def read_conll(file: DataFile, collector: Collector) -> None:
    numbered = enumerate(file.lines, 1)
    groups = groupby(numbered, key=lambda row: bool(row[1].strip()))
    blocks = [block for is_filled, lines in groups if is_filled for block in _blocks(lines)]
    blocks = [block for block in blocks if block.rows or "text" in block.comments]
    columns = _columns(blocks)
    tags = (cells[-1] for block in blocks for _, cells in block.rows)
    collector.tag_scheme = TagScheme(" ".join(tags))
    if collector.labelled and blocks and not any(_intent(block, columns) for block in blocks):
        raise NotDataError(
            f"{file.path}:{blocks[0].line}: has words and tags but no intents; put a line "
            "`# intent = NAME` above each utterance"
        )
    for block in blocks:
        with collector.row(f"{file.path}:{block.line}"):
            _add(file.path, block, columns, collector)


def _blocks(lines: Iterable[tuple[int, str]]) -> Iterator[_Block]:
    """Where a blank line is missing, an utterance ends as soon as its comments come again."""
    block, comments_lead = None, False
    for is_comment, group in groupby(lines, lambda line: _is_comment(line[1].strip())):
        run = [(number, line.strip()) for number, line in group]
        matches = (_COMMENT.match(line) for _, line in run if is_comment)
        comments = {match[1].lower(): match[2].strip() for match in matches if match}
        if block is None:
            block, comments_lead = _Block(run[0][0], {}, []), is_comment
        elif comments.keys() & block.comments.keys() or (
            not (comments_lead or is_comment) and "intent" in block.comments
        ):
            yield block
            block = _Block(run[0][0], {}, [])
        block.comments.update(comments)
        for number, line in () if is_comment else run:
            cells = line.split("\t" if "\t" in line else None)
            block.rows.append((number, [cell.strip() for cell in cells]))
    if block:
        yield block


def _is_comment(line: str) -> bool:
    is_hash_word = line[0] == "#" and _ENDS_IN_TAG.search(line) and not _COMMENT.match(line)
    return line.startswith(("#", "-DOCSTART-")) and not is_hash_word


def _columns(blocks: list[_Block]) -> _Columns:
    """Most lines decide for the whole file, so a first word `2` is not taken as a number."""
    rows = [cells for block in blocks for _, cells in block.rows if len(cells) > 1]
    width = mode(map(len, rows)) if rows else 2
    firsts = [block.rows[0][1][0] for block in blocks if block.rows]
    is_numbered = (
        width > 2
        and 2 * sum(cells[0].isdigit() for cells in rows) > len(rows)
        and 2 * sum(first.lstrip("0") in ("", "1") for first in firsts) >= len(firsts)
    )
    return _Columns(width, int(is_numbered))


def _has_intent_line(block: _Block) -> bool:
    """MixATIS and other sets put the intent alone on the last line."""
    return not block.comments.get("intent") and len(block.rows) > 1 and len(block.rows[-1][1]) == 1


def _intent(block: _Block, columns: _Columns) -> str:
    if _has_intent_line(block):
        return block.rows[-1][1][0]
    column = {cells[2] if len(cells) == 4 else "" for _, cells in block.rows}
    in_column = column.pop() if len(column) == 1 and columns.word else ""
    return block.comments.get("intent") or in_column


def _add(path: Path, block: _Block, columns: _Columns, collector: Collector) -> None:
    rows = block.rows[:-1] if _has_intent_line(block) else block.rows
    if not rows:
        raise InputError("the utterance has no lines with a word and its tag")
    for index, (number, cells) in enumerate(rows):
        if len(cells) != columns.width or (columns.word and not cells[0].isdigit()):
            collector.origin = f"{path}:{number}"
            held = "a number, a word" if columns.word else "a word"
            raise InputError(
                f"expected {columns.width} columns, with {held} and its tag, got {cells!r:.80}"
            )
        if columns.word and index and cells[0] == rows[0][1][0]:
            collector.origin = f"{path}:{number}"
            raise InputError("the words are numbered anew; put a blank line between utterances")
    intent = _intent(block, columns)
    if collector.labelled and not intent:
        raise InputError("the utterance has no intent; put a line `# intent = NAME` above it")
    words = [cells[columns.word] for _, cells in rows]  # xSID has blank ones, for spaces
    utterance = text_of(" ".join(words), "utterance")
    slots = tagged(words, [cells[-1] for _, cells in rows], collector.tag_scheme)
    if "slots" in block.comments:  # in xSID, those of an older annotation
        collector.note("`# slots` lines, since the tags decide")
    text = block.comments.get("text")
    if text and squeeze(text) != squeeze(utterance):
        collector.note("`# text` lines that differ from their words")
        text = None
    text = text or " ".join(filter(None, words))
    split = split_named(block.comments.get("split"))
    collector.add(text, flat_tree(text, intent, respaced(slots, utterance, text) or []), split)


def is_bio(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _BIO_FILES[:2])


def read_bio(file: DataFile, collector: Collector) -> None:
    folder = file.path
    if not folder.is_dir():  # any of the three files stands for its folder
        folder = folder.parent
        collector.split = split_of_folder(folder)
    paths = [folder / name for name in _BIO_FILES]
    texts = [DataFile(path, file.encoding).text.rstrip() for path in paths]
    files, scheme = [*map(split_lines, paths, texts)], TagScheme(texts[1])
    if len(lengths := sorted({*map(len, files)})) > 1:  # then no row is sure to have its own label
        shortest = paths[files.index(min(files, key=len))]
        raise InputError(f"{shortest}:{lengths[0] + 1}: is missing, but the other files go on")
    for number, (text, tags, intent) in enumerate(zip(*files, strict=True), 1):
        if (utterance := text.strip()) or (tags + intent).strip():
            with collector.row(f"{paths[1]}:{number}"):
                slots = tagged_text(utterance, tags.split(), scheme)
                collector.origin = f"{paths[0]}:{number}"
                tree = flat_tree(utterance, label_of(intent, "intent in `label`"), slots)
                collector.add(text_of(utterance, "utterance"), tree)


READER = Reader(read_conll, (*SUFFIXES, ".txt"), recognises_conll)
BIO_READER = Reader(
    read_bio,
    _BIO_FILES,
    recognises=lambda file: file.path.name in _BIO_FILES,
    opens_path=True,
    recognises_folder=is_bio,
)

"""Reads CSV and TSV files."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from loras_keras.parsing.data.collector import Collector, NotDataError
from loras_keras.parsing.data.table import (
    HEADER_ROWS,
    Header,
    add_rows,
    find_header,
    missing_header,
)
from loras_keras.parsing.data.text_files import split_lines
from loras_keras.parsing.data.trees.tree import INTENT

_SEPARATORS = "\t,;|"
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_OPENS = re.compile(r'"(?:[^"]|"")*+')
_INSIDE = re.compile(r'(?:[^"\t]|"")*+')
_TREE = re.compile(rf'(?:^|[{_SEPARATORS}])[\s"]*+\[{INTENT}', re.IGNORECASE)
_FORM = re.compile(r'\t[\s"]*+\(\s*+call\s')  # as all of Overnight's begin
_ANY_FORM = re.compile(r'\t[\s"]*+\(')

Rows = Iterator[tuple[int, list[str]]]


def read_forms(path: Path, text: str, out: Collector) -> None:
    """Where logical forms are expected, any bracket after a tab begins one."""
    is_plain = header_of(split_lines(path, text), out) is None
    read_delimited(path, text, out, _ANY_FORM if is_plain else _FORM)


def read_delimited(path: Path, text: str, out: Collector, form: re.Pattern[str] = _FORM) -> None:
    lines = split_lines(path, text)
    header = header_of(lines, out, form)
    if header is None:
        filled = [(n, line) for n, line in enumerate(lines[:HEADER_ROWS], 1) if line.strip()]
        rows = [max((_split(line, s) for s in _SEPARATORS), key=len) for _, line in filled[:5]]
        raise NotDataError(
            f"{path}:{filled[0][0] if filled else 1}: {missing_header(rows or [[]], out)}"
        )
    if len(header.names) == 1:  # nothing to separate, so a comma is text
        body = enumerate(lines[header.row :], header.row + 1)
        add_rows(str(path), header, ((n, [unquoted(line)]) for n, line in body), out)
    elif header.separator == "\t":
        add_rows(str(path), header, _tab_rows(lines, header), out)
    else:
        add_rows(str(path), header, _csv_rows(path, lines, header, out), out)


def header_of(lines: list[str], out: Collector, form: re.Pattern[str] = _FORM) -> Header | None:
    """Finds the header above the first tree, or else the columns of TOP or Overnight."""
    top = lines[:HEADER_ROWS]
    trees = (i for i, line in enumerate(top) if _TREE.search(line) or form.search(line))
    end = next(trees, len(top))
    rows = (
        (n, _split(line, s), s) for n, line in enumerate(top[: end + 1], 1) for s in _SEPARATORS
    )
    if header := find_header(rows, out):
        return header
    if end == len(top) or "".join(top[:end]).strip():
        return None
    *texts, tree = top[end].rstrip().split("\t")  # the utterance, perhaps its tokens, the tree
    spellings = {"".join(filter(str.isalnum, text)).casefold() for text in texts}
    if len(texts) <= 2 and len(spellings) == 1 and (_TREE.match(tree) or form.search(top[end])):
        names = [*["utterance", "tokens"][: len(texts)], "tree"]
        return Header(end, names, {"utterance": 0, "tree": len(texts)}, "\t")
    return None


def unquoted(cell: str) -> str:
    return match[1].replace('""', '"') if (match := _QUOTED.fullmatch(cell)) else cell


def tab_cells(line: str, witness: int) -> list[str]:
    """Splits at tabs. TOPv2 never quotes a cell, while a spreadsheet quotes any that holds `"`.

    `witness` is the column of the label, which tells the two apart.
    """
    cells = line.split("\t")
    if '"' not in line or len(cells) <= witness or cells[witness].find('"') > 0:
        return cells
    if not cells[witness].startswith('"') and not re.search('""|[,;\n]', line):
        return cells  # nothing here would make a spreadsheet quote
    return [unquoted(cell) for cell in cells]


def _split(line: str, separator: str) -> list[str]:
    spaced = separator != "\t"
    return next(csv.reader([line[:65536]], delimiter=separator, skipinitialspace=spaced), [])


def _tab_rows(lines: list[str], header: Header) -> Rows:
    roles = header.roles
    witness = roles.get("tree", roles.get("intent", max(roles.values())))
    index = header.row
    while index < len(lines):
        end = index + 1
        while '"' in lines[end - 1] and (more := _end_of_cell(lines, end)) > end:
            end = more
        row = "\n".join(lines[index:end])
        cells = tab_cells(row, witness)
        if '"' in row and "".join(cells[len(header.names) :]).strip():  # a tab in a quoted cell?
            with suppress(csv.Error):
                cells = next(csv.reader([row], delimiter="\t", strict=True))
        yield index + 1, cells
        index = end


def _end_of_cell(lines: list[str], index: int) -> int:
    """Follows a quoted cell that the line before `index` leaves open to the line after its last."""
    if not _OPENS.fullmatch(lines[index - 1].rpartition("\t")[2]):
        return index
    for end in range(index, len(lines)):
        if not _INSIDE.fullmatch(lines[end]):
            closes = _QUOTED.fullmatch('"' + lines[end].partition("\t")[0])
            return end + 1 if closes else index
    return index


def _csv_rows(path: Path, lines: list[str], header: Header, out: Collector) -> Rows:
    """Yields the number of each row's first line, and its cells."""
    number = header.row + 1
    while number <= len(lines):
        first = number
        reader = csv.reader(
            (lines[index] + "\n" for index in range(first - 1, len(lines))),
            delimiter=header.separator,
            skipinitialspace=True,
            strict=True,
        )
        try:
            for cells in reader:
                yield number, cells
                number = first + reader.line_num
        except csv.Error as error:
            out.reject(f"{path}:{number}", f"unbalanced quotation marks ({error})")
            number += 1

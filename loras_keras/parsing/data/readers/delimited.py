"""Reads CSV and TSV files."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from loras_keras.parsing.data.collector import Collector, NotDataError
from loras_keras.parsing.data.readers.reader import HEAD_LINES, DataFile, Reader
from loras_keras.parsing.data.records import add_record
from loras_keras.parsing.data.table import (
    Header,
    add_rows,
    find_header,
    missing_header,
    note_shifted,
)
from loras_keras.parsing.data.trees.tree import INTENT

SUFFIXES = (".tsv", ".csv")
_SEPARATORS = "\t,;|"
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_OPENS = re.compile(r'"(?:[^"]|"")*+')
_INSIDE = re.compile(r'(?:[^"\t]|"")*+')
_TREE = re.compile(rf'(?:^|[{_SEPARATORS}])[\s"]*+\[{INTENT}', re.IGNORECASE)
_FORM = re.compile(r'\t[\s"]*+\(\s*+call\s')  # as all of Overnight's begin
_ANY_FORM = re.compile(r'\t[\s"]*+\(')

Rows = Iterator[tuple[int, list[str]]]


def resembles_table(file: DataFile, collector: Collector) -> bool:
    """One known column is not enough in plain text, where "question, please" is an utterance."""
    header = header_of(file.head, collector)
    return header is not None and (
        file.suffix in SUFFIXES or len(header.roles) > 1 or "utterance" in file.head[0].lower()
    )


def read_unrecognised(file: DataFile, collector: Collector) -> None:
    """Reads one utterance a line if no labels are needed, and else says what the table lacks."""
    is_table = file.suffix in SUFFIXES
    lines = {number: line for number, line in enumerate(file.lines, 1) if line.strip()}
    if collector.labelled or any(
        all(separator in line and unquoted(line) == line for line in lines.values())
        for separator in (_SEPARATORS if is_table else "\t")
    ):
        read_delimited(file, collector)
        return
    for number, line in lines.items():
        with collector.row(f"{file.path}:{number}"):
            add_record({"utterance": unquoted(line) if is_table else line}, collector)


def read_forms(file: DataFile, collector: Collector) -> None:
    """Reads a table of logical forms, in which any bracket after a tab begins a form."""
    is_plain = header_of(file.lines, collector) is None
    read_delimited(file, collector, _ANY_FORM if is_plain else _FORM)


def read_delimited(file: DataFile, collector: Collector, form: re.Pattern[str] = _FORM) -> None:
    path, lines = file.path, file.lines
    header = header_of(lines, collector, form)
    if header is None:
        filled = [
            (number, line) for number, line in enumerate(lines[:HEAD_LINES], 1) if line.strip()
        ]
        rows = [
            max((_split(line, separator) for separator in _SEPARATORS), key=len)
            for _, line in filled[:5]
        ]
        raise NotDataError(
            f"{path}:{filled[0][0] if filled else 1}: {missing_header(rows or [[]], collector)}"
        )
    if len(header.names) == 1:  # nothing to separate, so a comma is text
        body: Rows = enumerate(([unquoted(line)] for line in lines[header.row :]), header.row + 1)
    elif header.separator == "\t":
        body = _tab_rows(lines, header)
    else:
        body = _csv_rows(path, lines, header, collector)
    add_rows(str(path), header, body, collector)


def header_of(
    lines: list[str], collector: Collector, form: re.Pattern[str] = _FORM
) -> Header | None:
    """Finds the header above the first tree, or else the columns of TOP or Overnight."""
    head = lines[:HEAD_LINES]
    trees = (index for index, line in enumerate(head) if _TREE.search(line) or form.search(line))
    end = next(trees, len(head))
    rows = (
        (number, _split(line, separator), separator)
        for number, line in enumerate(head[: end + 1], 1)
        for separator in _SEPARATORS
    )
    if header := find_header(rows, collector):
        return header
    if end == len(head) or "".join(head[:end]).strip():
        return None
    *texts, tree = head[end].rstrip().split("\t")  # the utterance, perhaps its tokens, the tree
    spellings = {"".join(filter(str.isalnum, text)).casefold() for text in texts}
    if len(texts) <= 2 and len(spellings) == 1 and (_TREE.match(tree) or form.search(head[end])):
        names = [*["utterance", "tokens"][: len(texts)], "tree"]
        return Header(end, names, {"utterance": 0, "tree": len(texts)}, "\t")
    return None


def unquoted(cell: str) -> str:
    return match[1].replace('""', '"') if (match := _QUOTED.fullmatch(cell)) else cell


def tab_cells(line: str, label_column: int) -> list[str]:
    """Splits at tabs. TOPv2 never quotes a cell, while a spreadsheet quotes any that holds `"`.

    The cell with the label tells the two apart.
    """
    cells = line.split("\t")
    if '"' not in line or len(cells) <= label_column or cells[label_column].find('"') > 0:
        return cells
    if not cells[label_column].startswith('"') and not re.search('""|[,;\n]', line):
        return cells  # nothing here would make a spreadsheet quote
    return [unquoted(cell) for cell in cells]


def _split(line: str, separator: str) -> list[str]:
    spaced = separator != "\t"
    return next(csv.reader([line[:65536]], delimiter=separator, skipinitialspace=spaced), [])


def _tab_rows(lines: list[str], header: Header) -> Rows:
    roles = header.roles
    label_column = roles.get("tree", roles.get("intent", max(roles.values())))
    index = header.row
    while index < len(lines):
        end = index + 1
        while '"' in lines[end - 1] and (more := _end_of_cell(lines, end)) > end:
            end = more
        row = "\n".join(lines[index:end])
        cells = tab_cells(row, label_column)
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


def _csv_rows(path: Path, lines: list[str], header: Header, collector: Collector) -> Rows:
    """Yields the number of each row's first line, and its cells."""
    number, is_tight = header.row + 1, header.separator + " " not in lines[header.row - 1]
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
                if is_tight:
                    _check_spacing(f"{path}:{number}", lines[number - 1], header, collector)
                yield number, cells
                number = first + reader.line_num
        except csv.Error as error:
            collector.reject(f"{path}:{number}", f"unbalanced quotation marks ({error})")
            number += 1


def _check_spacing(origin: str, line: str, header: Header, collector: Collector) -> None:
    """A space after only one separator shows that it is the text's own, as in `thanks, bye,`."""
    column, cells = header.roles.get("utterance", 0), line.split(header.separator)
    if '"' not in line and column + 2 < len(cells) <= len(header.names):
        text, after, further = cells[column : column + 3]
        if after.startswith(" ") and after.strip() and further[:1].strip():
            note_shifted(text.strip(), after.strip(), origin, collector)


READER = Reader(
    read_delimited, SUFFIXES, resembles=resembles_table, table_suffixes=(".tsv", ".csv")
)

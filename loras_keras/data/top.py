"""Reads tables with an utterance and a bracketed tree in each row, as TOP and TOPv2 have."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from loras_keras.data.alignment import align
from loras_keras.data.example import Example
from loras_keras.data.splits import split_named
from loras_keras.data.text_files import located, read_lines
from loras_keras.data.tree import INTENT, parse_tree
from loras_keras.errors import InputError

_COLUMNS = {
    "utterance": ("utterance", "text"),
    "tree": ("tree", "semanticparse", "seqlogical"),
    "split": ("split",),
}
_SEPARATORS = "\t,;|"
_HEADER_LINES = 50
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_TREE = re.compile(rf'(?:^|[{_SEPARATORS}])[\s"]*\[{INTENT}', re.IGNORECASE)


@dataclass(frozen=True)
class _Layout:
    separator: str
    first_row: int
    width: int
    utterance: int
    tree: int
    split: int | None = None


def read_top(path: Path, encoding: str | None) -> Iterator[Example]:
    lines = read_lines(path, encoding)
    layout = _layout(path, lines)
    for number, cells in _rows(path, lines, layout):
        if not "".join(cells).strip():
            continue
        with located(path, number) as origin:
            if len(cells) <= max(layout.utterance, layout.tree) or "".join(cells[layout.width :]):
                raise InputError(
                    f"expected {layout.width} columns separated by {layout.separator!r}, "
                    f"found {len(cells)}"
                )
            cells += [""] * (layout.width - len(cells))
            utterance = cells[layout.utterance].strip()
            if not utterance:
                raise InputError("the utterance is blank")
            split = None if layout.split is None else split_named(cells[layout.split])
            tree = align(parse_tree(cells[layout.tree]), utterance)
        yield Example(utterance, tree, split, origin)


def _layout(path: Path, lines: list[str]) -> _Layout:
    """Finds the header under any title, or else the first row of a table that has none."""
    for index, line in enumerate(lines[:_HEADER_LINES]):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator), [])
            names = [re.sub(r"[\W_]", "", cell).lower() for cell in cells]
            found = {
                column: [names.index(name) for name in known if name in names]
                for column, known in _COLUMNS.items()
            }
            if found["utterance"] and found["tree"]:
                columns = {column: places[0] for column, places in found.items() if places}
                if twice := [names[i] for i in columns.values() if names.count(names[i]) > 1]:
                    raise InputError(f"{path}:{index + 1}: two columns are named {twice[0]!r}")
                return _Layout(separator, index + 1, len(cells), **columns)
        if _TREE.search(line):
            cells = line.rstrip().split("\t")
            if _needs_no_header(cells) and not "".join(lines[:index]).strip():
                return _Layout("\t", index, len(cells), 0, len(cells) - 1)
            break
    first = next((number for number, line in enumerate(lines, 1) if line.strip()), 1)
    raise InputError(
        f"{path}:{first}: found no header; name one column `utterance` and one `tree` "
        "(or `semantic_parse`)"
    )


def _needs_no_header(cells: list[str]) -> bool:
    """Recognises a row of TOP: the utterance, perhaps its tokenised form, then the tree."""
    spellings = {"".join(filter(str.isalnum, cell)).casefold() for cell in cells[:-1]}
    return len(cells) <= 3 and len(spellings) == 1 and _TREE.match(cells[-1]) is not None


def _rows(path: Path, lines: list[str], layout: _Layout) -> Iterator[tuple[int, list[str]]]:
    """Yields the number of each row's first line, and its cells."""
    number = layout.first_row + 1
    body = lines[layout.first_row :]
    if layout.separator == "\t":
        yield from enumerate((_tab_cells(line, layout.tree) for line in body), number)
        return
    reader = csv.reader(
        (line + "\n" for line in body),
        delimiter=layout.separator,
        skipinitialspace=True,
        strict=True,
    )
    try:
        for cells in reader:
            yield number, cells
            number = layout.first_row + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}:{number}: unbalanced quotation marks ({error})") from None


def _tab_cells(line: str, tree: int) -> list[str]:
    """Splits at tabs. TOPv2 never quotes a cell, while a spreadsheet quotes any that holds `"`."""
    cells = line.split("\t")
    if '"' not in line or len(cells) <= tree or cells[tree].find('"') > 0:
        return cells
    if not cells[tree].startswith('"') and not re.search('""|[,;]', line):
        return cells  # nothing here would make a spreadsheet quote
    return [
        match[1].replace('""', '"') if (match := _QUOTED.fullmatch(cell)) else cell
        for cell in cells
    ]

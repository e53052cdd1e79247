"""Reads tables, from CSV, TSV or Markdown text or from a sheet, and plain lists of utterances."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import (
    NOT_READ,
    SHIFTED,
    Collector,
    NotDataError,
)
from loras_keras.parsing.data.columns import (
    Roles,
    check_one_text,
    find_roles,
    is_complete,
    is_usual_name,
    lacking,
    normalised,
)
from loras_keras.parsing.data.readers.reader import DataFile, Reader
from loras_keras.parsing.data.records import add_record

_COUNT = re.compile(r"[\d\s.,%]*")
_RULE = re.compile(r"(?:[\s|+:]*+[-=]){2,}[\s|+:]*+")  # as under a header in Markdown
SUFFIXES = (".tsv", ".csv")
_SEPARATORS = "\t,;|"
_NO_SEPARATOR = "\x1f"  # for a single column, in which a comma is text
_TREE = re.compile(r'(?i)[\s"]*+(?:\[IN:|\(\s*+call\s)')  # all of Overnight's forms begin so
# A cell that held both a tab and a line break would more likely be rows between stray marks.
_QUOTED = re.compile(r'"(?<![^\t\n]")((?:[^"\t]|"")*+|(?:[^"\n]|"")*+)"(?![^\t\n])')
_OF_INTENTS = re.compile("(?i)intent|label|suggest|predict")


class Row(NamedTuple):
    line: int
    cells: Sequence[str]
    fault: str = ""  # why the cells cannot be used


class Header(NamedTuple):
    row: int  # counted from 1; in a table without a header, the line above its first row
    names: Sequence[str]
    roles: Roles
    separator: str = ""

    @property
    def last_needed(self) -> int:
        """The index of the last column that a row cannot leave out."""
        return max(index for role, index in self.roles.items() if role not in ("split", "spans"))


class NotText(str):
    """Stands for a cell that cannot be read as text, and says why."""


def find_header(
    rows: Iterable[tuple[int, Sequence[str], str]], collector: Collector
) -> Header | None:
    """Finds the header under any title. A row may come several times, split at each separator."""
    header, first_filled = None, None
    for number, cells, separator in rows:
        roles = find_roles(cells, collector.columns)
        if header and number > header.row + 1:
            break
        filled = [normalised(cell) for cell in cells if cell.strip()]
        first_filled = first_filled or (number if filled else None)
        is_lone_cell = len(filled) == 1 and number != first_filled
        if is_lone_cell and not (collector.columns or "utterance" in filled[0]):
            continue  # in a list of utterances, "question" is one of them
        # A title such as "Utterances, intents" yields to a header right under it.
        is_better = not header or len(roles) > (1 if number > header.row else len(header.roles))
        if is_complete(roles, collector.labelled) and is_better:
            header = Header(number, cells, roles, separator)
    return header


def missing_header(place: str, rows: Sequence[Row], collector: Collector) -> NotDataError:
    """Says what the likeliest of a table's first rows lacks."""
    columns, first = collector.columns, (row.cells for row in rows[:20])
    names = max(first, key=lambda row: (len(find_roles(row, columns)), sum(map(bool, row)) > 1))
    return NotDataError(
        f"{place}:{rows[0].line}: found no header with {lacking(names, 'a column', collector)}; "
        "add a header, or name its columns with --column ROLE=NAME"
    )


def add_rows(place: str, header: Header, rows: Sequence[Row], collector: Collector) -> None:
    """Reads a table, of which `rows` holds all. `place` is the file or the sheet."""
    rows = [row for row in rows if row.fault or _has_content(row.cells, header)]
    _check_names(f"{place}:{header.row}", header, collector)
    _check_title(place, header, [row for row in rows if row.line < header.row], collector)
    rows = [row for row in rows if row.line > header.row]
    _check_not_counts(place, header, rows, collector)
    roles, width, last_needed = header.roles, len(header.names), header.last_needed
    unnamed = [index for index, name in enumerate(header.names) if not name.strip()]
    names = [normalised(name) for name in header.names]
    intents = {_cell(row.cells, roles.get("intent", width)).strip() for row in rows} - {""}
    for number, cells, fault in rows:
        first, is_broken, _ = _cell(cells, roles.get("utterance", width)).partition("\n")
        if is_broken and header.separator and intents & {*first.split(header.separator)[1:]}:
            fault = "a quotation mark has joined this row to the next ones; close it or remove it"
        if fault:
            collector.reject(f"{place}:{number}", fault)
        if fault or _repeats_header(f"{place}:{number}", cells, names, header, collector):
            continue
        with collector.row(f"{place}:{number}"):
            extra_text = "".join(cells[width:]).strip()
            if header.separator and (len(cells) <= last_needed or extra_text):
                raise InputError(
                    f"expected {width} columns separated by {header.separator!r}, "
                    f"found {len(cells)}"
                )
            if extra_text or any(_cell(cells, index).strip() for index in unnamed):
                collector.note("columns without a name")
            fields = {}
            for role, index in roles.items():
                if isinstance(cell := _cell(cells, index), NotText):
                    raise InputError(f"the {role} {cell}")
                fields[role] = cell if role == "utterance" and "spans" in roles else cell.strip()
            add_record(fields, collector)


def _cell(cells: Sequence[str], index: int) -> str:
    return cells[index] if index < len(cells) else ""


def _has_content(cells: Sequence[str], header: Header) -> bool:
    used = "".join(_cell(cells, index) for index in header.roles.values())
    return bool("".join(cells).strip()) and not _RULE.fullmatch(used)


def _check_title(place: str, header: Header, above: list[Row], collector: Collector) -> None:
    """What stands above the header is a title, unless it fills the columns as an example does."""
    needed = [role for role in header.roles if role in ("utterance", "annotated", "intent", "tree")]
    for number, cells, _ in above:
        filled = {role: _cell(cells, header.roles[role]).strip() for role in needed}
        if (
            all(filled.values())
            and max(len(needed), len(above)) > 1
            and filled.get("tree", "[")[0] == "["
            and not is_usual_name(filled.get("intent", ""))
            and not cells[0].rstrip().endswith(":")
        ):
            collector.reject(
                f"{place}:{number}",
                f"this looks like an example, but stands above the header in line {header.row}; "
                "put the header first, or keep a title in one cell",
            )
        else:
            collector.note("the lines above the header", NOT_READ, f"{place}:{number}")


def _check_not_counts(place: str, header: Header, rows: list[Row], collector: Collector) -> None:
    if (index := header.roles.get("utterance")) is None or "utterance" in collector.columns:
        return
    name, texts = normalised(header.names[index]), (_cell(row.cells, index) for row in rows)
    if rows and name not in ("utterance", "text") and all(map(_COUNT.fullmatch, texts)):
        raise NotDataError(
            f"{place}:{header.row}: the column {name!r} holds only numbers, as a table of "
            f"counts does; if they are utterances, pass --column utterance={name}"
        )


def _repeats_header(
    origin: str, cells: Sequence[str], names: list[str], header: Header, collector: Collector
) -> bool:
    """Refuses a second header that differs, since the rows under it may be in another order."""
    used = (_cell(cells, index) for index in header.roles.values())
    if not any(map(is_usual_name, used)) and normalised(cells[0][:40]) not in names:
        return False
    roles = find_roles(cells, collector.columns)
    if roles == header.roles and all(normalised(cells[i]) == names[i] for i in roles.values()):
        return True
    if len(roles) > 1 and is_complete(roles, collector.labelled):
        raise InputError(
            f"{origin}: the header comes again, with other names or in another order; put the rows "
            "from here on into a sheet or a file of their own"
        )
    return False


def _check_names(origin: str, header: Header, collector: Collector) -> None:
    names = [normalised(name) for name in header.names]
    collector.columns_seen.update(names)
    check_one_text(header.names, collector.columns, f"{origin}: ")
    for index, name in enumerate(names):
        if name and index not in header.roles.values():
            collector.note(f"the column {header.names[index].strip()!r}", origin=origin)
        elif name and names.count(name) > 1:
            raise InputError(f"{origin}: two columns are named {name!r}")


def read_delimited(file: DataFile, collector: Collector) -> None:
    path, lines = file.path, file.lines
    header = _header(file.head, collector)
    plain = (Row(number, [line]) for number, line in enumerate(lines, 1) if line.strip())
    if not collector.labelled and _is_list(file, header):
        for row in split_rows(lines, 0, _NO_SEPARATOR) if file.suffix in SUFFIXES else plain:
            with collector.row(f"{path}:{row.line}"):
                if row.fault:
                    raise InputError(row.fault)
                add_record({"utterance": row.cells[0]}, collector)
        return
    if header is None:
        rows = [Row(r.line, _split(r.cells[0], s)) for r in islice(plain, 5) for s in _SEPARATORS]
        raise missing_header(str(path), rows, collector)
    if header.separator == "|" and lines[header.row - 1].lstrip().startswith("|"):
        if not header.names[-1].strip():  # no column follows the closing bar
            header = header._replace(names=header.names[:-1])
        rows = [Row(number, _markdown_cells(line)) for number, line in enumerate(lines, 1)]
    else:
        separator = header.separator if len(header.names) > 1 else _NO_SEPARATOR
        rows = [*_above(lines, header), *split_rows(lines, header.row, separator)]
        rows = [*_with_shifts(rows, lines, header)] if separator in ",;|" else rows
    add_rows(str(path), header, rows, collector)


def split_rows(lines: list[str], start: int, separator: str) -> Iterator[Row]:
    """Yields the rows from the index `start` on that are not blank."""
    is_csv = separator in ",;|"
    is_quoted = is_csv or _quotes_cells("\n".join(lines[max(start - 1, 0) :]))
    while start < len(lines):
        first = start
        reader = csv.reader(
            (lines[index] + "\n" for index in range(first, len(lines))),
            delimiter=separator,
            quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
            skipinitialspace=is_csv,
            strict=True,
        )
        try:
            for cells in reader:
                if "".join(cells).strip():
                    yield Row(start + 1, cells)
                start = first + reader.line_num
        except csv.Error as error:
            start += 1
            yield Row(start, [], f"unbalanced quotation marks ({error})")


def _quotes_cells(text: str) -> bool:
    """Tells a spreadsheet's TSV from one such as TOP's, in which `"` is always text.

    Where some marks stand outside quoted cells, it takes a cell that needed its marks.
    """
    if '"' not in text or '"' not in _QUOTED.sub("", text):
        return True
    needed = text[0] == '"' or any(re.search('[",;\n]', cell) for cell in _QUOTED.findall(text))
    return needed and not re.search(r'\t(\[IN:[^\t\n]*|\{)"', text)


def _is_list(file: DataFile, header: Header | None) -> bool:
    """One known column is not enough in plain text, where "question, please" is an utterance."""
    is_table = file.suffix in SUFFIXES
    if header and (is_table or len(header.roles) > 1 or "utterance" in file.lines[0].lower()):
        return False
    lines = [line for line in file.lines if line.strip()]
    separators = _SEPARATORS if is_table else "\t"
    return not any(all(len(_split(line, s)) > 1 for line in lines) for s in separators)


def _header(head: list[str], collector: Collector) -> Header | None:
    """Finds the header, or the columns of TOP and Overnight, whose first line has a tree."""
    start = next((index for index, line in enumerate(head) if line.strip()), 0)
    *texts, tree = head[start].rstrip().split("\t")
    spellings = {"".join(filter(str.isalnum, text)).casefold() for text in texts}
    names = [*["utterance", "tokens"][: len(texts)], "tree"]  # the tokens spell the utterance
    implied = Header(start, names, {"utterance": 0, "tree": len(texts)}, "\t")
    fits = len(texts) <= 2 and len(spellings) == 1
    rows = ((n, _split(line, s), s) for n, line in enumerate(head, 1) for s in _SEPARATORS)
    if fits and _TREE.match(tree):
        return implied
    is_forms = fits and collector.format == "overnight"
    return find_header(rows, collector) or (implied if is_forms else None)


def _split(line: str, separator: str) -> list[str]:
    spaced = separator != "\t"
    return next(csv.reader([line[:65536]], delimiter=separator, skipinitialspace=spaced), [])


def _markdown_cells(line: str) -> list[str]:
    return [cell.replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", line)]


def _above(lines: list[str], header: Header) -> Iterator[Row]:
    """A title's commas are followed by spaces, unlike the separators of most headers."""
    separator, spaced = header.separator, header.separator + " "
    is_tight = spaced not in lines[header.row - 1]
    for number, line in enumerate(lines[: header.row], 1):
        is_prose = is_tight and line.count(separator) == line.count(spaced)
        yield Row(number, [line] if is_prose else _split(line, separator))


def _with_shifts(rows: list[Row], lines: list[str], header: Header) -> Iterator[Row]:
    """Gives a fault to the rows in which a separator of the text has moved the later cells.

    Either only that separator has a space after it, as in `thanks, bye,goodbye`, or the cell after
    a lone intent holds an intent, in a column that has none elsewhere.
    """
    text, label = header.roles.get("utterance", 0), header.roles.get("intent", len(header.names))
    pairs = [[_cell(row.cells, index).strip() for index in (label, label + 1)] for row in rows]
    counts = Counter(intent for intent, _ in pairs if intent)
    holds_intents = _OF_INTENTS.search(_cell(header.names, label + 1)) or any(
        counts[intent] > 1 and counts[after] for intent, after in pairs
    )
    for row, (_, after) in zip(rows, pairs, strict=True):
        cells = lines[row.line - 1].rstrip(header.separator + " ").split(header.separator)
        is_spare = row.line > header.row and len(cells) > header.last_needed + 1
        if is_spare and not any(cell.lstrip().startswith('"') for cell in cells):
            is_mixed = cells[text + 1][:1] == " " and any(cell[:1].strip() for cell in cells[1:])
            if is_mixed or (counts[after] and text < label and not holds_intents):
                row = row._replace(fault=f"{SHIFTED} {cells[text][:40]!r}; put the text in quotes")
        yield row


READER = Reader(read_delimited, SUFFIXES, lambda file: True)

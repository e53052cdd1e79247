"""Reads the sheets of an Excel workbook."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import NOT_READ, Collector, NotDataError, UnreadableError
from loras_keras.parsing.data.documents import open_archive
from loras_keras.parsing.data.markup import has_markup
from loras_keras.parsing.data.readers.reader import HEAD_LINES, DataFile, Reader
from loras_keras.parsing.data.readers.tables import (
    Header,
    NotText,
    Row,
    add_rows,
    find_header,
    missing_header,
)
from loras_keras.parsing.data.splits import split_of_sheet
from loras_keras.parsing.data.trees.spans import TagScheme

SUFFIXES = (".xlsx", ".xlsm")
_MAX_ROWS, _MAX_CELLS = 2**20, 2**25
_MAX_COLUMNS = 702  # up to ZZ, since openpyxl fills each row up to its last cell
_FAR_CELL = re.compile(rb'\br="[A-Z]{3}\d[^>]*>')
_MERGED = re.compile(rb'mergeCell\s+ref="([A-Z]{1,2}\d{1,7}:[A-Z]{1,3}\d{1,7})"')
_FORMULA = re.compile(rb'\br="(\w+)"[^<>]*+>\s*+<(?:\w+:)?f[ >/]')
_SAVE_AGAIN = "save it again as .xlsx without a password, or as CSV"
_AS_TEXT = "format the column as Text and type it again"

_Merges = list[Any]  # the left, top, right and bottom of each, counted from 1


def is_workbook(file: DataFile) -> bool:
    """A workbook is a zip archive, whatever it is called."""
    is_zip = file.path.is_file() and zipfile.is_zipfile(file.path)  # a pipe is read only once
    return file.suffix in SUFFIXES or is_zip


def read_workbook(file: DataFile, collector: Collector) -> None:
    path = file.path
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and other parts we ignore
            sheets = _sheets(path, collector)
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file
        cause = f"not a readable .xlsx workbook ({error!s:.80})"
        raise UnreadableError(f"{path}: {cause}; {_SAVE_AGAIN}") from None

    split, causes = collector.split, []
    for title, (rows, merges) in sheets.items():
        place = f"{path}[{title}]"
        header = find_header(((n, cells, "") for n, cells, _ in rows[:HEAD_LINES]), collector)
        try:
            if header is None:
                raise missing_header(place, rows, collector)
            _check_merged_header(place, header, rows, merges)
            text = "\n".join(dict.fromkeys(cell for row in rows for cell in row.cells))
            collector.has_markup, collector.tag_scheme = has_markup(text), TagScheme(text)
            collector.split = split_of_sheet(title) or split
            add_rows(place, header, rows, collector)
        except NotDataError as error:
            causes.append(error)
            reason = "holds counts" if header else "has no header of ours"
            collector.note(f"the sheet {title!r}, which {reason}", NOT_READ, str(path))
    if len(causes) == len(sheets):
        raise causes[0] if causes else NotDataError(f"{path}: its visible sheets hold no rows")


def _sheets(path: Path, collector: Collector) -> dict[str, tuple[list[Row], _Merges]]:
    """Returns the rows and the merged cells of each visible sheet that is not empty."""
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.utils import range_boundaries

    sheets = {}
    with open_archive(path, _SAVE_AGAIN) as archive, path.open("rb") as file:
        reader = ExcelReader(file, read_only=True, data_only=True, keep_links=False)
        reader.read()
        parts = {sheet.name: part.target for sheet, part in reader.parser.find_sheets()}
        for sheet in reader.wb.worksheets:
            if sheet.sheet_state != "visible":
                collector.note(f"the hidden sheet {sheet.title!r}", NOT_READ, str(path))
                continue
            place, xml = f"{path}[{sheet.title}]", archive.read(parts[sheet.title])
            far_cells = _FAR_CELL.findall(xml)
            if not all(cell.endswith(b"/>") for cell in far_cells):
                collector.note("the cells beyond column ZZ", NOT_READ, place)
            sheet.reset_dimensions()  # the stated size can be wrong
            width = _MAX_COLUMNS if re.search(rb'r="[A-Z]{2}\d', xml) else 26  # or up to Z
            cells = sheet.iter_rows(max_col=width if far_cells else None)
            merges = [range_boundaries(area.decode()) for area in _MERGED.findall(xml)]
            formulas = {name.decode() for name in _FORMULA.findall(xml)}
            if rows := list(_rows(place, cells, merges, formulas)):
                sheets[sheet.title] = rows, merges
    return sheets


def _rows(place: str, rows: Any, merges: _Merges, formulas: set[str]) -> Iterator[Row]:
    """Repeats a cell that is merged down its column, as an intent beside its examples often is."""
    from openpyxl.cell.read_only import EMPTY_CELL

    bottoms = {(top, left - 1): bottom for left, top, _, bottom in merges}
    merged: dict[int, tuple[int, str]] = {}  # for a column, the merge's last row and its text
    count, previous = 0, None
    for number, row in enumerate(rows, 1):
        if number > _MAX_ROWS or count > _MAX_CELLS:
            raise InputError(
                f"{place}:{number}: past the limit of {_MAX_ROWS:,} rows or {_MAX_CELLS:,} cells"
            )
        if row is previous:  # one object stands for all rows that the file leaves out
            continue
        previous = row
        cells = (cell for cell in row if cell is not EMPTY_CELL)
        texts = {c.column - 1: text for c in cells if (text := _text(c, formulas)).strip()}
        if texts:
            merged = {i: merge for i, merge in merged.items() if number <= merge[0]}
            texts |= {i: text for i, (_, text) in merged.items()}
            merged |= {i: (bottoms[number, i], texts[i]) for i in texts if (number, i) in bottoms}
            count += max(texts) + 1
            yield Row(number, [texts.get(index, "") for index in range(max(texts) + 1)])


def _check_merged_header(place: str, header: Header, rows: list[Row], merges: _Merges) -> None:
    """Refuses a heading that is merged over further headings, or over several columns of data."""
    for left, top, right, bottom in merges:
        if not top <= header.row <= bottom or left - 1 not in header.roles.values():
            continue
        for number, cells, _ in rows:
            is_subheading = number <= bottom and not {*cells} <= {"", *header.names}
            if number > header.row and (is_subheading or any(cells[left:right])):
                raise InputError(
                    f"{place}:{header.row}: the heading {header.names[left - 1]!r:.40} is merged "
                    "over several rows or columns; give each column one heading, in one row"
                )


def _text(cell: Any, formulas: set[str]) -> str:
    """Returns what the cell shows, where that is certain."""
    value = cell.value
    if value is None:
        unsaved = cell.coordinate in formulas and cell.data_type != "str"
        return NotText("is a formula without a saved result; paste its value") if unsaved else ""
    if cell.data_type == "e":
        return NotText(f"is the spreadsheet error {value}; {_AS_TEXT}")
    if isinstance(value, str):
        return re.sub("_x000D_\n?", "\n", value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return NotText(f"was stored as the date or time {value}; {_AS_TEXT}")
    shown, is_whole = cell.number_format, abs(value) < 1e15 and value == int(value)
    if is_whole and (shown in ("General", "@") or not shown.strip("0")):
        return str(int(value)).zfill(shown.count("0"))
    if shown in ("General", "@") and "e" not in str(value) and abs(value) < 1e15:
        return str(value)
    return NotText(f"was stored as the number {value} in the format {shown!r}; {_AS_TEXT}")


READER = Reader(read_workbook, SUFFIXES, recognises=is_workbook, opens_path=True)

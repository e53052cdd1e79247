"""Reads the sheets of an Excel workbook."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from loras_keras.errors import InputError
from loras_keras.parsing.data.archives import check_size
from loras_keras.parsing.data.collector import NOT_READ, Collector, NotDataError, UnreadableError
from loras_keras.parsing.data.markup import has_markup
from loras_keras.parsing.data.readers.reader import HEAD_LINES, DataFile, Reader
from loras_keras.parsing.data.splits import split_of_sheet
from loras_keras.parsing.data.table import (
    NotText,
    add_rows,
    find_header,
    missing_header,
)

SUFFIXES = (".xlsx", ".xlsm")
_MAX_ROWS, _MAX_CELLS = 2**20, 2**25
_MERGED = re.compile(rb'mergeCell\s+ref="([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})"')
_FILLED = re.compile(rb'<(?:\w+:)?c(?:\s(?:[^>]*?\br="([A-Z]{1,3})(\d+)")?[^>]*)?(?<!/)>')
_AS_TEXT = "format the column as Text and type it again"

Sheet = list[tuple[int, list[str]]]


def is_workbook(file: DataFile) -> bool:
    """A workbook is a zip archive, whatever it is called."""
    if file.suffix in SUFFIXES:
        return True
    if file.path.is_file():  # a pipe can be read only once
        with suppress(OSError), file.path.open("rb") as stream:
            return stream.read(4) == b"PK\3\4"
    return False


def read_workbook(file: DataFile, collector: Collector) -> None:
    path = file.path
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and other parts we ignore
            sheets = _sheets(path)
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file
        raise UnreadableError(
            f"{path}: not a readable .xlsx workbook ({error!s:.80}); save it again as .xlsx "
            "without a password, or as CSV"
        ) from None

    split, causes, is_data = collector.split, [], False
    for title, rows in sheets.items():
        place = f"{path}[{title}]"
        if rows is None:
            collector.note(f"the hidden sheet {title!r}", NOT_READ, str(path))
        elif header := find_header(
            ((number, cells, "") for number, cells in rows[:HEAD_LINES]), collector
        ):
            collector.split = split_of_sheet(title) or split
            collector.has_markup = any(has_markup(cell) for _, cells in rows for cell in cells)
            try:
                add_rows(place, header, (row for row in rows if row[0] > header.row), collector)
                is_data = True
            except NotDataError as error:
                causes.append(str(error))
                collector.note(f"the sheet {title!r}, which holds counts", NOT_READ, str(path))
        elif rows:
            cause = missing_header([cells for _, cells in rows[:5]], collector)
            causes.append(f"{place}:{rows[0][0]}: {cause}")
            collector.note(f"the sheet {title!r}, which has no header of ours", NOT_READ, str(path))
    if not is_data:
        raise NotDataError(causes[0] if causes else f"{path}: its visible sheets hold no rows")


def _sheets(path: Path) -> dict[str, Sheet | None]:
    """Returns the rows of each sheet that are not empty, or `None` for a hidden sheet."""
    from openpyxl import load_workbook
    from openpyxl.reader.excel import ExcelReader

    with zipfile.ZipFile(path) as archive:
        check_size(archive, path, "save it as CSV")
    sheets: dict[str, Sheet | None] = {}
    with path.open("rb") as file, path.open("rb") as second_file:
        reader = ExcelReader(file, read_only=True, data_only=True, keep_links=False)
        reader.read()
        parts = {sheet.name: part.target for sheet, part in reader.parser.find_sheets()}
        with closing(load_workbook(second_file, read_only=True, keep_links=False)) as typed:
            for sheet in reader.wb.worksheets:
                if sheet.sheet_state != "visible":
                    sheets[sheet.title] = None
                    continue
                xml = reader.archive.read(parts[sheet.title])
                formulas = typed[sheet.title] if re.search(rb"[<:]f[ >/]", xml) else None
                rows = list(_rows(f"{path}[{sheet.title}]", sheet, formulas, xml))
                sheets[sheet.title] = _with_merged_cells(rows, xml)
    return sheets


def _rows(place: str, sheet: Any, formulas: Any, xml: bytes) -> Iterator[tuple[int, list[str]]]:
    """openpyxl gives a formula or its saved result, so `formulas` is the sheet opened again."""
    views = [sheet] if formulas is None else [sheet, formulas]
    for view in views:
        view.reset_dimensions()  # the stated size can be wrong
    count, width = 0, _width(place, xml)
    rows = zip(*(view.iter_rows(max_col=width) for view in views), strict=True)
    for number, row in enumerate(rows, 1):
        count += len(row[0])
        if number > _MAX_ROWS or count > _MAX_CELLS:
            raise InputError(
                f"{place}:{number}: past the limit of {_MAX_ROWS:,} rows or {_MAX_CELLS:,} cells"
            )
        cells = list(map(_text, row[0], row[-1]))
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield number, cells


def _width(place: str, xml: bytes) -> int | None:
    """Returns the last column with a value, since openpyxl fills a row up to its last style."""
    from openpyxl.utils import column_index_from_string

    lasts = {row: letters for letters, row in _FILLED.findall(xml)}
    if not lasts or b"" in lasts:  # a cell need not state its place
        return None
    widths = [column_index_from_string(letters.decode()) for letters in lasts.values()]
    if sum(widths) > _MAX_CELLS:
        raise InputError(f"{place}: past the limit of {_MAX_CELLS:,} cells; delete the far columns")
    return max(widths) if max(widths) * len(widths) <= _MAX_CELLS // 32 + 4 * sum(widths) else None


def _text(cell: Any, typed: Any) -> str:
    """Returns what the cell shows, where that is certain."""
    value = cell.value
    if value is None:
        unsaved = typed.data_type == "f" and cell.data_type != "str"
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


def _with_merged_cells(rows: Sheet, xml: bytes) -> Sheet:
    """Repeats a cell that is merged down its column, as an intent beside its examples often is."""
    from openpyxl.utils import column_index_from_string

    starts: dict[int, list[tuple[int, int]]] = {}
    for letters, first, last in _MERGED.findall(xml):
        column = column_index_from_string(letters.decode()) - 1
        starts.setdefault(int(first), []).append((column, int(last)))
    open_merges: dict[int, tuple[int, str]] = {}
    for number, cells in rows:
        open_merges = {
            column: merged for column, merged in open_merges.items() if number <= merged[0]
        }
        for column, (_, text) in open_merges.items():
            cells += [""] * (column + 1 - len(cells))
            cells[column] = text
        for column, last in starts.get(number, ()):
            if column < len(cells):
                open_merges[column] = (last, cells[column])
    return rows


READER = Reader(read_workbook, SUFFIXES, recognises=is_workbook, opens_path=True)

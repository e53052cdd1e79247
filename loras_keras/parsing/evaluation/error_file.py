"""Writes the wrong rows for a spreadsheet program, which must not run them as formulas."""

import csv
import io
import os
import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import openpyxl
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from loras_keras.errors import InputError
from loras_keras.parsing.evaluation.judging import Judged, mistakes
from loras_keras.parsing.evaluation.label_scores import describe_mistake
from loras_keras.utils import atomic
from loras_keras.utils.paths import local_path

_WIDTHS = {
    "confidence": 11,
    "utterance": 60,
    "mistake": 40,
    "expected": 70,
    "predicted": 70,
    "source": 30,
}
_SHEET = "Mistakes"
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
# After a separator too, since a spreadsheet program may split at another one than ours.
_FORMULA = re.compile(r"(?:^|(?<=[,;\t\r\n]))(?=[\s\"]*[-=+@])")
_NUMBER = re.compile(r"(?i)[\W\d]*\d[\W\d]*(e[-+]?\d+|[ap]m)?|true|false")

Table = list[list[str | float]]


def check_destination(given: str | os.PathLike[str]) -> Path:
    """Refuses, before the slow work, a file that `write_errors` must not or could not write."""
    path = local_path(given)
    if path.suffix.lower() not in (".xlsx", *_SEPARATORS):
        raise InputError(f"{path}: name an .xlsx, .csv or .tsv file for the wrong rows")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {path.parent} does not exist")
    if path.exists() and not _is_error_file(path):
        raise InputError(f"{path} exists and is not a list of wrong rows; name another file")
    return path


def write_errors(judged: Sequence[Judged], path: Path) -> None:
    table: Table = [list(_WIDTHS)]
    for row in mistakes(judged):
        example, parse = row.example, row.parse
        texts = describe_mistake(row), str(example.tree), parse.tree, example.origin
        table.append([round(parse.confidence, 4), example.utterance, *texts])
    separator = _SEPARATORS.get(path.suffix.lower())
    with atomic.replacing(path) as draft:
        draft.write_bytes(_as_text(table, separator) if separator else _as_workbook(table))


def _is_error_file(path: Path) -> bool:
    """Goes by the header, since any other file may be the user's data."""
    if path.suffix.lower() in _SEPARATORS:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return re.findall(r"\w+", file.readline()) == list(_WIDTHS)
    try:
        with closing(openpyxl.load_workbook(path, read_only=True)) as book:
            return book.sheetnames == [_SHEET] and next(book[_SHEET].values) == tuple(_WIDTHS)
    except Exception:  # openpyxl has no error of its own for a damaged file
        return False


def _as_text(table: Table, separator: str) -> bytes:
    """Text has no types, so an apostrophe marks what would turn into a formula or a number."""

    def guarded(text: str) -> str:
        text = _FORMULA.sub("'", text)
        return "'" + text if text[:1] != "'" and _NUMBER.fullmatch(text) else text

    file = io.StringIO()
    rows = ([guarded(cell) if isinstance(cell, str) else cell for cell in row] for row in table)
    csv.writer(file, delimiter=separator).writerows(rows)
    return file.getvalue().encode("utf-8-sig", "replace")  # Excel needs the mark


def _as_workbook(table: Table) -> bytes:
    book, file = openpyxl.Workbook(), io.BytesIO()
    sheet = book.worksheets[0]
    sheet.title, sheet.freeze_panes = _SHEET, "A2"
    for number, row in enumerate(table, 1):
        for column, value in enumerate(row, 1):
            if isinstance(value, str):
                text = ILLEGAL_CHARACTERS_RE.sub("\ufffd", value)
                cell = sheet.cell(number, column, text)
                cell.data_type, cell.number_format = "s", "@"
            else:
                sheet.cell(number, column, value)
    for cell, width in zip(sheet[1], _WIDTHS.values(), strict=True):
        sheet.column_dimensions[cell.column_letter].width = width
    sheet.auto_filter.ref = sheet.dimensions
    book.save(file)
    return file.getvalue()

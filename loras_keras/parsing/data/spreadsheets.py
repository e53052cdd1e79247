"""Writes a table for a spreadsheet program, which must not run its texts as formulas."""

import csv
import io
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import openpyxl

from loras_keras.errors import InputError
from loras_keras.utils import atomic
from loras_keras.utils.paths import local_path

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
# After a separator too, since a spreadsheet program may split at another one than ours.
_FORMULA = re.compile(r"(?:^|(?<=[,;\t\r\n]))(?=[\s\"]*[-=+@])")
_NUMBER = re.compile(r"(?i)[\W\d]*\d[\W\d]*(e[-+]?\d+|[ap]m)?|true|false")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")

Table = Sequence[Sequence[str | float]]


class Spreadsheet(NamedTuple):
    """A kind of file that we write: what it holds in words, its sheet, and its columns' widths."""

    content: str
    sheet: str
    widths: Mapping[str, int]

    def check_destination(self, given: str | os.PathLike[str], replace: bool = True) -> Path:
        """Refuses, before the slow work, a file that `write` must not or could not write."""
        path = local_path(given)
        if path.suffix.lower() not in (".xlsx", *_SEPARATORS):
            raise InputError(f"{path}: name an .xlsx, .csv or .tsv file for the {self.content}")
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: the folder {path.parent} does not exist")
        if path.exists() and not replace:
            raise InputError(f"{path} exists, and may hold your corrections; name another file")
        if path.exists() and not self._is_ours(path):
            raise InputError(
                f"{path} exists and is not a list of {self.content}; name another file"
            )
        return atomic.check_writable(path)

    def write(self, rows: Table, path: Path) -> None:
        table, separator = [list(self.widths), *rows], _SEPARATORS.get(path.suffix.lower())
        with atomic.replacing(path) as draft:
            draft.write_bytes(_as_text(table, separator) if separator else self._as_workbook(table))

    def _is_ours(self, path: Path) -> bool:
        """Goes by the header, since any other file may be the user's data."""
        if path.suffix.lower() in _SEPARATORS:
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                return re.findall(r"\w+", file.readline()) == list(self.widths)
        try:
            with closing(openpyxl.load_workbook(path, read_only=True)) as book:
                header = next(book[self.sheet].values)
                return book.sheetnames == [self.sheet] and header == tuple(self.widths)
        except Exception:  # openpyxl has no error of its own for a damaged file
            return False

    def _as_workbook(self, table: Table) -> bytes:
        book, file = openpyxl.Workbook(), io.BytesIO()
        sheet = book.worksheets[0]
        sheet.title, sheet.freeze_panes = self.sheet, "A2"
        for number, row in enumerate(table, 1):
            for column, value in enumerate(row, 1):
                if isinstance(value, str):
                    cell = sheet.cell(number, column, _NOT_IN_XML.sub("\ufffd", value))
                    cell.data_type, cell.number_format = "s", "@"
                else:
                    sheet.cell(number, column, value)
        for cell, width in zip(sheet[1], self.widths.values(), strict=True):
            sheet.column_dimensions[cell.column_letter].width = width
        sheet.auto_filter.ref = sheet.dimensions
        book.save(file)
        return file.getvalue()


def _as_text(table: Table, separator: str) -> bytes:
    """Text has no types, so an apostrophe marks what would turn into a formula or a number."""

    def guarded(text: str) -> str:
        text = _FORMULA.sub("'", text)
        return "'" + text if text[:1] != "'" and _NUMBER.fullmatch(text) else text

    file = io.StringIO()
    rows = ([guarded(cell) if isinstance(cell, str) else cell for cell in row] for row in table)
    csv.writer(file, delimiter=separator).writerows(rows)
    return file.getvalue().encode("utf-8-sig", "replace")  # Excel needs the mark

"""Recognises a file's format and hands it to its reader."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import Collector, NotDataError, UnreadableError
from loras_keras.parsing.data.markup import has_markup
from loras_keras.parsing.data.readers import bio
from loras_keras.parsing.data.readers.conll import is_conll, read_conll
from loras_keras.parsing.data.readers.delimited import (
    header_of,
    read_delimited,
    read_forms,
    unquoted,
)
from loras_keras.parsing.data.readers.json_files import is_json, read_json
from loras_keras.parsing.data.readers.mtop import is_mtop, read_mtop
from loras_keras.parsing.data.readers.rasa import is_rasa_yaml, read_rasa_yaml
from loras_keras.parsing.data.readers.sempre import is_sempre, read_sempre
from loras_keras.parsing.data.readers.workbook import read_workbook
from loras_keras.parsing.data.records import add_record
from loras_keras.parsing.data.table import HEADER_ROWS
from loras_keras.parsing.data.text_files import MAX_LINE_CHARACTERS, read_text, split_lines

Reader = Callable[[Path, str, Collector], None]


def _read_rasa(path: Path, text: str, out: Collector) -> None:
    (read_json if is_json(text) and not is_rasa_yaml(text) else read_rasa_yaml)(path, text, out)


class Format(NamedTuple):
    suffixes: tuple[str, ...]  # of the files that it takes from a folder
    reader: Reader | None = None  # of its text


_TABLES, _LINES = (".tsv", ".csv"), (".jsonl", ".ndjson")
_WORKBOOKS, _YAML, _CONLL = (".xlsx", ".xlsm"), (".yml", ".yaml"), (".conll", ".iob", ".bio")
_JSON = (".json", *_LINES)
FORMATS = {
    "csv": Format((".csv",), read_delimited),
    "tsv": Format((".tsv", ".txt"), read_delimited),
    "top": Format(_TABLES, read_delimited),
    "xlsx": Format(_WORKBOOKS),
    "json": Format(_JSON, read_json),
    "jsonl": Format(_LINES, read_json),
    "massive": Format(_LINES, read_json),
    "snips": Format((".json",), read_json),
    "rasa": Format((*_YAML, ".json"), _read_rasa),
    "conll": Format((*_CONLL, ".txt"), read_conll),
    "xsid": Format(_CONLL, read_conll),
    "mtop": Format((".txt", ".tsv"), read_mtop),
    "overnight": Format((".tsv",), read_forms),
    "sempre": Format((".examples",), read_sempre),
    "bio": Format(()),
}
SUFFIXES = {suffix for format in FORMATS.values() for suffix in format.suffixes}
DATA_SUFFIXES = {*_TABLES, *_LINES}  # such a file in a folder must be data

_OTHER_KINDS = {
    **dict.fromkeys([".xls", ".xlsb", ".ods", ".numbers"], "save it as .xlsx or CSV"),
    **dict.fromkeys([".zip", ".gz", ".tgz", ".tar", ".bz2", ".xz", ".7z"], "unpack it first"),
    **dict.fromkeys([".parquet", ".rds", ".pkl", ".pdf", ".docx"], "export the rows as CSV"),
}


def format_named(name: str | None) -> str | None:
    if name is not None and str(name).lower() not in FORMATS:
        raise InputError(f"unknown format {name!r}; use one of {', '.join(FORMATS)}")
    return name and name.lower()


def read_file(path: Path, format: str | None, encoding: str | None, out: Collector) -> None:
    """Reads a file, or a folder in the `bio` format."""
    suffix = path.suffix.lower()
    if path.is_dir():
        bio.read_bio(path, encoding, out)
    elif format is None and suffix in _OTHER_KINDS:
        raise NotDataError(
            f"{path}: found no utterances with intents, since {suffix} files are not read; "
            f"{_OTHER_KINDS[suffix]}"
        )
    elif format == "xlsx" or (format is None and (suffix in _WORKBOOKS or _is_zip(path))):
        read_workbook(path, out)
    else:
        text = read_text(path, encoding)
        if not text or text.isspace():
            return
        out.has_markup = has_markup(text)
        ((format and FORMATS[format].reader) or _reader(path, text, out))(path, text, out)


def _is_zip(path: Path) -> bool:
    if not path.is_file():  # a pipe can be read only once
        return False
    try:
        with path.open("rb") as file:
            return file.read(4) == b"PK\3\4"
    except OSError as error:
        raise UnreadableError(f"{path}: {error.strerror}; check the path") from None


def _reader(path: Path, text: str, out: Collector) -> Reader:
    """The content decides. Where it shows no format, the name says whose error to give."""
    suffix = path.suffix.lower()
    if suffix in _YAML and (is_rasa_yaml(text) or not is_json(text)):
        return read_rasa_yaml
    if is_json(text) or (suffix in _JSON and text.lstrip().startswith("[")):
        return read_json
    lines = split_lines(path, text[: 2 * MAX_LINE_CHARACTERS])[:HEADER_ROWS]
    header = header_of(lines, out)
    # In plain text, "question, please" is an utterance.
    if header and (suffix in _TABLES or len(header.roles) > 1 or "utterance" in lines[0].lower()):
        return read_delimited
    if is_mtop(lines):
        return read_mtop
    if is_sempre(lines):
        return read_sempre
    if is_rasa_yaml(text):
        return read_rasa_yaml
    if is_conll(lines) or suffix in _CONLL:
        return read_conll
    if suffix in _JSON:
        return read_json
    return read_delimited if out.labelled else _read_plain


def _read_plain(path: Path, text: str, out: Collector) -> None:
    """Reads one utterance a line, which may be a table's only column."""
    lines = split_lines(path, text)
    is_table = path.suffix.lower() in _TABLES
    filled = [line for line in lines if line.strip()]
    separators = "\t,;|" if is_table else "\t"
    if any(all(s in line and unquoted(line) == line for line in filled) for s in separators):
        read_delimited(path, text, out)  # several columns, none of them named as ours
        return
    for number, line in enumerate(lines, 1):
        if line.strip():
            with out.row(f"{path}:{number}"):
                add_record({"utterance": unquoted(line) if is_table else line}, out)

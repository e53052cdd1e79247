"""Chooses the files to read in a folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import NOT_READ, Collector, NotDataError, UnreadableError
from loras_keras.parsing.data.files import candidate_readers, read_file
from loras_keras.parsing.data.readers import READERS, Reader
from loras_keras.parsing.data.splits import split_in_name, split_of_folder

_SPLIT_ORDER = ("train", None, "valid", "test")


class _Entry(NamedTuple):
    path: Path
    split: str | None
    harmless_errors: tuple[type[InputError], ...]  # they only show that it holds something else


def read_folder(folder: Path, collector: Collector) -> None:
    """Reads the data files in a folder, and notes the files that it passes over."""
    format = collector.format
    if reader := _reader_of_folder(folder, format):
        collector.split = split_of_folder(folder)
        read_file(folder, collector, reader)
        return
    entries = _project_entries(folder, format, collector)
    if entries is None:
        entries = list(_entries(folder, format, split_of_folder(folder), collector, set()))
    causes, progress = [], collector.progress
    for entry in entries:
        try:
            _read_entry(entry, collector)
        except entry.harmless_errors as error:
            causes.append(str(error))
            collector.note(entry.path.name, NOT_READ, str(entry.path.parent))
        except InputError as error:
            collector.fail(error)
    if progress == collector.progress and (causes or not entries):
        expected = sorted(_suffixes(format)) or READERS[str(format)].suffixes
        cause = causes[0] if causes else f"expected {', '.join(expected)} files"
        raise InputError(
            f"{folder}: found no {format or 'data'} files with utterances and intents; {cause}"
        )


def _suffixes(format: str | None) -> set[str]:
    readers = candidate_readers(format).values()
    return {suffix for reader in readers for suffix in reader.suffixes if suffix.startswith(".")}


def _table_suffixes() -> set[str]:
    return {suffix for reader in READERS.values() for suffix in reader.table_suffixes}


def _reader_of_folder(folder: Path, format: str | None) -> Reader | None:
    """Returns the reader for which the whole folder is one data set, if there is one."""
    readers = candidate_readers(format).values() if folder.is_dir() else ()
    return next((reader for reader in readers if reader.recognises_folder(folder)), None)


def _project_entries(folder: Path, format: str | None, collector: Collector) -> list[_Entry] | None:
    """Lists another tool's project. All of its data is for training, whatever the files' names."""
    tables = [path for suffix in _table_suffixes() for path in folder.glob(f"*{suffix}")]
    for name, reader in candidate_readers(format).items():
        if (data := reader.project_data(folder)) and not any(
            _is_data(p, collector) for p in tables
        ):
            entries = list(_entries(data, name, None, collector, set()))
            outside = f"the {name.title()} project outside {data.name}/"
            collector.note(outside, NOT_READ, str(folder))
            return [entry._replace(split=None) for entry in entries]
    return None


def _is_data(table: Path, collector: Collector) -> bool:
    try:
        read_file(table, Collector(collector.columns, None, collector.encoding))
    except InputError as error:
        return not isinstance(error, NotDataError | UnreadableError)
    return True


def _read_entry(entry: _Entry, collector: Collector) -> None:
    """Notes and settings can look like rows, so such a file is data only if some row reads."""
    collector.split = entry.split
    (num_examples, num_problems, num_entries), notes = collector.progress, dict(collector.notes)
    format, suffix = collector.format, entry.path.suffix.lower()
    read_file(entry.path, collector, _reader_of_folder(entry.path, format))
    is_beside_tables = UnreadableError in entry.harmless_errors
    is_doubtful = not format and suffix == (".json" if is_beside_tables else ".txt")
    if is_doubtful and collector.progress[::2] == (num_examples, num_entries):
        collector.notes = notes
        raise NotDataError(collector.take_back(num_problems) or f"{entry.path}: holds no rows")


def _entries(
    folder: Path, format: str | None, split: str | None, collector: Collector, visited: set[Path]
) -> Iterator[_Entry]:
    """Lists a folder, training rows first. Beside tables, subfolders hold other things."""
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    try:
        paths = [path for path in folder.iterdir() if not path.name.startswith((".", "~$"))]
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}; check the path") from None
    suffixes = _suffixes(format)
    table_suffixes = suffixes & _table_suffixes()

    def is_surely_data(path: Path) -> bool:
        if path.is_dir():
            return _reader_of_folder(path, format) is not None
        return path.suffix.lower() in table_suffixes

    def may_be_data(path: Path) -> bool:
        """Beside tables, such files are mostly notes, or the workbook that a table came from."""
        is_companion = path.suffix.lower() in (".txt", ".md", ".zip") or path.stem in tables
        if path.name.endswith("_metrics.json"):  # the scores beside the Snips benchmark's data
            return False
        return path.suffix.lower() in suffixes and not (tables and is_companion and not format)

    tables = {path.stem for path in paths if is_surely_data(path)}
    harmless_errors = (NotDataError, UnreadableError) if tables else (NotDataError,)
    paths.sort(key=lambda path: (_SPLIT_ORDER.index(split_in_name(path.stem)), path))
    for path in paths:
        path_split = (split_of_folder(path) if path.is_dir() else split_in_name(path.stem)) or split
        if is_surely_data(path):
            yield _Entry(path, path_split, ())
        elif path.stem.upper() in ("README", "LICENSE"):
            continue
        elif path.is_dir() and not tables:
            yield from _entries(path, format, path_split, collector, visited)
        elif path.is_file() and may_be_data(path):
            yield _Entry(path, path_split, harmless_errors)
        else:
            collector.note(path.name, NOT_READ, str(folder))

"""Turns what a user names (a file, a folder or a data set) into examples."""

import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from loras_keras.errors import InputError, printable
from loras_keras.parsing.data.collector import (
    AMBIGUOUS,
    NOT_READ,
    Collector,
    NotDataError,
    UnreadableError,
    capped,
    listing,
)
from loras_keras.parsing.data.columns import checked_columns, find_roles, is_complete, normalised
from loras_keras.parsing.data.datasets import demo, named
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.limits import why_too_long
from loras_keras.parsing.data.markup import has_markup
from loras_keras.parsing.data.readers import READERS, DataFile, Reader
from loras_keras.parsing.data.splits import split_named, split_of_folder, splits_of_files
from loras_keras.parsing.data.trees.logical_form import LogicalForm
from loras_keras.parsing.data.trees.spans import TagScheme

logger = logging.getLogger(__name__)

Source = str | os.PathLike[str]
Data = Source | Sequence[Source | Example]
_TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")  # such a file in a folder must be data
_SPLIT_ORDER = ("train", None, AMBIGUOUS, "valid", "test")
# What to do with a file of a known format that no reader takes.
_REFUSED = {
    ".lu": "export this LUIS app as JSON, as `bf luis:convert` does",
    **dict.fromkeys([".xls", ".xlsb", ".ods", ".numbers"], "save it as .xlsx or CSV"),
    **dict.fromkeys([".gz", ".tgz", ".tar", ".bz2", ".xz", ".7z"], "unpack it first"),
    **dict.fromkeys([".parquet", ".rds", ".pkl", ".pdf", ".docx"], "export the rows as CSV"),
}
# A file, its split, and the errors which only show that it holds something else.
_Entry = tuple[Path, str | None, tuple[type[InputError], ...]]


def read(
    path: Source,
    split: str | None = None,
    format: str | None = None,
    encoding: str | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    skip_invalid: bool = False,
) -> list[Example]:
    """Reads labelled utterances from a file, a folder or a named data set.

    Args:
        path: A file, a folder, or the name of a data set such as `demo` or `topv2/weather`.
        split: Keeps only the rows of `"train"`, `"valid"` or `"test"`.
        format: The name of the files' format, such as `"csv"`, `"xlsx"`, `"jsonl"`, `"rasa"` or
            `"conll"`. By default, each file's suffix and content decide. The error for an unknown
            name lists all the formats.
        encoding: The text encoding. The default is UTF-8, or UTF-16 with a byte-order mark.
        columns: Your name for a table's column or a JSON key, by its role: `utterance`, `intent`,
            `tree`, `annotated`, `spans`, `tags`, `tokens` or `split`.
        skip_invalid: Leaves out the rows that cannot be read or are too long to parse, with a
            warning that counts them.

    Returns:
        A list with an `Example` for each row, in the order of the files.

    Raises:
        InputError: If the data cannot be read. This `ValueError` gives the file, the line and the
            cause of each problem.

    Example:

    >>> examples = lk.data.read("demo", split="test")
    >>> len(examples), examples[0].split
    (600, 'test')
    """
    split = split_named(split)
    examples = gather(path, format, encoding, columns=columns, skip_invalid=skip_invalid)
    return select(examples, split, str(path)) if split else examples


def gather(
    data: Data,
    format: str | None = None,
    encoding: str | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    skip_invalid: bool = False,
) -> list[Example]:
    """Reads one source, or joins a list of sources and examples."""
    collector = collect(data, format, encoding, columns=columns, skip_invalid=skip_invalid)
    _warn(collector)
    return collector.examples


def read_utterances(
    path: Source,
    format: str | None = None,
    encoding: str | None = None,
    *,
    columns: Mapping[str, str] | None = None,
) -> list[str]:
    """Reads utterances that need no labels: one a line, a table's column, or what `read` takes."""
    collector = collect(path, format, encoding, columns=columns, labelled=False)
    _warn(collector)
    return [example.utterance for example in collector.examples]


def collect(
    data: Data,
    format: str | None = None,
    encoding: str | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    skip_invalid: bool = False,
    labelled: bool = True,
) -> Collector:
    """Reads like `gather`, but returns the skipped rows and the notes instead of logging them."""
    if format is not None:
        READERS.named(format)  # an unknown name raises an error that lists the formats
        format = format.strip().lower()
    collector = Collector(checked_columns(columns), format, encoding, labelled)
    sources = [data] if isinstance(data, str | os.PathLike) else list(data)
    paths = {
        source: Path(source).expanduser()
        for source in sources
        if not isinstance(source, Example) and not named.is_name(source)
    }
    splits = splits_of_files([*filter(os.path.isfile, paths.values())], collector)
    for source in sources:
        num_found = collector.num_found
        try:
            if isinstance(source, Example):
                collector.examples.append(source)
            elif named.is_name(source):
                collector.examples += _read_named(str(source))
            else:
                _read_path(paths[source], splits.get(paths[source]), collector)
            if num_found == collector.num_found:
                raise InputError(f"{source}: holds no rows")
        except InputError as error:
            collector.fail(error)
    if paths and labelled and all(problem.of_row for problem in collector.problems):
        _check_columns_exist(collector)
    if skip_invalid and paths:
        _skip_long_rows(collector)
    collector.raise_problems(skip_invalid)
    if not collector.examples:
        raise InputError("the data holds no rows")
    if labelled:
        _check_one_kind(collector.examples)
        used = {row.tree.name for row in collector.examples if collector.declared}
        for intent, origin in collector.declared.items():
            if intent not in used:
                collector.note(f"the intent {intent!r}, which has no examples", origin=origin)
    return collector


def select(examples: Sequence[Example], split: str, source: str) -> list[Example]:
    """Returns the examples of one split. `source` names the data if there are none."""
    selected = [example for example in examples if example.split == split]
    if not selected:
        splits = sorted({example.split or "rows without a split" for example in examples})
        raise InputError(f"{source}: has no {split} rows, only {' and '.join(splits)}")
    return selected


def _read_named(name: str) -> list[Example]:
    if os.path.exists(name):
        raise InputError(
            f"{name} is ambiguous: it is both a built-in data set and a path here; write ./{name} "
            "for your own data, or rename that"
        )
    return list(demo.generate()) if name == "demo" else collect(named.fetch(name)).examples


def _read_path(path: Path, split: str | None, collector: Collector) -> None:
    if not os.path.exists(path):
        raise InputError(f"{path}: no such file or folder; name one, or a data set ({named.NAMES})")
    if path.is_dir():
        _read_folder(path, collector)
    else:
        collector.split = split
        _read_file(path, collector)


def _skip_long_rows(collector: Collector) -> None:
    examples, collector.examples = collector.examples, []
    for row in examples:
        if cause := why_too_long(row.utterance):
            collector.reject(row.origin, cause)
        else:
            collector.examples.append(row)


def _check_columns_exist(collector: Collector) -> None:
    for role, name in collector.columns.items():
        if name and normalised(name) not in collector.columns_seen:
            raise InputError(f"the data has no column or key {name!r} to use as the {role}")


def _check_one_kind(examples: Sequence[Example]) -> None:
    origins = {isinstance(row.tree, LogicalForm): row.origin for row in reversed(examples)}
    if len(origins) > 1:
        raise InputError(
            f"{origins[True] or 'a row'} has a logical form, and {origins[False] or 'another'} an "
            "intent; one set of data must have one kind"
        )


def _warn(collector: Collector) -> None:
    if skipped := [problem.message for problem in collector.problems]:
        total = len(skipped) + len(collector.examples)
        logger.warning("%s", listing(f"Skipped {len(skipped):,} of {total:,} rows:", skipped))
    for heading in dict.fromkeys(heading for heading, _ in collector.notes):
        notes = [f"{subject} ({origin})" for subject, origin in collector.notes_under(heading)]
        logger.warning("%s: %s", heading, printable(", ".join(capped(notes))))


def _read_file(path: Path, collector: Collector, reader: Reader | None = None) -> None:
    """Reads a file in the format that the user named, or else in the one that it shows."""
    file = DataFile(path, collector.encoding)
    if reader is None:
        reader = READERS[collector.format] if collector.format else _recognise(file)
    if not reader.opens_path:
        if not file.text or file.text.isspace():
            return
        collector.has_markup, collector.tag_scheme = has_markup(file.text), TagScheme(file.text)
    reader.read(file, collector)


def _recognise(file: DataFile) -> Reader:
    refusal = _REFUSED.get(file.suffix)
    for reader in _readers(None).values():
        if refusal and file.suffix not in reader.suffixes:
            continue
        # What is not text may suit another reader, but a pipe cannot be read again.
        with suppress(UnreadableError) if file.path.is_file() else nullcontext():
            if reader.recognises(file) if reader.recognises else file.suffix in reader.suffixes:
                return reader
    raise NotDataError(f"{file.path}: {file.suffix} files are not read; {refusal}")


def _readers(format: str | None) -> dict[str, Reader]:
    """Returns the reader of `format`, or else all readers in the order in which they are asked."""
    return {name: READERS[name] for name in reversed(list(READERS)) if format in (None, name)}


def _read_folder(folder: Path, collector: Collector) -> None:
    """Reads the data files in a folder, and notes the files that it passes over."""
    format, causes, num_found = collector.format, [], collector.num_found
    entries = _entries(folder, collector)
    for path, collector.split, harmless_errors in entries:
        try:
            _read_file(path, collector, _reader_of_folder(path, format))
        except harmless_errors as error:
            causes.append(str(error))
            collector.note(path.name, NOT_READ, str(path.parent))
        except InputError as error:
            collector.fail(error)
    if num_found == collector.num_found and (causes or not entries):
        cause = causes[0] if causes else f"expected {', '.join(sorted(_suffixes(format)))} files"
        raise InputError(
            f"{folder}: found no {format or 'data'} files with utterances and intents; {cause}"
        )


def _suffixes(format: str | None) -> set[str]:
    return {suffix for reader in _readers(format).values() for suffix in reader.suffixes}


def _reader_of_folder(folder: Path, format: str | None) -> Reader | None:
    """Returns the reader for which the whole folder is one data set, if there is one."""
    readers = _readers(format).values() if folder.is_dir() else ()
    return next((reader for reader in readers if reader.recognises_folder(folder)), None)


def _entries(folder: Path, collector: Collector) -> list[_Entry]:
    """All the data of another tool's project is for training, whatever the files' names."""
    if _reader_of_folder(folder, collector.format):
        return [(folder, split_of_folder(folder), ())]
    tables = [path for suffix in _TABLE_SUFFIXES for path in folder.glob(f"*{suffix}")]
    for name, reader in _readers(collector.format).items():
        data = reader.project_data(folder)
        if data and not any(_names_columns(table, collector) for table in tables):
            outside = f"any rows in the {name.title()} files outside {data.name}/"
            collector.note(outside, NOT_READ, str(folder))
            entries = _listed(data, name, None, collector, set())
            return [(path, None, errors) for path, _, errors in entries]
    return list(_listed(folder, collector.format, split_of_folder(folder), collector, set()))


def _names_columns(table: Path, collector: Collector) -> bool:
    """Says whether a table or JSON lines begin with the names of an utterance and a label."""
    with suppress(UnreadableError):
        names = (re.split(r'[\t,;|"]', line) for line in DataFile(table, collector.encoding).head)
        return any(is_complete(find_roles(row, collector.columns), True) for row in names)
    return False


def _listed(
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
    surely_data = {
        path
        for path in paths
        if _reader_of_folder(path, format)
        or (path.is_file() and path.suffix.lower() in suffixes.intersection(_TABLE_SUFFIXES))
    }
    tables = {path.stem for path in surely_data}

    def may_be_data(path: Path) -> bool:
        """Beside tables, such files are mostly notes, or the workbook that a table came from."""
        is_companion = path.suffix.lower() in (".txt", ".md", ".zip") or path.stem in tables
        if path.name.endswith("_metrics.json"):  # the scores beside the Snips benchmark's data
            return False
        is_known = path.suffix.lower() in (*suffixes, ".lu")  # the last, to be refused by name
        return is_known and path.is_file() and not (tables and is_companion and not format)

    paths = [p for p in paths if p in surely_data or p.stem.upper() not in ("README", "LICENSE")]
    splits = splits_of_files([p for p in paths if p in surely_data or may_be_data(p)], collector)
    splits |= {path: split_of_folder(path) for path in paths if path.is_dir()}
    for path in sorted(paths, key=lambda path: (_SPLIT_ORDER.index(splits.get(path)), path)):
        path_split = splits.get(path) or split
        if path in surely_data:
            yield path, path_split, ()
        elif path.is_dir() and not tables and path.suffix != ".rows":  # those saved with a model
            yield from _listed(path, format, path_split, collector, visited)
        elif may_be_data(path):
            yield path, path_split, (NotDataError, UnreadableError) if tables else (NotDataError,)
        else:
            collector.note(path.name, NOT_READ, str(folder))

"""Turns what a user names (a file, a folder or a data set) into examples."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from loras_keras.errors import InputError, printable
from loras_keras.parsing.data.collector import Collector, capped, listing
from loras_keras.parsing.data.columns import checked_columns, normalised
from loras_keras.parsing.data.datasets import demo, named
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.files import read_file
from loras_keras.parsing.data.folders import read_folder
from loras_keras.parsing.data.limits import why_too_long
from loras_keras.parsing.data.readers import READERS
from loras_keras.parsing.data.splits import split_in_name, split_named
from loras_keras.parsing.data.trees.logical_form import LogicalForm

logger = logging.getLogger(__name__)

Source = str | os.PathLike[str]
Data = Source | Sequence[Source | Example]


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
    has_files = False
    for source in [data] if isinstance(data, str | os.PathLike) else data:
        progress = collector.progress
        try:
            if isinstance(source, Example):
                collector.examples.append(source)
            elif _is_named(source):
                collector.examples += _read_named(str(source))
            else:
                has_files = True
                _read_path(Path(source).expanduser(), collector)
            if progress == collector.progress:
                raise InputError(f"{source}: holds no rows")
        except InputError as error:
            collector.fail(error)
    if has_files and labelled and all(problem.of_row for problem in collector.problems):
        _check_columns_exist(collector)
    if skip_invalid and has_files:
        _skip_long_rows(collector)
    collector.raise_problems(skip_invalid)
    if not collector.examples:
        raise InputError("the data holds no rows")
    if labelled:
        _check_one_kind(collector.examples)
    return collector


def select(examples: Sequence[Example], split: str, source: str) -> list[Example]:
    """Returns the examples of one split. `source` names the data if there are none."""
    selected = [example for example in examples if example.split == split]
    if not selected:
        splits = sorted({example.split or "rows without a split" for example in examples})
        raise InputError(f"{source}: has no {split} rows, only {' and '.join(splits)}")
    return selected


def _is_named(source: Source) -> bool:
    return isinstance(source, str) and (source == "demo" or named.is_public_set(source))


def _read_named(name: str) -> list[Example]:
    if os.path.exists(name):
        logger.warning("Reading the data set %s; for your own folder write ./%s", name, name)
    if name == "demo":
        return list(demo.generate())
    collector = Collector({})
    for path in named.fetch(name):
        _read_path(path, collector)
    if collector.problems:
        raise InputError(collector.problems[0].message)
    return collector.examples


def _read_path(path: Path, collector: Collector) -> None:
    if not os.path.exists(path):
        raise InputError(f"{path}: no such file or folder; name one, or a data set ({named.NAMES})")
    if path.is_dir():
        read_folder(path, collector)
    else:
        collector.split = split_in_name(path.stem)
        read_file(path, collector)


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

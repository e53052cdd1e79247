"""Turns what a user names (a file, a folder or a data set) into examples."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from loras_keras.errors import InputError, printable
from loras_keras.parsing.data.collector import Collector, capped, listing
from loras_keras.parsing.data.columns import checked, plain
from loras_keras.parsing.data.datasets import demo, named
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.files import read_file
from loras_keras.parsing.data.folders import read_folder
from loras_keras.parsing.data.readers import READERS, DataFile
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
    """Reads labelled utterances, in file order.

    Args:
        path: A file, a folder, or the name of a data set such as `demo` or `topv2/weather`.
        split: Keeps only the rows of `"train"`, `"valid"` or `"test"`.
        format: `"csv"`, `"tsv"`, `"top"`, `"xlsx"`, `"json"`, `"jsonl"`, `"massive"`, `"snips"`,
            `"rasa"`, `"conll"`, `"xsid"`, `"mtop"`, `"overnight"`, `"sempre"` or `"bio"`. By
            default the content decides.
        encoding: The text encoding. The default is UTF-8, with or without a byte-order mark.
        columns: Your name for a table's column or a JSON key, by its role: `utterance`, `intent`,
            `tree`, `annotated`, `spans`, `tags`, `tokens` or `split`.
        skip_invalid: Leaves out the rows that cannot be read, with a warning that counts them.

    Raises:
        ValueError: With the file, the line and the cause of each problem.

    Example:

    >>> example = lk.data.read("demo", split="test")[0]
    >>> example.split, str(example.tree)[:4]
    ('test', '[IN:')
    """
    wanted = split_named(split)
    examples = gather(path, format, encoding, columns=columns, skip_invalid=skip_invalid)
    return select(examples, wanted, str(path)) if wanted else examples


def gather(
    data: Data,
    format: str | None = None,
    encoding: str | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    skip_invalid: bool = False,
) -> list[Example]:
    """Reads one source, or joins a list of sources and examples."""
    found = collect(data, format, encoding, columns=columns, skip_invalid=skip_invalid)
    _warn(found)
    return found.examples


def read_utterances(
    path: Source,
    format: str | None = None,
    encoding: str | None = None,
    *,
    columns: Mapping[str, str] | None = None,
) -> list[str]:
    """Reads utterances that need no labels: one a line, a table's column, or what `read` takes."""
    found = collect(path, format, encoding, columns=columns, labelled=False)
    _warn(found)
    return [example.utterance for example in found.examples]


def collect(
    data: Data,
    format: str | None = None,
    encoding: str | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    skip_invalid: bool = False,
    labelled: bool = True,
) -> Collector:
    """As `gather`, but returns the skipped rows and the notes too, and warns of neither."""
    format = None if format is None else _format_named(format)
    collector = Collector(checked(columns), labelled)
    has_files = False
    for item in [data] if isinstance(data, str | os.PathLike) else data:
        before = collector.progress
        try:
            if isinstance(item, Example):
                collector.examples.append(item)
            elif is_named(item):
                collector.examples += _read_named(str(item))
            else:
                has_files = True
                _read_path(Path(item).expanduser(), format, encoding, collector)
            if before == collector.progress:
                raise InputError(f"{item}: holds no rows")
        except InputError as error:
            collector.fail(error)
    if has_files and labelled and all(problem.of_row for problem in collector.problems):
        for role, name in collector.columns.items():
            if name and plain(name) not in collector.columns_found:
                raise InputError(f"the data has no column or key {name!r} to use as the {role}")
    collector.raise_problems(skip_invalid)
    if not collector.examples:
        raise InputError("the data holds no rows")
    kinds = {isinstance(row.tree, LogicalForm): row.origin for row in reversed(collector.examples)}
    if labelled and len(kinds) > 1:
        raise InputError(
            f"{kinds[True] or 'a row'} has a logical form, and {kinds[False] or 'another'} an "
            "intent; one set of data must have one kind"
        )
    return collector


def select(examples: Sequence[Example], split: str, source: str) -> list[Example]:
    rows = [example for example in examples if example.split == split]
    if not rows:
        found = sorted({example.split or "rows without a split" for example in examples})
        raise InputError(f"{source}: has no {split} rows, only {' and '.join(found)}")
    return rows


def is_named(source: Source) -> bool:
    return isinstance(source, str) and (source == "demo" or named.is_public_set(source))


def _format_named(name: str) -> str:
    READERS.named(name)  # raises an error that lists the formats
    return name.strip().lower()


def _read_named(name: str) -> list[Example]:
    if os.path.exists(name):
        logger.warning("Reading the data set %s; for your own folder write ./%s", name, name)
    if name == "demo":
        return list(demo.generate())
    collector = Collector({})
    for path in named.fetch(name):
        _read_path(path, None, None, collector)
    if collector.problems:
        raise InputError(collector.problems[0].message)
    return collector.examples


def _read_path(path: Path, format: str | None, encoding: str | None, collector: Collector) -> None:
    if not os.path.exists(path):
        raise InputError(f"{path}: no such file or folder; name one, or a data set ({named.NAMES})")
    if path.is_dir():
        read_folder(path, format, encoding, collector)
    else:
        collector.split = split_in_name(path.stem)
        read_file(DataFile(path, encoding), READERS[format] if format else None, collector)


def _warn(found: Collector) -> None:
    if skipped := [problem.message for problem in found.problems]:
        total = len(skipped) + len(found.examples)
        logger.warning("%s", listing(f"Skipped {len(skipped):,} of {total:,} rows:", skipped))
    for heading in dict.fromkeys(heading for heading, _ in found.notes):
        things = [f"{thing} ({at})" for (h, thing), at in found.notes.items() if h == heading]
        logger.warning("%s: %s", heading, printable(", ".join(capped(things))))

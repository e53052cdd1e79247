"""Chooses the files to read in a folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import NOT_READ, Collector, NotDataError, UnreadableError
from loras_keras.parsing.data.files import DATA_SUFFIXES, FORMATS, SUFFIXES, read_file
from loras_keras.parsing.data.readers.bio import FILES, is_bio
from loras_keras.parsing.data.splits import split_in_name, split_of_folder

_ORDER = ("train", None, "valid", "test")
_RASA_PROJECT = ("domain.yml", "domain.yaml", "domain", "config.yml", "config.yaml")


class _Part(NamedTuple):
    path: Path
    split: str | None
    passes: tuple[type[InputError], ...]  # the errors that only show it to be something else


def read_folder(folder: Path, format: str | None, encoding: str | None, out: Collector) -> None:
    if _is_rasa_project(folder) and format in (None, "rasa"):
        # Rasa trains on all of data/, whatever the files are called.
        found = _parts(folder / "data", "rasa", None, out, set())
        parts = [part._replace(split=None) for part in found]
        out.note("the Rasa project outside data/", NOT_READ, str(folder))
    else:
        parts = list(_parts(folder, format, split_of_folder(folder), out, set()))
    causes, before = [], out.progress
    for part in parts:
        try:
            _read_part(part, format, encoding, out)
        except part.passes as error:
            causes.append(str(error))
            out.note(part.path.name, NOT_READ, str(part.path.parent))
        except InputError as error:
            out.fail(error)
    if before == out.progress and (causes or not parts):
        suffixes = ", ".join(sorted(FORMATS[format].suffixes if format else SUFFIXES))
        expected = f"expected {suffixes or ', '.join(FILES)} files"
        raise InputError(
            f"{folder}: found no {format or 'data'} files with utterances and intents; "
            f"{causes[0] if causes else expected}"
        )


def _read_part(part: _Part, format: str | None, encoding: str | None, out: Collector) -> None:
    """Notes and settings can look like rows, so such a file is data only if some row reads."""
    out.split = part.split
    (examples, problems), notes = out.progress, dict(out.notes)
    read_file(part.path, format, encoding, out)
    doubtful = ".json" if UnreadableError in part.passes else ".txt"  # beside tables, or not
    if part.path.suffix.lower() == doubtful and not format and len(out.examples) == examples:
        out.notes = notes
        raise NotDataError(out.take_back(problems) or f"{part.path}: holds no rows")


def _is_rasa_project(folder: Path) -> bool:
    if any(any(folder.glob(f"*{suffix}")) for suffix in DATA_SUFFIXES):
        return False
    files = (folder / "data").rglob("*")
    return any((folder / name).exists() for name in _RASA_PROJECT) and any(
        file.suffix.lower() in FORMATS["rasa"].suffixes for file in files
    )


def _parts(
    folder: Path, format: str | None, split: str | None, out: Collector, seen: set[Path]
) -> Iterator[_Part]:
    """Lists a folder, training rows first. Beside tables, subfolders hold other things."""
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    try:
        entries = [entry for entry in folder.iterdir() if not entry.name.startswith((".", "~$"))]
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}; check the path") from None
    suffixes = FORMATS[format].suffixes if format else SUFFIXES

    def is_surely_data(entry: Path) -> bool:
        if entry.is_dir():
            return format in (None, "bio") and is_bio(entry)
        return entry.suffix.lower() in DATA_SUFFIXES and entry.suffix.lower() in suffixes

    def may_be_data(entry: Path) -> bool:
        """Beside tables, such files are mostly notes, or the workbook that a table came from."""
        is_other = entry.suffix.lower() == ".txt" or entry.stem in tables
        return entry.suffix.lower() in suffixes and not (tables and is_other and not format)

    tables = {entry.stem for entry in entries if is_surely_data(entry)}
    passes = (NotDataError, UnreadableError) if tables else (NotDataError,)
    for entry in sorted(entries, key=lambda p: (_ORDER.index(split_in_name(p.stem)), p)):
        own = (split_of_folder(entry) if entry.is_dir() else split_in_name(entry.stem)) or split
        if is_surely_data(entry):
            yield _Part(entry, own, ())
        elif entry.stem.upper() in ("README", "LICENSE"):
            continue
        elif entry.is_dir() and not tables:
            yield from _parts(entry, format, own, out, seen)
        elif entry.is_file() and may_be_data(entry):
            yield _Part(entry, own, passes)
        else:
            out.note(entry.name, NOT_READ, str(folder))

"""Writes a file or a folder so that a failure leaves the earlier one as it was."""

import glob
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from loras_keras.errors import InputError

_LONGEST_NAME = 40


@contextmanager
def draft_beside(path: Path) -> Iterator[Path]:
    """Yields a free path on the same disk as `path`, and deletes whatever is left there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=_prefix(path)) as scratch:
        yield Path(scratch, path.name)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write a file or a folder to, which then takes the place of `path`."""
    path = path.resolve()
    with draft_beside(path) as draft:
        yield draft
        for written in filter(Path.is_file, [draft, *draft.rglob("*")]):
            with written.open("r+b") as file:
                os.fsync(file)
        earlier = draft.with_name(f"{draft.name}~")
        try:
            if draft.is_dir() and path.is_dir():  # a rename cannot replace a folder
                path.rename(earlier)
            draft.replace(path)
        finally:
            if earlier.exists() and not path.exists():
                earlier.rename(path)


def check_writable(path: Path) -> Path:
    """Refuses, before the slow work, a path that `replacing` could not write."""
    existing = next(folder for folder in path.resolve().parents if folder.exists())
    try:
        with draft_beside(existing / path.name):
            return path
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; name another place") from None


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, "utf-8", "replace")


def remove_drafts(path: Path) -> None:
    """Deletes the drafts of `path` that a killed process left behind.

    If the kill fell between the two renames of `replacing`, the earlier folder is put back.
    """
    path = path.resolve()
    for scratch in path.parent.glob(glob.escape(_prefix(path)) + "*"):
        if (earlier := scratch / f"{path.name}~").exists() and not path.exists():
            earlier.rename(path)
        shutil.rmtree(scratch, ignore_errors=True)


def _prefix(path: Path) -> str:
    """A long name is shortened, to a prefix that is still its own."""
    name = path.name
    if len(name) > _LONGEST_NAME:
        name = f"{name[:_LONGEST_NAME]}{zlib.crc32(os.fsencode(name)):x}"
    return f".{name}.unfinished."

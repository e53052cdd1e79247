"""Opens a zip file, within the limit on what it unpacks to."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import UnreadableError

MAX_UNPACKED_BYTES = 2**28
_MAX_GROWTH, _FREE_BYTES = 100, 2**23


@contextmanager
def open_archive(path: Path, advice: str) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(archive, path, advice)
            yield archive
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:  # the last, for a password
        raise UnreadableError(f"{path}: not a readable archive ({error!s:.80}); {advice}") from None


def check_size(archive: zipfile.ZipFile, path: Path, advice: str) -> None:
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > min(MAX_UNPACKED_BYTES, max(_MAX_GROWTH * path.stat().st_size, _FREE_BYTES)):
        raise InputError(
            f"{path}: unpacks to {unpacked:,} bytes, past the limit of 256 MiB or "
            f"{_MAX_GROWTH} times its size; {advice}"
        )

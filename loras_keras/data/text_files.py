"""What every reader needs: a file's lines, and errors that say where they arose."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from loras_keras.errors import InputError

MAX_FILE_BYTES = 2**30
MAX_LINE_CHARACTERS = 100_000


def read_lines(path: Path, encoding: str | None) -> list[str]:
    """Returns the lines of a text file, without their line ends."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: larger than the limit of 1 GiB; split it into several files")
        lines = path.read_text(encoding or "utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}:{line}: not {encoding or 'UTF-8'} text; save it as UTF-8, or name its "
            "encoding with --encoding"
        ) from None
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{path}: {error}; check --encoding") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None
    for number, line_text in enumerate(lines, 1):
        if len(line_text) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{path}:{number}: longer than the limit of {MAX_LINE_CHARACTERS:,} characters"
            )
    return lines


@contextmanager
def located(path: Path, line: int) -> Iterator[str]:
    """Yields `path:line`, and puts it in front of any `InputError` raised inside."""
    origin = f"{path}:{line}"
    try:
        yield origin
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None

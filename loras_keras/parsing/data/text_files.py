"""Loads a file's text and splits it into lines, within the limits on their sizes."""

from pathlib import Path

from loras_keras.parsing.data.collector import UnreadableError

MAX_FILE_BYTES = 2**30
MAX_LINE_CHARACTERS = 100_000
MAX_NESTING = 64  # of JSON and YAML


def read_text(path: Path, encoding: str | None) -> str:
    try:
        size = path.stat().st_size
        if size > MAX_FILE_BYTES:
            raise UnreadableError(
                f"{path}: larger than the limit of 1 GiB; split it into several files"
            )
        return path.read_text(encoding or "utf-8-sig").removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = max(error.object.count(end, 0, error.start) for end in (b"\n", b"\r")) + 1
        byte = error.start + max(size - len(error.object), 0)  # a byte-order mark counts
        raise UnreadableError(
            f"{path}:{line}: not {encoding or 'UTF-8'} text at byte {byte}; save it as UTF-8, or "
            "name its encoding with --encoding"
        ) from None
    except (LookupError, UnicodeError) as error:
        raise UnreadableError(f"{path}: {error}; check --encoding") from None
    except OSError as error:
        raise UnreadableError(f"{path}: {error.strerror}; check the path") from None


def split_lines(path: Path, text: str) -> list[str]:
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise UnreadableError(
                f"{path}:{number}: longer than the limit of {MAX_LINE_CHARACTERS:,} characters"
            )
    return lines


def read_lines(path: Path, encoding: str | None) -> list[str]:
    """Returns the lines of a text file, without their line ends."""
    return split_lines(path, read_text(path, encoding))

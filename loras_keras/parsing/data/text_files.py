"""Loads a file's text and splits it into lines, within the limits on their sizes."""

from pathlib import Path

import webencodings

from loras_keras.parsing.data.collector import UnreadableError
from loras_keras.parsing.data.limits import MAX_FILE_BYTES, MAX_LINE_CHARACTERS


def read_text(path: Path, encoding: str | None) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UnreadableError(
                f"{path}: larger than the limit of 1 GiB; split it into several files"
            )
        return decoded(path, path.read_bytes(), encoding)
    except OSError as error:
        raise UnreadableError(f"{path}: {error.strerror}; check the path") from None


def decoded(path: object, data: bytes, encoding: str | None) -> str:
    """Without an `encoding`, text is UTF-8, or the UTF-16 that its byte-order mark names."""
    try:
        text = (
            data.decode(encoding) if encoding else webencodings.decode(data, "utf-8", "strict")[0]
        )
    except UnicodeDecodeError as error:
        line = max(error.object.count(end, 0, error.start) for end in (b"\n", b"\r")) + 1
        byte = error.start + len(data) - len(error.object)  # a byte-order mark counts
        raise UnreadableError(
            f"{path}:{line}: not {encoding or error.encoding.upper()} text at byte {byte}; save it "
            "as UTF-8, or name its encoding with --encoding"
        ) from None
    except (LookupError, UnicodeError) as error:
        raise UnreadableError(f"{path}: {error}; check --encoding") from None
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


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
